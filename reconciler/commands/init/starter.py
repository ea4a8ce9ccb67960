"""The files of a new repository: settings, queues, an example job, a CI workflow and CODEOWNERS."""

import json
import re
from collections.abc import Mapping, Sequence
from importlib.metadata import distribution
from pathlib import Path
from typing import NamedTuple

from reconciler.commands.init.imported import Imported
from reconciler.commands.init.importers import import_queues
from reconciler.commands.init.pipelines import code_owners, code_owners_path, pipeline, template
from reconciler.model.errors import UsageError
from reconciler.model.quantities import parse_resources
from reconciler.model.specs import SETTINGS_FILE
from reconciler.reports.manifests import manifests_yaml
from reconciler.specs.kinds import schemas

SET_INSTALL_SOURCE = "Set the CI variable RECONCILER_INSTALL to the URL that pip installs reconciler from."
_SCHEMAS = ".reconciler/schemas"
_EXAMPLE_COST = parse_resources({"cpu": "100m", "memory": "64Mi"})
# Nothing that a shell, YAML or any host's CI would expand, and no user but that of an SSH address.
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
    changed: Sequence[str] = ()
    """The files that have gained lines."""
    warnings: Sequence[str] = ()


def write_starter(
    folder: str, ci: str, install_from: str | None, owner: str | None, cluster: tuple[Path | None, str | None] | None
) -> Starter:
    """Write a starter repository. `cluster` is the kubeconfig and context to import the queues from, if any.

    All files are made before any is written, so that a failed import leaves nothing behind.
    """
    root, source = Path(folder), install_source(install_from)
    imported = import_queues(*cluster) if cluster else None
    job, owners_path = pipeline(root, ci, source), code_owners_path(root, ci)
    contents = {
        **starter_files(imported, with_example=True),
        owners_path: code_owners(ci, owner, job.guarded),
        job.path: job.text,
    }
    kept = _write_new(root, contents)
    steps = [f"Run `reconciler plan {folder}`, then commit the folder as a Git repository and push it."]
    if source is None:
        steps.append(SET_INSTALL_SOURCE)
    steps += job.next_steps
    if owner is None or owners_path in kept:
        steps.append(f"Name in {owners_path} who reviews changes of quota.")
    return Starter(sorted(contents.keys() - kept), kept, imported.left if imported else [], source, steps)


def starter_files(imported: Imported | None, *, with_example: bool) -> dict[str, str]:
    """The text of each file that is the same for every Git host, by path."""
    result = {
        SETTINGS_FILE: template("settings.yaml"),
        "README.md": template("README.md"),
        ".pre-commit-config.yaml": template("pre-commit.yaml"),
        **(_imported_files(imported) if imported else {}),
        **{f"{_SCHEMAS}/{name}": text for name, text in schemas().items()},
    }
    if with_example and not imported:
        result["platform/queues/research.yaml"] = template("queue.yaml")
    queue = _example_queue(imported) if imported else "research"
    if with_example and queue:
        result[f"teams/{queue}/hello.yaml"] = example_job(queue)
    return result


def example_job(queue: str) -> str:
    return template("job.yaml").replace("queue: research", f'queue: "{queue}"')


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


def _imported_files(imported: Imported) -> dict[str, str]:
    """A file for each queue and each Flavor."""
    specs = [("Queue", name, imported.written(name)) for name in imported.specs]
    specs += (("Flavor", name, spec) for name, spec in imported.flavors.items())
    files = {}
    for kind, name, spec in specs:
        hint = f"# yaml-language-server: $schema=../../{_SCHEMAS}/{kind.lower()}.json"
        document = {"apiVersion": "reconciler.gitops/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}
        files[f"platform/{kind.lower()}s/{name}.yaml"] = f"{hint}\n{manifests_yaml([document])}\n"
    return files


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


def install_source(given: str | None) -> str | None:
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
