"""Signs in a file's own text that it is a template, which would run with its placeholders if it were taken as a spec.

Braces alone are no sign: a matrix, Argo Workflows and many programs fill placeholders of their own.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from reconciler.model.diagnostics import Diagnostic
from reconciler.specs.problems import Path
from reconciler.specs.yaml.reading import Document

HELM = (
    "this is a template of a Helm chart, and templates are not rendered. "
    "Commit the output of `helm template`, and list the chart under `ignore`"
)
OTHER_TOOL = (
    "this is a template for a tool such as Jinja, Helm or envsubst, and templates are not rendered. "
    "Commit the tool's output, and list this file under `ignore`"
)

_HELM_OBJECT = re.compile(r"\{\{(?:[^{}\n]{0,200}[\s($|-])?\.(Values|Release|Chart|Capabilities)\b")
_HELM_OUTPUT = re.compile(rb"(?m)^# Source: \S+/templates/")
_UNQUOTED = re.compile(r"""(?:^\s*(?:- +)?|^[^"'#]*(?:: *|[\[,] *[\w=.-]*))(\{\{(?!\s*matrix\b)|\{%)""")
_PLACEHOLDER = re.compile(r"(?<!\$)\{\{(?!\s*matrix\b)|\$[{(]?(?!matrix\b)[A-Za-z_]")
_ARGO = "argoproj.io/"


class Sign(NamedTuple):
    """Where a file shows that it is a template, and what to do about that."""

    line: int
    message: str


def sign_of_template(data: bytes, documents: Iterable[Document], errors: Iterable[Diagnostic]) -> Sign | None:
    """For a file's text, the documents of it that are specs, and the errors that parsing it gave."""
    if not re.search(rb"[{][{%]|[$]", data):
        return None
    # What Helm has printed may hold the text of a template, for a job that runs Helm itself.
    may_be_helm = not _HELM_OUTPUT.search(data)
    if faulty_lines := [each.line for each in errors]:
        text = data.decode(errors="replace")
        lines, has_workflow = text.splitlines(), _ARGO in text
        for number in faulty_lines:
            if not has_workflow and _UNQUOTED.search("".join(lines[number - 1 : number])[:1000]):
                return Sign(number, HELM if _HELM_OBJECT.search(text) else OTHER_TOOL)
        if may_be_helm and (found := _HELM_OBJECT.search(text)):
            return Sign(text.count("\n", 0, found.start()) + 1, HELM)
    for document in documents:
        is_workflow = str(document.value.get("apiVersion")).startswith(_ARGO)
        for path, text in texts_in(document.value):
            if may_be_helm and _HELM_OBJECT.search(text):
                return Sign(document.line(path), HELM)
            if _is_name_or_image(path) and not is_workflow and _PLACEHOLDER.search(text):
                return Sign(document.line(path), OTHER_TOOL)
    return None


def _is_name_or_image(path: Path) -> bool:
    """Nothing fills a placeholder in these once the spec is read, as a shell may in a command."""
    if path == ("metadata", "name"):
        return True
    return path[-1:] == ("image",) and not {"env", "matrix", "data", "labels", "annotations"} & set(path)


def texts_in(value: Any, path: Path = ()) -> Iterator[tuple[Path, str]]:
    """Every text in a document, with its place."""
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from texts_in(item, (*path, step))
