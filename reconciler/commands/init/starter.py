"""The files of a new repository: settings, queues, an example job, a CI workflow and CODEOWNERS."""

import json
import re
from collections.abc import Mapping
from importlib.metadata import distribution
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from reconciler.commands.init.imported import Imported
from reconciler.commands.init.importers import import_queues
from reconciler.model.errors import UsageError
from reconciler.model.quantities import parse_resources
from reconciler.model.specs import SETTINGS_FILE
from reconciler.reports.manifests import manifests_yaml
from reconciler.specs.kinds import schemas

_SCHEMAS = ".reconciler/schemas"
_EXAMPLE_COST = parse_resources({"cpu": "100m", "memory": "64Mi"})
_OWNER = re.compile(r"@[\w.-]+(/[\w.-]+)*|[\w.+-]+@[\w.-]+", re.ASCII)
# Nothing that a shell, YAML or either host's CI would expand, and no user but that of an SSH address.
_SOURCE = re.compile(
    r"(?:(?:git\+)?https?://|git\+ssh://(?:[\w.-]+@)?)[\w.-]+(?::\d+)?/[\w.~%+/@#=-]+|git\+file:///[\w.~%+/@#=-]+",
    re.ASCII,
)


class Starter(NamedTuple):
    """What `init` did, and what is left for the user to do."""

    written: list[str]
    kept: list[str]
    """The files that were there already."""
    not_carried_over: list[str]
    """A sentence for each setting of the cluster's quotas that no Queue expresses."""
    install_from: str | None
    next_steps: list[str]


def write_starter(
    folder: str, ci: str, install_from: str | None, owner: str | None, cluster: tuple[Path | None, str | None] | None
) -> Starter:
    """Write a starter repository. `cluster` is the kubeconfig and context to import the queues from, if any.

    All files are made before any is written, so that a failed import leaves nothing behind.
    """
    root, source = Path(folder), _install_source(install_from)
    imported = import_queues(*cluster) if cluster else None
    contents = _starter_files(root, ci, source, owner, imported)
    kept = _write_new(root, contents)
    steps = [f"Run `reconciler plan {folder}`, then commit the folder as a Git repository and push it."]
    if source is None:
        steps.append("Set the CI variable RECONCILER_INSTALL to the URL that pip installs reconciler from.")
    if ci == "gitlab":
        steps.append("For comments, set the masked CI variable GITLAB_TOKEN: a Reporter's token with the api scope.")
    if owner is None or _code_owners_path(root) in kept:
        steps.append(f"Name in {_code_owners_path(root)} who reviews changes of quota.")
    return Starter(sorted(contents.keys() - kept), kept, imported.left if imported else [], source, steps)


def _starter_files(
    folder: Path, ci: str, source: str | None, owner: str | None, imported: Imported | None
) -> dict[str, str]:
    """The text of each file, by path. `source` is the URL that CI installs this product from."""
    if owner is not None and not _OWNER.fullmatch(owner):
        raise UsageError("--owner must read @USER, @GROUP/TEAM or an email address.")
    result = {
        SETTINGS_FILE: _template("settings.yaml"),
        "README.md": _template("README.md"),
        _code_owners_path(folder): _code_owners(ci, owner),
        ".pre-commit-config.yaml": _template("pre-commit.yaml"),
        **_workflow(ci, source),
        **(_imported_queues(imported) if imported else {"platform/queues/research.yaml": _template("queue.yaml")}),
        **{f"{_SCHEMAS}/{name}": text for name, text in schemas().items()},
    }
    queue = _example_queue(imported) if imported else "research"
    if queue:
        result[f"teams/{queue}/hello.yaml"] = _template("job.yaml").replace("queue: research", f'queue: "{queue}"')
    return result


def _code_owners_path(folder: Path) -> str:
    """The path of the folder's CODEOWNERS, or where to put one.

    A host reads only one such file, so a second would hide the first or be ignored.
    """
    places = (".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS", ".gitlab/CODEOWNERS")
    return next((path for path in places if (folder / path).exists()), "CODEOWNERS")


def _write_new(folder: Path, contents: Mapping[str, str]) -> list[str]:
    """Write the files that do not exist. Returns the paths that were there already, and are left as they were."""
    for path in contents:
        for parent in (folder / above for above in Path(path).parents):
            if parent.exists() and not parent.is_dir():
                raise UsageError(f"{parent} is not a folder. Move it away, or choose another DIR.")
    kept = []
    for path, text in contents.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        try:
            with (folder / path).open("x", encoding="utf-8", newline="\n") as file:
                file.write(text)
        except FileExistsError:
            kept.append(path)
    return kept


def _template(name: str) -> str:
    return (files("reconciler") / "templates" / name).read_text(encoding="utf-8")


def _workflow(ci: str, source: str | None) -> dict[str, str]:
    if ci == "gitlab":
        default = f'variables:\n  RECONCILER_INSTALL: "{source}"\n\n' if source else ""
        return {".gitlab-ci.yml": default + _template("gitlab.yml")}
    variable = "vars.RECONCILER_INSTALL"
    text = _template("github.yml").replace(variable, f"{variable} || '{source}'" if source else variable)
    return {".github/workflows/plan.yml": text}


def _code_owners(ci: str, owner: str | None) -> str:
    paths = ("/platform/", f"/{SETTINGS_FILE}", "/CODEOWNERS", "/.gitlab-ci.yml" if ci == "gitlab" else "/.github/")
    lines = ["# These files grant quota and rights. Have the default branch require their owner's review."]
    if owner is None:
        lines += ["# Name the owner, and uncomment the lines.", *(f"# {path} @GROUP/TEAM" for path in paths)]
    else:
        lines += [f"{path} {owner}" for path in paths]
    return "\n".join(lines) + "\n"


def _imported_queues(imported: Imported) -> dict[str, str]:
    hint = f"# yaml-language-server: $schema=../../{_SCHEMAS}/queue.json"
    head = {"apiVersion": "reconciler.gitops/v1", "kind": "Queue"}
    documents = {name: {**head, "metadata": {"name": name}, "spec": imported.written(name)} for name in imported.specs}
    return {f"platform/queues/{name}.yaml": f"{hint}\n{manifests_yaml([each])}\n" for name, each in documents.items()}


def _example_queue(imported: Imported) -> str | None:
    """The first queue that would take the example job."""
    parents = {spec.get("parent") for spec in imported.specs.values()}
    for name in sorted(imported.specs.keys() - parents):
        if all(
            spec.get("state") != "closed" and spec.get("max", {}).get(resource, cost) >= cost
            for spec in imported.lineage(name)
            for resource, cost in _EXAMPLE_COST.items()
        ):
            return name
    return None


def _install_source(given: str | None) -> str | None:
    """The URL that CI installs this product from: the one given, or else where this copy came from.

    The product is on no registry, so a bare name could fetch a stranger's package.
    """
    if given is None:
        return recorded_source(distribution("gitops-reconciler").read_text("direct_url.json"))
    if not _SOURCE.fullmatch(given):
        raise UsageError(
            "--install-from is committed, so it must be a URL with no credentials or query, "
            "like git+https://HOST/PATH@COMMIT. For any other, leave it out and set RECONCILER_INSTALL in CI."
        )
    return given


def recorded_source(direct_url: str | None) -> str | None:
    """The URL of the commit in an installer's `direct_url.json`, without credentials.

    It is None unless the commit came from a Git host.
    """
    try:
        record = json.loads(direct_url or "")
        url, origin = record["url"], record["vcs_info"]
        if origin["vcs"] != "git" or url.startswith("file:"):
            return None
        user = "git@" if url.startswith("ssh://git@") else ""
        source = f"git+{re.sub(r'://[^/]*@', f'://{user}', url)}@{origin['commit_id']}"
    except (ValueError, KeyError, TypeError, AttributeError):
        return None
    source += f"#subdirectory={record['subdirectory']}" if "subdirectory" in record else ""
    return source if _SOURCE.fullmatch(source) else None
