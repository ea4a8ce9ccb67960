"""`init`: the files of a new repository. All are made before any is written, so a failed import leaves nothing."""

import re
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path

from reconciler.commands.init.importing.queues import Imported
from reconciler.model.errors import UsageError
from reconciler.model.quantities import parse_resources
from reconciler.model.specs import SETTINGS_FILE
from reconciler.reports.manifests import manifests_yaml
from reconciler.specs.schemas import schemas

_SCHEMAS = ".reconciler/schemas"
_EXAMPLE_COST = parse_resources({"cpu": "100m", "memory": "64Mi"})
_OWNER = re.compile(r"@[\w.-]+(/[\w.-]+)*|[\w.+-]+@[\w.-]+", re.ASCII)


def starter_files(
    folder: Path, ci: str, source: str | None, owner: str | None, imported: Imported | None
) -> dict[str, str]:
    if owner is not None and not _OWNER.fullmatch(owner):
        raise UsageError("--owner must read @USER, @GROUP/TEAM or an email address.")
    result = {
        SETTINGS_FILE: _template("settings.yaml"),
        "README.md": _template("README.md"),
        code_owners_path(folder): _code_owners(ci, owner),
        ".pre-commit-config.yaml": _template("pre-commit.yaml"),
        **_workflow(ci, source),
        **(_imported_queues(imported) if imported else {"platform/queues/research.yaml": _template("queue.yaml")}),
        **{f"{_SCHEMAS}/{name}": text for name, text in schemas().items()},
    }
    if queue := _example_queue(imported) if imported else "research":
        result[f"teams/{queue}/hello.yaml"] = _template("job.yaml").replace("queue: research", f'queue: "{queue}"')
    return result


def code_owners_path(folder: Path) -> str:
    """A host reads only one such file, so a second would hide the first or be ignored."""
    places = (".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS", ".gitlab/CODEOWNERS")
    return next((path for path in places if (folder / path).exists()), "CODEOWNERS")


def write_new(folder: Path, contents: Mapping[str, str]) -> list[str]:
    """Returns the paths that were there already, and are left as they were."""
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
