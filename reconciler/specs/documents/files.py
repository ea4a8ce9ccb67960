"""The `files` of a Job, and the annotation that stands for it on a native manifest."""

from typing import Annotated, NamedTuple

from pydantic import AfterValidator, BeforeValidator, Field

from reconciler.model.files import MAX_FILES
from reconciler.model.objects import PREFIX, dig
from reconciler.specs.fields import API_VERSION, Text
from reconciler.specs.problems import Path, quoted
from reconciler.specs.yaml.reading import Document

FILES_ANNOTATION = PREFIX + "files"
FILES_PATH: Path = ("spec", "files")
ANNOTATION_PATH = ("metadata", "annotations", FILES_ANNOTATION)
_MAX_PATH = 1024


class FileEntry(NamedTuple):
    """One entry of `files`."""

    path: str
    """A file or a folder, from the folder of the spec. It has no `.`, and no slash at its end."""
    line: int


def parse_file(entry: str) -> str:
    """The plain form of an entry. Raises ValueError if it is no path below the folder of the spec."""
    names = [name for name in entry.split("/") if name not in ("", ".")]
    if entry.startswith("/") or ".." in names:
        raise ValueError(f"names {quoted(entry)}, which leads out of this file's folder. Put it in there")
    if not names:
        raise ValueError(f"names {quoted(entry)}, which holds this spec too. Name the files or folders in it")
    if ".git" in map(str.lower, names):
        raise ValueError(f"names {quoted(entry)}, which is Git's own and in no commit. Remove it")
    if len(entry) > _MAX_PATH or "\0" in entry:
        raise ValueError(f"names {quoted(entry)}, which is no path. Name a file beside this one, like train.py")
    return "/".join(names)


def parse_files(text: object) -> list[str]:
    """The entries of the annotation, which has commas between them."""
    entries = [entry.strip() for entry in str(text).split(",") if entry.strip()]
    if not 0 < len(entries) <= MAX_FILES:
        raise ValueError(f'must name 1 to {MAX_FILES:,} files or folders, like "train.py, conf/"')
    return [parse_file(entry) for entry in entries]


FilesField = Annotated[
    list[Annotated[Text, AfterValidator(parse_file)]],
    Field(max_length=MAX_FILES),
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value, str | list[Text]),
]


def stated_files(document: Document) -> list[str]:
    """The sound entries of a job's document that may have any mistake."""
    if document.value.get("apiVersion") == API_VERSION:
        stated = document.as_typed(FILES_PATH)
    else:
        text = dig(document.value, *ANNOTATION_PATH)
        stated = [each.strip() for each in text.split(",")] if isinstance(text, str) else None
    sound = []
    for entry in stated[:MAX_FILES] if isinstance(stated, list) else [stated]:
        try:
            sound += [parse_file(entry)] if isinstance(entry, str) else []
        except ValueError:
            continue
    return sound
