"""Files that are the input of Helm or Kustomize, going by the files around them.

Such a file may be valid as it stands, and yet is not what its author means to run.
"""

import posixpath
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from reconciler.compiler.damage import names_in
from reconciler.compiler.file import Declarations, as_template
from reconciler.model.diagnostics import error, warning
from reconciler.model.specs import Unreadable
from reconciler.specs.globs import matches
from reconciler.specs.templates import HELM, texts_in
from reconciler.specs.yaml.reading import read

_KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_ONLY_LISTS_FILES = {"apiVersion", "kind", "metadata", "resources", "bases"}


def kustomizations_among(paths: Iterable[str]) -> list[str]:
    return [path for path in paths if path.endswith(_KUSTOMIZATIONS) and posixpath.basename(path) in _KUSTOMIZATIONS]


def tool_inputs(
    paths: Collection[str], kustomizations: Mapping[str, bytes | Unreadable], files: Iterable[Declarations]
) -> dict[str, str]:
    """The message for each of the paths that a tool takes as its input. Ignored files count as evidence too."""
    queues = (claim.queue for declared in files for claim in declared.queues if claim.queue)
    teams = {queue.permissions.paths for queue in queues if queue.permissions.paths}
    inputs = dict(_inputs_of_kustomize(paths, kustomizations, teams))
    charts = tuple(
        f"{path.removesuffix('Chart.yaml')}templates/" for path in paths if f"/{path}".endswith("/Chart.yaml")
    )
    if charts:
        inputs |= {path: HELM for path in paths if path.startswith(charts)}
    return inputs


def with_templates(files: Mapping[str, Declarations], inputs: Mapping[str, str]) -> Mapping[str, Declarations]:
    """The files, with an error in each template. A template gives up each name that its committed output declares."""
    templates = {file: declared for file, declared in files.items() if declared.is_template}
    unlabelled = {}
    for file in inputs.keys() & files.keys():
        declared = files[file]
        if declared.holds_specs or declared.unreadable:
            templates[file] = as_template(declared, error(file, 1, inputs[file]))
        elif declared.unlabelled:
            # The tool may add the queue's label, or the workload may be none of ours.
            unlabelled[file] = replace(declared, diagnostics=(warning(file, 1, inputs[file]),))
    if not templates and not unlabelled:
        return files
    taken = names_in(replace(each, unlabelled=()) for file, each in files.items() if file not in templates)
    return {**files, **unlabelled, **{file: _without(taken, declared) for file, declared in templates.items()}}


def _without(taken: Collection[tuple[str, str]], declared: Declarations) -> Declarations:
    return replace(
        declared,
        jobs=tuple(each for each in declared.jobs if ("Job", each.parent or each.name) not in taken),
        queues=tuple(each for each in declared.queues if ("Queue", each.name) not in taken),
        shared=tuple(each for each in declared.shared if (each.kind, each.name) not in taken),
        companions=tuple(each for each in declared.companions if ("companion", each.job) not in taken),
    )


def _inputs_of_kustomize(
    paths: Collection[str], kustomizations: Mapping[str, bytes | Unreadable], teams: Collection[tuple[str, ...]]
) -> Iterator[tuple[str, str]]:
    """A kustomization that only lists files changes none of them, unless it is the base of one that does.

    `teams` has each queue's `permissions.paths`. A team's overlay must not freeze the files of others.
    """
    by_folder = {posixpath.dirname(path): path for path in kustomizations}
    contents = {path: _parsed(path, data) for path, data in kustomizations.items()}
    pending = [(path, path) for path in sorted(contents, reverse=True) if _may_change_files(path, contents[path])]
    seen = set()
    while pending:
        path, overlay = pending.pop()
        if path in seen:
            continue
        seen.add(path)
        folder, content = posixpath.dirname(path), contents[path]
        message = (
            f"this is an input of Kustomize ({overlay}), which is not run. "
            "Commit the output of `kustomize build`, and list the bases and overlays under `ignore`"
        )
        if content is None:
            yield from ((each, message) for each in paths if posixpath.dirname(each) == folder and each != path)
        # Any text could be a path. Many fields name files, and each version of Kustomize adds more.
        for text in (text for _, text in texts_in(content) if text):
            target = posixpath.normpath(posixpath.join(folder, text))
            if base := by_folder.get("" if target == "." else target):
                if all(matches(team, base) for team in teams if matches(team, overlay)):
                    pending.append((base, overlay))
            # Kustomize itself refuses a file that lies outside the folder of the kustomization that names it.
            elif target in paths and target.startswith(posixpath.join(folder, "")):
                yield target, message


def _parsed(path: str, data: bytes | Unreadable) -> dict[str, Any] | None:
    documents = [] if isinstance(data, Unreadable) else read(path, data).documents
    return documents[0].value if documents else None


def _may_change_files(path: str, content: dict[str, Any] | None) -> bool:
    """The overlays of a folder that is called a base may lie outside the specs."""
    if content is None or {"base", "bases"} & set(path.split("/")):
        return True
    return any(value for key, value in content.items() if key not in _ONLY_LISTS_FILES)
