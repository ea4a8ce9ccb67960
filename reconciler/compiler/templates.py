"""Finds the files that are the input of Helm, Kustomize, Jinja or a similar tool.

Such a file may be valid as it stands, and yet is not what its author means to run. `with_templates` goes by the files
around it, and `template_error` by its own text. Braces alone are no sign: a matrix, Argo Workflows and many programs
fill placeholders of their own.
"""

import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from reconciler.compiler.damaged_files import Name, names_in
from reconciler.compiler.declarations import Declarations, Files
from reconciler.model.diagnostics import Diagnostic, error, warning
from reconciler.model.specs import Unreadable
from reconciler.specs.globs import matches
from reconciler.specs.problems import Path, texts_in
from reconciler.specs.yaml.reading import Document, scan

_HELM = (
    "this is a template of a Helm chart, and templates are not rendered. "
    "Commit the output of `helm template`, and list the chart under `ignore`"
)
_OTHER_TOOL = (
    "this is a template for a tool such as Jinja, Helm or envsubst, and templates are not rendered. "
    "Commit the tool's output, and list this file under `ignore`"
)

_HELM_OBJECT = re.compile(r"\{\{(?:[^{}\n]{0,200}[\s($|-])?\.(Values|Release|Chart|Capabilities)\b")
_HELM_OUTPUT = re.compile(rb"(?m)^# Source: \S+/templates/")
_UNQUOTED = re.compile(r"""(?:^\s*(?:- +)?|^[^"'#]*(?:: *|[\[,] *[\w=.-]*))(\{\{(?!\s*matrix\b)|\{%)""")
_PLACEHOLDER = re.compile(r"(?<!\$)\{\{(?!\s*matrix\b)|\$[{(]?(?!matrix\b)[A-Za-z_]")
_MAX_ALIASED = 10
"""How many values a kustomization may stand for, for each of its bytes."""
_ARGO = "argoproj.io/"
_KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_ONLY_LISTS_FILES = {"apiVersion", "kind", "metadata", "resources", "bases"}


def kustomizations_among(paths: Iterable[str]) -> list[str]:
    return [path for path in paths if path.endswith(_KUSTOMIZATIONS) and posixpath.basename(path) in _KUSTOMIZATIONS]


def with_templates(files: Files, paths: Collection[str], kustomizations: Mapping[str, bytes | Unreadable]) -> Files:
    """The files, with an error in each template. A template gives up each name that its committed output declares."""
    inputs = _tool_inputs(paths, kustomizations, files.values())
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


def as_template(declared: Declarations, diagnostic: Diagnostic) -> Declarations:
    """The file with one error in place of its own, whose advice would lead to running the template as it stands."""
    return replace(declared, diagnostics=(diagnostic,), bad=True, is_template=True)


def _without(taken: Collection[Name], declared: Declarations) -> Declarations:
    """The file's declarations, less those whose names are taken."""
    return replace(
        declared,
        jobs=tuple(each for each in declared.jobs if ("Job", each.parent or each.name) not in taken),
        queues=tuple(each for each in declared.queues if ("Queue", each.name) not in taken),
        shared=tuple(each for each in declared.shared if (each.kind, each.name) not in taken),
        companions=tuple(each for each in declared.companions if ("companion", each.job) not in taken),
    )


def _tool_inputs(
    paths: Collection[str], kustomizations: Mapping[str, bytes | Unreadable], files: Iterable[Declarations]
) -> dict[str, str]:
    """The message for each of the paths that a tool takes as its input. Ignored files count as evidence too."""
    queues = (each.queue for declared in files for each in declared.queues if each.queue)
    teams = {queue.permissions.paths for queue in queues if queue.permissions.paths}
    inputs = dict(_inputs_of_kustomize(paths, kustomizations, teams))
    charts = tuple(
        f"{path.removesuffix('Chart.yaml')}templates/" for path in paths if f"/{path}".endswith("/Chart.yaml")
    )
    return inputs | {path: _HELM for path in paths if path.startswith(charts)}


def _inputs_of_kustomize(
    paths: Collection[str], kustomizations: Mapping[str, bytes | Unreadable], teams: Collection[tuple[str, ...]]
) -> Iterator[tuple[str, str]]:
    """Each file that a kustomization may change, with the message for it.

    A kustomization that only lists files changes none of them, unless it is the base of one that does. `teams` has each
    queue's `permissions.paths`, since a team's overlay must not freeze the files of others.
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
    """The contents of a kustomization, or None if it cannot be read."""
    if isinstance(data, Unreadable):
        return None
    reading = scan(path, data)
    # It is read even if it is ignored, so no team's limit bounds what its aliases stand for.
    is_usable = reading.documents and reading.values <= _MAX_ALIASED * len(data)
    return reading.documents[0].value if is_usable else None


def _may_change_files(path: str, content: dict[str, Any] | None) -> bool:
    """Whether a kustomization may do more than list files.

    One in a folder that is called a base always may, since its overlays may lie outside the specs.
    """
    if content is None or {"base", "bases"} & set(path.split("/")):
        return True
    return any(value for key, value in content.items() if key not in _ONLY_LISTS_FILES)


def template_error(
    file: str, data: bytes, documents: Iterable[Document], errors: Iterable[Diagnostic]
) -> Diagnostic | None:
    """The error for a file whose own text shows that it is a template, or None.

    `documents` are the specs in the file, and `errors` are those that parsing it gave.
    """
    if not re.search(rb"[{][{%]|[$]", data):
        return None
    # What Helm has printed may hold the text of a template, for a job that runs Helm itself.
    may_be_helm = not _HELM_OUTPUT.search(data)
    if faulty_lines := [each.line for each in errors]:
        text = data.decode(errors="replace")
        lines, has_workflow = text.splitlines(), _ARGO in text
        for number in faulty_lines:
            if not has_workflow and _UNQUOTED.search("".join(lines[number - 1 : number])[:1000]):
                return error(file, number, _HELM if _HELM_OBJECT.search(text) else _OTHER_TOOL)
        if may_be_helm and (found := _HELM_OBJECT.search(text)):
            return error(file, text.count("\n", 0, found.start()) + 1, _HELM)
    for document in documents:
        is_workflow = str(document.value.get("apiVersion")).startswith(_ARGO)
        for path, text in texts_in(document.value):
            if may_be_helm and _HELM_OBJECT.search(text):
                return error(file, document.line(path), _HELM)
            if _is_name_or_image(path) and not is_workflow and _PLACEHOLDER.search(text):
                return error(file, document.line(path), _OTHER_TOOL)
    return None


def _is_name_or_image(path: Path) -> bool:
    """Whether a path leads to a field in which nothing fills a placeholder later, as a shell may in a command."""
    if path == ("metadata", "name"):
        return True
    return path[-1:] == ("image",) and not {"env", "matrix", "data", "labels", "annotations"} & set(path)
