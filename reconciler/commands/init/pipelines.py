"""The starter's files that differ by Git host: the CI job that plans, and CODEOWNERS.

A host reads only the first of several places for each, so a new file goes where it hides none that is there.
"""

import re
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from reconciler.model.errors import UsageError
from reconciler.model.specs import SETTINGS_FILE

_OWNER = re.compile(r"@[\w.-]+(/[\w.-]+)*|[\w.+-]+@[\w.-]+", re.ASCII)
GITEAS = ("gitea", "forgejo")
_WORKFLOW_FOLDERS = {
    "github": [".github"],
    "gitea": [".gitea", ".github"],
    "forgejo": [".forgejo", ".gitea", ".github"],
}
CODE_OWNERS_PLACES = {
    "github": [".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS"],
    "gitlab": ["CODEOWNERS", "docs/CODEOWNERS", ".gitlab/CODEOWNERS"],
    "gitea": ["CODEOWNERS", "docs/CODEOWNERS", ".gitea/CODEOWNERS"],
    "forgejo": ["CODEOWNERS", "docs/CODEOWNERS", ".forgejo/CODEOWNERS", ".gitea/CODEOWNERS"],
}
GITLAB_CI, GITLAB_PAGES = ".gitlab-ci.yml", ".gitlab/reconciler-pages.yml"
_GITLAB_INCLUDED = ".gitlab/reconciler-plan.yml"


class Pipeline(NamedTuple):
    """The file with the CI job, and what else the job needs."""

    path: str
    text: str
    guarded: Sequence[str]
    """The files and folders through which the job can be changed. A folder ends in a slash."""
    next_steps: Sequence[str] = ()


def template(name: str) -> str:
    return (files("reconciler") / "templates" / name).read_text(encoding="utf-8")


def pipeline(folder: Path, ci: str, source: str | None) -> Pipeline:
    """The CI job for a host. `source` is the URL that it installs this product from."""
    if ci == "gitlab":
        return _gitlab_pipeline(folder, source)
    text = adapted(template("gitea.yml" if ci in GITEAS else "github.yml"), ci, source)
    places = _WORKFLOW_FOLDERS[ci]
    place = next((each for each in places if (folder / each / "workflows").is_dir()), places[0])
    # A new folder that the host prefers would replace the job.
    guarded = [f"{each}/" for each in places[: places.index(place) + 1]]
    return Pipeline(f"{place}/workflows/plan.yml", text, guarded)


def adapted(workflow: str, ci: str, source: str | None) -> str:
    """A workflow with the host's usual runner, and with `source` to install from where the CI variable is not set."""
    if source:
        workflow = workflow.replace("vars.RECONCILER_INSTALL", f"vars.RECONCILER_INSTALL || '{source}'")
    return workflow.replace("runs-on: ubuntu-latest", "runs-on: docker") if ci == "forgejo" else workflow


def _gitlab_pipeline(folder: Path, source: str | None) -> Pipeline:
    """The project's pipeline, or a file to include if the project has one that lacks the job."""
    default = f'variables:\n  RECONCILER_INSTALL: "{source}"\n\n' if source else ""
    text, present = default + template("gitlab.yml"), folder / GITLAB_CI
    token = (
        "For comments, set the CI variable GITLAB_TOKEN to a Reporter's token with the api scope. Mask it, and clear "
        '"Protect variable".'
    )
    if not present.is_file() or b"reconciler plan" in present.read_bytes():
        return Pipeline(GITLAB_CI, text, [GITLAB_CI], [token])
    include = (
        f"In {GITLAB_CI}, include {_GITLAB_INCLUDED}, have `workflow: rules` admit merge request pipelines, and keep "
        "the stage test or give the job reconciler-plan another."
    )
    return Pipeline(_GITLAB_INCLUDED, text, [GITLAB_CI, ".gitlab/"], [include, token])


def code_owners_path(folder: Path, ci: str) -> str:
    """The path of the CODEOWNERS that the host reads, or where to put one."""
    return next((path for path in CODE_OWNERS_PLACES[ci] if (folder / path).exists()), "CODEOWNERS")


def is_owner(text: str) -> bool:
    return bool(_OWNER.fullmatch(text))


def check_owner(ci: str, owner: str | None) -> None:
    """Raise UsageError unless the host's CODEOWNERS can name the owner."""
    if owner is not None and not is_owner(owner):
        raise UsageError("--owner must read @USER, @GROUP/TEAM or an email address.")
    if owner is not None and ci in GITEAS and not owner.startswith("@"):
        raise UsageError(f"--owner must read @USER or @GROUP/TEAM, since {ci.capitalize()} takes no email address.")


def code_owners(ci: str, owner: str | None, guarded: Sequence[str]) -> str:
    """The text of a CODEOWNERS that has `owner` review quota, the settings, itself and the `guarded` paths."""
    check_owner(ci, owner)
    paths = ("platform/", SETTINGS_FILE, "CODEOWNERS", *guarded)
    patterns = [_expression(path) if ci in GITEAS else f"/{path}" for path in paths]
    lines = ["# These files grant quota and rights. Have the default branch require their owner's review."]
    if owner is None:
        lines += ["# Name the owner, and uncomment the lines.", *(f"# {each} @GROUP/TEAM" for each in patterns)]
    else:
        lines += [f"{each} {owner}" for each in patterns]
    return "\n".join(lines) + "\n"


def _expression(path: str) -> str:
    """A path as Gitea and Forgejo take it: a regular expression, with no backslash since they would drop that."""
    return path.replace(".", "[.]") + (".*" if path.endswith("/") else "")
