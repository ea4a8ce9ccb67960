"""The repository's own settings, in `.reconciler.yaml`."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from reconciler.model.diagnostics import Diagnostic, error
from reconciler.model.specs import SETTINGS_FILE, Settings
from reconciler.specs.globs import Glob
from reconciler.specs.names import DnsLabel
from reconciler.specs.problems import quoted
from reconciler.specs.reading import read
from reconciler.specs.validation import Model, validate

# The rules of git-check-ref-format, and names that Git would take for an option or for another ref.
_NOT_A_BRANCH = re.compile(r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|(^|/)\.|\.lock(/|$)|^[-/]|[/.]$|^(@|HEAD|)$|^refs/")


def _branch(name: str) -> str:
    if len(name) > 200 or _NOT_A_BRANCH.search(name):
        raise ValueError(f'{quoted(name)} is not a branch name. Write it like "status" or "reconciler/status"')
    return name


class SettingsDocument(Model):
    """The settings of a repository of specs."""

    ignore: list[Glob] = Field([], description="Files that are not read.")
    platform_paths: list[Glob] | None = Field(
        None,
        description="The only files in which a Queue, Cluster, Size or Volume counts.",
    )
    status_branch: Annotated[str, AfterValidator(_branch)] = Field("status", description="Where records are kept.")
    installation: DnsLabel | None = Field(None, description="Tells apart repositories that share a first commit.")


def parse_settings(data: bytes) -> tuple[Settings | None, list[Diagnostic]]:
    reading = read(SETTINGS_FILE, data)
    errors = list(reading.errors)
    if not reading.documents:
        # The reader passes over a document that is not a map, which here would drop every setting unnoticed.
        if not errors and re.search(rb"(?m)^[^#\n]*[A-Za-z]", data.replace(b"\0", b"")):
            errors.append(error(SETTINGS_FILE, 1, 'the settings must be a map, like "statusBranch: status"'))
        return (None if errors else Settings()), errors
    document, *others = reading.documents
    errors += [
        error(SETTINGS_FILE, d.line(()), "the settings are one document. Merge this into the first") for d in others
    ]
    stated, problems = validate(SettingsDocument, document.value)
    errors += [error(SETTINGS_FILE, document.line(path), message) for path, message in problems]
    if errors or stated is None:
        return None, errors
    platform_paths = None if stated.platform_paths is None else tuple(stated.platform_paths)
    return Settings(tuple(stated.ignore), platform_paths, stated.status_branch, stated.installation), []
