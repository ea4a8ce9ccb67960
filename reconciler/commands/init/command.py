"""Chooses from the flags of `init` what it writes: a starter, teams, the CI job that publishes the pages."""

from pathlib import Path

from reconciler.commands.init.publishing import add_pages, together
from reconciler.commands.init.starter import Starter, install_source, write_starter
from reconciler.commands.init.teams import Request, add_teams, is_new, open_draft
from reconciler.commands.init.teams.checks import host_of
from reconciler.commands.init.teams.draft import Draft
from reconciler.model.errors import UsageError


def initialise(request: Request, *, pages: bool) -> Starter:
    """Write what the flags ask for. Raises UsageError."""
    if request.teams:
        result = add_teams(request)
        return together(result, _add_pages(open_draft(request.folder), request)) if pages else result
    if request.placement.parent is not None or request.placement.cluster is not None:
        raise UsageError("--parent and --cluster go with --team.")
    # The starter's queue and job would start to run in a repository that has specs of its own.
    draft = open_draft(request.folder) if pages else None
    if draft and not is_new(draft, draft.specs()):
        if request.cluster:
            raise UsageError("--from-cluster is for a new repository, and this one has specs. Leave it out.")
        return _add_pages(draft, request)
    if request.folder is None and pages:
        raise UsageError("There are no specs here. Go to your clone, or give DIR, the folder to write a starter to.")
    if request.folder is None:
        raise UsageError("Give DIR, the folder to write to, or add a team to this one with --team.")
    host = request.ci or "github"
    result = write_starter(request.folder, host, request.install_from, request.owner, request.cluster)
    if not pages:
        return result
    return together(result, _add_pages(Draft(Path(request.folder).resolve(), ""), request._replace(ci=host)))


def _add_pages(draft: Draft, request: Request) -> Starter:
    return add_pages(draft, request.ci or host_of(draft), install_source(request.install_from), request.owner)
