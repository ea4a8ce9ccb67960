"""Reads the repository's own settings from `.reconciler.yaml`."""

import re
from collections.abc import Callable, Iterable
from typing import Annotated, NamedTuple

from pydantic import AfterValidator, Field

from reconciler.model.diagnostics import Diagnostic, error
from reconciler.model.errors import ReconcilerError
from reconciler.model.specs import SETTINGS_FILE, Settings, Unreadable
from reconciler.specs.globs import Glob
from reconciler.specs.names import DnsLabel
from reconciler.specs.problems import quoted
from reconciler.specs.truncation import truncation_error
from reconciler.specs.validation import Model, validate
from reconciler.specs.yaml.reading import read
from reconciler.specs.yaml.syntax import decode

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
    """The settings by the file's own text, or None and its errors."""
    reading = read(SETTINGS_FILE, data)
    errors = list(reading.errors)
    if not reading.documents:
        # The reader passes over a document that is not a map, which here would drop every setting unnoticed.
        if not errors and re.search(r"(?m)^[^#\n]*[A-Za-z]", decode(data)):
            errors.append(error(SETTINGS_FILE, 1, 'the settings must be a map, like "statusBranch: status"'))
        return (None if errors else Settings()), errors
    document, *others = reading.documents
    errors += [
        error(SETTINGS_FILE, d.line(()), "the settings are one document. Merge this into the first") for d in others
    ]
    stated, problems = validate(SettingsDocument, document.value)
    errors += document.diagnostics(problems)
    if errors or stated is None:
        return None, errors
    platform_paths = None if stated.platform_paths is None else tuple(stated.platform_paths)
    return Settings(tuple(stated.ignore), platform_paths, stated.status_branch, stated.installation), []


class SettingsFile(NamedTuple):
    """The settings that hold, and the errors in their file."""

    last_good: Settings
    """The file's own settings. If it has errors, those of its last version that had none."""
    errors: list[Diagnostic]


def read_settings(data: bytes | Unreadable, history: Callable[[], Iterable[bytes | None]]) -> SettingsFile:
    """The settings in a file, or its errors and the last settings that had none.

    `history` gives the file's versions, newest first, with None where it did not exist. It is slow, so it is called
    only for a file that has errors or that may have been cut short.
    """
    own = parse_settings(data)[0] if isinstance(data, bytes) else None
    if own and isinstance(data, bytes) and not _may_be_cut_short(data):
        return SettingsFile(own, [])
    try:
        versions = list(history())
    except ReconcilerError:
        # A partial clone may lack them. That must not refuse a file that has no error of its own.
        if own is None:
            raise
        versions = []
    good = b""
    for version in reversed(versions):
        if version is None or not _errors(version, good):
            good = version or b""
    errors = _errors(data, good)
    settings = parse_settings(good)[0] if errors else own
    assert settings is not None
    return SettingsFile(settings, errors)


def _may_be_cut_short(data: bytes) -> bool:
    return _is_blank(data) or not data.endswith(b"\n") or data.rstrip().endswith(b":")


def _errors(data: bytes | Unreadable, last_good: bytes) -> list[Diagnostic]:
    """The errors in one version of the file, which include being a blank or a cut of the last good version."""
    if isinstance(data, Unreadable):
        return [error(SETTINGS_FILE, 1, data.message)]
    if errors := parse_settings(data)[1]:
        return errors
    if _is_blank(data) and parse_settings(last_good)[0] != Settings():
        message = "the file held settings, and now holds none. Restore it, or write {} to use the defaults"
        return [error(SETTINGS_FILE, 1, message)]
    cut = None if _is_blank(data) else truncation_error(SETTINGS_FILE, last_good, data)
    return [cut] if cut else []


def _is_blank(data: bytes) -> bool:
    return not read(SETTINGS_FILE, data).documents
