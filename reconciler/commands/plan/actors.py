"""`plan --actor`: whether the accounts behind a change may alter the jobs that it alters."""

import os
from collections.abc import Mapping, Sequence

from reconciler.commands.permissions.evictions import evicted_by_reservations
from reconciler.commands.permissions.frozen_jobs import altered_by_record, altered_in_the_plan, altered_while_frozen
from reconciler.commands.permissions.user_lists import UserLists, has_lists
from reconciler.commands.plan.proposal import Proposal
from reconciler.model.diagnostics import Diagnostic, warning
from reconciler.model.errors import ReconcilerError
from reconciler.model.plan import Plan
from reconciler.model.records import Records


def actor_diagnostics(proposal: Proposal, records: Records, before: Plan, after: Plan) -> list[Diagnostic]:
    """An error for each job that the change alters and that one of its actors is not listed for.

    A CI job for a request is checked even if it names no actor, so that an older workflow does not pass everything.
    """
    if not (proposal.actors or _runs_for_a_request(os.environ)):
        return []
    base = proposal.compiled_base(records)
    if not has_lists(base, records):
        return []
    comparison, merged = proposal.comparison(base, records), proposal.merged()
    lists = UserLists(comparison)
    alterations = (
        *comparison.alterations(),
        *altered_while_frozen(comparison, merged.base, merged),
        *altered_by_record(comparison),
        *altered_in_the_plan(comparison, before.jobs, after.jobs),
        *evicted_by_reservations(comparison, before, after),
    )
    guarded = [each for each in alterations if lists.guarding(each)]
    actors, found = proposal.actors, list(lists.notices(proposal.actors))
    if guarded and actors and _is_gitlabs_request(os.environ):
        actors, found = _with_gitlabs_author(actors, found)
    return [*lists.refusals(guarded, actors), *found]


def _runs_for_a_request(environ: Mapping[str, str]) -> bool:
    """Whether this is the CI job of one pull or merge request. That of a merge queue or train has no one author."""
    return environ.get("GITHUB_EVENT_NAME", "").startswith("pull_request") or _is_gitlabs_request(environ)


def _is_gitlabs_request(environ: Mapping[str, str]) -> bool:
    return bool(environ.get("CI_MERGE_REQUEST_IID")) and environ.get("CI_MERGE_REQUEST_EVENT_TYPE") != "merge_train"


def _with_gitlabs_author(actors: Sequence[str], found: list[Diagnostic]) -> tuple[Sequence[str], list[Diagnostic]]:
    """The actors with the merge request's author, whom no variable of GitLab CI names.

    If GitLab does not tell, the user who started the pipeline still has to be listed. So that is only a warning.
    """
    from reconciler.forges.authors import merge_request_author

    try:
        return (merge_request_author(os.environ), *actors), found
    except ReconcilerError as cause:
        message = f"the merge request's author is unknown, so only --actor is checked. {cause}"
        return actors, [*found, warning(".", 1, message)]
