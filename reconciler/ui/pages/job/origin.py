"""Where a job's spec is: its file and commit, with links if the Git host is known."""

from typing import NamedTuple

from reconciler.forges.links import commit_url, file_url
from reconciler.model.records import Record
from reconciler.ui.reading import Reading


class Origin(NamedTuple):
    """A spec's file, and the last commit that changed it. A link is empty if there can be none."""

    file: str
    file_link: str
    commit: str
    commit_link: str
    author: str


def origin_of(reading: Reading, file: str, record: Record | None) -> Origin | None:
    """The origin that a record has, or else that of the file as Git has it now. None for a job with no file."""
    declared = reading.decision.context.specs.origins.get(file) if reading.decision else None
    known = record if record and record.commit else declared
    file = record.file if record and record.commit else file
    if not file:
        return None
    commit, author = (known.commit, known.author) if known else ("", "")
    path = "/".join(filter(None, (reading.records.summary.folder.strip("/"), file)))
    return Origin(file, file_url(reading.remote, commit, path), commit, commit_url(reading.remote, commit), author)
