"""`init --team`: a queue, a folder, reviewers and rights in the cluster for each team.

All is drafted and compiled first, and written only if no job that was there would notice.
"""

import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from reconciler.commands.changes.root import default_status_branch, specs_folder
from reconciler.commands.init.importers import import_queues
from reconciler.commands.init.pipelines import check_owner, pipeline, template
from reconciler.commands.init.starter import SET_INSTALL_SOURCE, Starter, example_job, install_source, starter_files
from reconciler.commands.init.teams.access import access_text, beyond_baseline, seems_to_bind
from reconciler.commands.init.teams.checks import for_folder, gap_in, host_of, planning_files
from reconciler.commands.init.teams.draft import Draft
from reconciler.commands.init.teams.flags import Team, parse_teams
from reconciler.commands.init.teams.harm import loopholes, refuse_harm
from reconciler.commands.init.teams.queues import Placement, add_queue, folder_of_existing, lineage
from reconciler.commands.init.teams.reviews import Reviews
from reconciler.commands.init.teams.settings import platform_of, settings_of
from reconciler.git.repository import Repository
from reconciler.git.specs.trees import working_tree
from reconciler.model.errors import UsageError
from reconciler.model.specs import SETTINGS_FILE, SharedSpecs, Specs
from reconciler.service.specs.root import root_above
from reconciler.service.specs.source import cache_folder


class Request(NamedTuple):
    """The flags of `init`."""

    folder: str | None
    teams: Sequence[str]
    placement: Placement
    ci: str | None
    install_from: str | None
    owner: str | None
    cluster: tuple[Path | None, str | None] | None
    """The kubeconfig and context to import the queues from, if any."""


def add_teams(request: Request) -> Starter:
    """Give each team what it lacks, and a new repository the starter's files too. Raises UsageError."""
    teams, source = parse_teams(request.teams), install_source(request.install_from)
    draft = open_draft(request.folder)
    host = request.ci or host_of(draft)
    check_owner(host, request.owner)
    before = draft.specs()
    is_first = is_new(draft, before)
    imported = import_queues(*request.cluster) if request.cluster else None
    if is_first or imported:
        if not is_first:
            raise UsageError("--from-cluster is for a new repository, and this one has specs. Leave it out.")
        for path, text in starter_files(imported, with_example=False).items():
            draft.add(draft.full_path(path), text)

    folders = _add_queues(draft, teams, request.placement, with_examples=is_first)
    platform, warnings = platform_of(draft)
    after = draft.specs()
    refuse_harm(draft, before, after, teams)
    warnings += loopholes(after, settings_of(draft), teams, folders)
    for team in teams:
        warnings += _add_access(draft, team, after)

    has_lists = any(team.users for team in teams)
    steps, gaps = _add_check(draft, host, source) if is_first or has_lists else ([], [])
    if has_lists:
        warnings += gaps
    reviews = Reviews(draft, host)
    for team in teams:
        if team.groups:
            reviews.assign(team, folders[team.name])
        else:
            reviews.exempt(team, folders[team.name], is_checked=not gaps)
    reviews.guard(platform, request.owner, teams, folders.values())
    reviews.save()

    written, changed = draft.write()
    steps = [*_first_steps(draft, teams, after), *steps, f"{reviews.branch_rules()} For another host, give --ci."]
    left = imported.left if imported else []
    return Starter(written, sorted(draft.kept), left, source, steps, changed, [*warnings, *reviews.warnings])


def is_new(draft: Draft, specs: Specs) -> bool:
    """Whether a draft, whose compiled specs are given, has no specs and no settings yet."""
    has_specs = specs.queues or specs.has_errors or specs.shared != SharedSpecs()
    return not (has_specs or draft.exists(draft.full_path(SETTINGS_FILE)))


def open_draft(given: str | None) -> Draft:
    """The repository around a folder, with the root of the specs that the folder is in or above."""
    root = Path(given or ".").resolve()
    existing = next(each for each in (root, *root.parents) if each.exists())
    if not existing.is_dir():
        raise UsageError(f"{existing} is not a folder. Move it away, or choose another DIR.")
    repository = Repository.open(str(existing), cache_folder())
    if repository is None:
        return Draft(root_above(root, None) or _root_within(root), "")
    with closing(repository):
        top = existing.parents[len(Path(repository.folder).parts) - 1] if repository.folder else existing
        root = root_above(root, repository) or _root_within(root)
        if given is None and not (root / SETTINGS_FILE).exists() and (commit := repository.head()):
            guess = top / specs_folder(repository, commit, default_status_branch(repository))
            root = guess if guess.is_relative_to(root) else root
    return Draft(top, "" if root == top else root.relative_to(top).as_posix())


def _root_within(folder: Path) -> Path:
    """The folder, unless the settings lie in one below it."""
    if not folder.is_dir() or os.path.lexists(folder / SETTINGS_FILE):
        return folder
    roots = [(folder / file).parent for file in working_tree(folder).files if Path(file).name == SETTINGS_FILE]
    if len(roots) > 1:
        raise UsageError(f"There are specs in several folders: {', '.join(map(os.path.relpath, roots))}. Name one.")
    return roots[0] if roots else folder


def _add_queues(draft: Draft, teams: Sequence[Team], placement: Placement, *, with_examples: bool) -> Mapping[str, str]:
    """Add each team's queue and folder, unless they are there. Returns the folders, by team."""
    specs, settings, folders = draft.specs(), settings_of(draft), {}
    for team in teams:
        if team.name in specs.queues_in_doubt:
            raise UsageError(f'--team: queue "{team.name}" exists, and has an error. See `reconciler validate`.')
        if team.name in specs.queues:
            folder = folder_of_existing(team, specs, settings)
            if (path := draft.full_path(specs.queues[team.name].file)) not in draft.pending:
                draft.kept.add(path)
        else:
            folder = add_queue(draft, team, specs, settings, placement)
            if with_examples:
                draft.add(draft.full_path(f"{folder}/hello.yaml"), example_job(team.name))
        if not draft.has_files_in(draft.full_path(folder)):
            draft.add(draft.full_path(f"{folder}/README.md"), template("team.md").replace("QUEUE", team.name))
        folders[team.name] = folder
    return folders


def _access_path(draft: Draft, team: Team) -> str:
    """The file for the operator. No spec is read from a folder whose name starts with a dot."""
    return draft.full_path(f".reconciler/teams/{team.name}.yaml")


def _add_access(draft: Draft, team: Team, specs: Specs) -> list[str]:
    """Add the file for the operator. Returns a warning if it does not give the team all that it needs."""
    path, chain = _access_path(draft, team), lineage(specs, team.name)
    cause = beyond_baseline(chain[0], specs)
    draft.add(path, access_text(team, chain, specs, is_confined=cause is None))
    if path in draft.kept and not seems_to_bind(draft.read(path), team):
        return [f"{path} was kept, and its RoleBinding seems to name other people. Edit it, or delete it and run this."]
    if cause is None or path in draft.kept:
        return []
    return [
        f'Pod Security would refuse jobs of queue "{team.name}", since {cause}. So {path} does not enforce it, and its '
        "Role creates no pods: `logs` and `exec` work, and `shell` does not."
    ]


def _add_check(draft: Draft, host: str, source: str | None) -> tuple[list[str], list[str]]:
    """Add the CI job, unless there is one. Returns the steps that it needs, and why it checks no list, if so."""
    steps, found = [], planning_files(draft, host)
    if not found:
        job = pipeline(draft.top, host, source)
        path = job.path.replace("/plan.yml", "/reconciler-plan.yml") if draft.exists(job.path) else job.path
        draft.add(path, for_folder(job, draft.folder))
        steps, found = [*([] if source else [SET_INSTALL_SOURCE]), *job.next_steps], [path]
    gaps = [gap for path in found if (gap := gap_in(draft, path))]
    return steps, gaps if len(gaps) == len(found) else []


def _first_steps(draft: Draft, teams: Sequence[Team], specs: Specs) -> Iterator[str]:
    def shown(path: str) -> str:
        relative = os.path.relpath(draft.top / path)
        return shlex.quote(str(draft.top / path) if relative.startswith("../..") else relative)

    yield f"Check each new queue's max, run `reconciler plan {shown(draft.folder)}`, then commit the files and push."
    for team in teams:
        cluster = specs.queues[team.name].cluster
        where = f" in the cluster {cluster}" if cluster else ""
        yield f"Check the RoleBinding's subjects, and run `kubectl apply -f {shown(_access_path(draft, team))}`{where}."
