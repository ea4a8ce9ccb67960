"""`init --pages`: the CI job that publishes the exported site, for a new repository or one that exists."""

import re
import shlex
from typing import NamedTuple

from reconciler.commands.init.pipelines import (
    GITEAS,
    GITLAB_CI,
    GITLAB_PAGES,
    adapted,
    check_owner,
    code_owners_path,
    pipeline,
    template,
)
from reconciler.commands.init.starter import SET_INSTALL_SOURCE, Starter
from reconciler.commands.init.teams.checks import planning_files, publishing_files
from reconciler.commands.init.teams.code_owners import CodeOwners
from reconciler.commands.init.teams.draft import Draft, with_lines
from reconciler.commands.init.teams.reviews import literal
from reconciler.model.specs import SETTINGS_FILE

_SHOWN = "The site shows what the status branch shows: the names of jobs, users and nodes, messages, results and costs."
_TOP_LEVEL_KEY = re.compile(rb"(?m)^([^\s#][^:\n]*)")


class _Advice(NamedTuple):
    """Who can read the site on one host, and what to set up there."""

    readers: str
    step: str


_BY_BRANCH = _Advice(
    "It goes to the branch `pages`. A server that serves that branch may be public even if the repository is private.",
    "Once the workflow is on the default branch, point a web server at the branch `pages`, which it writes every hour.",
)
_ADVICE = {
    "github": _Advice(
        "A GitHub Pages site is public even if its repository is private, unless your enterprise restricts it.",
        'In Settings > Pages, check who can see the site, and choose the source "GitHub Actions". It is published '
        "every hour, once the workflow is on the default branch.",
    ),
    "gitlab": _Advice(
        "A GitLab Pages site may be public even if its project is private, unless access control for Pages is on.",
        'In the project\'s visibility settings, set Pages to "Only project members". Then add a pipeline schedule for '
        "the default branch, such as `17 * * * *`.",
    ),
    **dict.fromkeys(GITEAS, _BY_BRANCH),
}


def add_pages(draft: Draft, host: str, source: str | None, owner: str | None) -> Starter:
    """Write the CI job unless there is one, and give it owners. `source` is the URL that it installs from."""
    check_owner(host, owner)
    path = next(iter(publishing_files(draft, host)), None) or _free_path(draft, host)
    draft.add(path, _job_text(host, source, draft.folder))
    steps = [SET_INSTALL_SOURCE] if source is None and path in draft.pending else []
    if host == "gitlab" and path != GITLAB_CI:
        steps += _include(draft, path)
    for each in sorted({path, *draft.pending}):
        steps += _guard(draft, host, each, owner)
    written, changed = draft.write()
    advice = _ADVICE[host]
    warnings = [f"{_SHOWN} {advice.readers}"]
    return Starter(written, sorted(draft.kept), [], source, [*steps, advice.step], changed, warnings)


def together(first: Starter, second: Starter) -> Starter:
    """What two steps of one `init` did. A file that the first wrote counts as new, whatever the second did to it."""
    written = {*first.written, *second.written}
    changed = {*first.changed, *second.changed} - written
    return first._replace(
        written=sorted(written),
        changed=sorted(changed),
        kept=sorted({*first.kept, *second.kept} - written - changed),
        next_steps=list(dict.fromkeys([*first.next_steps, *second.next_steps])),
        warnings=[*first.warnings, *second.warnings],
    )


def _free_path(draft: Draft, host: str) -> str:
    """Where the job goes: beside the one that plans, under a name that the repository's own workflows do not have."""
    if host == "gitlab":
        return GITLAB_PAGES
    folder = pipeline(draft.top, host, None).path.rpartition("/")[0]
    return f"{folder}/reconciler-pages.yml" if draft.exists(f"{folder}/pages.yml") else f"{folder}/pages.yml"


def _job_text(host: str, source: str | None, folder: str) -> str:
    text = adapted(template(f"pages-{'gitea' if host in GITEAS else host}.yml"), host, source)
    if host == "gitlab" and source:
        text = text.replace("  variables:\n", f'  variables:\n    RECONCILER_INSTALL: "{source}"\n')
    return text.replace("reconciler ui . ", f"reconciler ui {shlex.quote(f'./{folder}')} ") if folder else text


def _include(draft: Draft, path: str) -> list[str]:
    """Have GitLab's pipeline include the job. Returns the step for the user instead, if it has parts of their own."""
    content = draft.read(GITLAB_CI)
    if path.encode() in content:
        return []
    if set(_TOP_LEVEL_KEY.findall(content)) <= {b"variables", b"reconciler-plan"}:
        lines = ["", f"include: {path}"] if content else [f"include: {path}"]
        draft.put(GITLAB_CI, with_lines(content, None, lines))
        return []
    return [
        f"In {GITLAB_CI}, include {path}, have `workflow: rules` admit scheduled pipelines, and keep the stage deploy "
        "or give the job reconciler-pages another. A schedule also runs your other jobs, unless their rules exclude it."
    ]


def _guard(draft: Draft, host: str, path: str, owner: str | None) -> list[str]:
    """Give a file owners if it has none: `owner`, or else those of the CI job that plans, or of the settings.

    Returns the step for the user if there is nobody to name.
    """
    place = code_owners_path(draft.top, host)
    file = CodeOwners(host, draft.read(place))
    if file.owners_of(path):
        return []
    known = map(file.owners_of, (*planning_files(draft, host), draft.full_path(SETTINGS_FILE)))
    owners = [owner] if owner else next(filter(None, known), [])
    # A line in UTF-8 would spoil a file in UTF-16.
    if not owners or b"\0" in file.content:
        return [f"Name in {place} who reviews {path}."]
    draft.put(place, file.with_owners(literal(path), owners, lambda each: bool(each.owners_of(path))).content)
    return []
