"""Finds a repository's Git host and its CI job, which is what holds a pull request to `permissions.users`."""

import os
import re
import shlex
from collections.abc import Iterator

from reconciler.commands.init.pipelines import CODE_OWNERS_PLACES, GITLAB_CI, GITLAB_PAGES, Pipeline
from reconciler.commands.init.teams.draft import Draft

_FILES = {
    "forgejo": (".forgejo/workflows/*",),
    "gitea": (".gitea/workflows/*",),
    "github": (".github/workflows/*",),
    "gitlab": (".gitlab-ci.yml", ".gitlab/**/*.y*ml"),
}
_PLANS = re.compile(rb"(?m)^[^#\n]*(reconciler plan\b|uses:.*reconciler)")
_PUBLISHES = re.compile(rb"(?m)^[^#\n]*reconciler ui\b.*--out\b")
_ALSO_READS = {"forgejo": ("gitea", "github"), "gitea": ("github",)}
_PASSES_ACTOR = re.compile(rb"(?m)^[^#\n]*(--actor\b|uses:.*reconciler)")
"""This product's own action passes the actor too."""
_EXPRESSION = re.compile(rb"(?m)^(\.\*|[^/#\s]\S*/\.\*)\s")


def host_of(draft: Draft) -> str:
    """The host that the repository's files point to, or else GitHub."""
    signs = [host for host in _FILES if _planning_files(draft, host)]
    signs += [host for host in _FILES if draft.exists(f".{host}") or any(_files(draft, host))]
    # Gitea also runs the workflows in .github, so there only the form of CODEOWNERS tells it from GitHub.
    if signs[:1] in ([], ["github"]) and any(_EXPRESSION.search(draft.read(x)) for x in CODE_OWNERS_PLACES["gitea"]):
        return "gitea"
    return signs[0] if signs else "github"


def planning_files(draft: Draft, host: str) -> list[str]:
    """The CI files of the host that run `plan`."""
    return [path for each in (host, *_ALSO_READS.get(host, ())) for path in _planning_files(draft, each)]


def publishing_files(draft: Draft, host: str) -> list[str]:
    """The CI files of the host that export the pages."""
    paths = (path for each in (host, *_ALSO_READS.get(host, ())) for path in _files(draft, each))
    return [path for path in paths if _PUBLISHES.search(draft.read(path))]


def gap_in(draft: Draft, path: str) -> str | None:
    """Why a CI file that runs `plan` does not hold requests to these specs' lists of users, or None if it does."""
    text = draft.read(path)
    if not _PASSES_ACTOR.search(text):
        return f"{path} runs `plan` with no --actor, which a list of users needs. Add it."
    if os.fsencode(draft.folder) not in text:
        return f"{path} does not name {draft.folder}, so no list of users there is checked. Have it plan that folder."
    if path.startswith(".gitlab/") and b".gitlab/" not in draft.read(GITLAB_CI).replace(GITLAB_PAGES.encode(), b""):
        return f".gitlab-ci.yml does not include {path}, so no list of users is checked. Include it."
    return None


def for_folder(job: Pipeline, folder: str) -> str:
    """The text of a CI job that plans the specs in a folder of the repository."""
    return (
        job.text.replace("reconciler plan --", f"reconciler plan {shlex.quote(f'./{folder}')} --")
        if folder
        else job.text
    )


def _planning_files(draft: Draft, host: str) -> list[str]:
    return [path for path in _files(draft, host) if _PLANS.search(draft.read(path))]


def _files(draft: Draft, host: str) -> Iterator[str]:
    for glob in _FILES[host]:
        yield from (path.relative_to(draft.top).as_posix() for path in sorted(draft.top.glob(glob)))
