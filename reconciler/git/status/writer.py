"""Turns changes to the records into a status commit.

It takes one `git fast-import`, which needs no index, identity, hook or signing key.
"""

import json
from collections.abc import Mapping

from reconciler.git.plumbing.clone import Clone
from reconciler.git.specs.revisions import SUMMARY_FILE
from reconciler.git.status.layout import FORMAT, finished_path, from_yaml, live_path, queue_path, record_path, to_yaml
from reconciler.model.containment import Culprits, contain
from reconciler.model.records import Changes, Record
from reconciler.model.stored import dump, load

_IDENTITY = b"reconciler <reconciler@reconciler.invalid>"
_SKIP_CI = "[skip ci]"


def changed_files(changes: Changes) -> dict[str, bytes | None]:
    """The new content of each file that the changes touch. None deletes a file.

    Raises Culprits for the jobs whose records cannot be written.
    """
    files: dict[str, bytes | None] = {}
    failed = {}
    for job_id, record in changes.jobs.items():
        files[live_path(job_id)] = files[finished_path(job_id)] = None
        try:
            if record:
                files[record_path(record)] = _text_of(record)
        except Exception as error:
            failed[job_id] = contain(error, f"the record of {job_id}")
    if failed:
        raise Culprits(failed)
    for name, queue in changes.queues.items():
        files[queue_path(name)] = to_yaml(dump(queue)) if queue else None
    if changes.summary:
        files[SUMMARY_FILE] = to_yaml({"format": FORMAT} | dump(changes.summary))
    return files


def _text_of(record: Record) -> bytes:
    """A record's file. One that could not be read again would stop every pass, so what a cluster put in is tried."""
    text = to_yaml(dump(record))
    if record.attempts:
        load(Record, from_yaml(text))
    return text


def make_commit(clone: Clone, parent: str | None, files: Mapping[str, bytes | None], message: str, now: int) -> str:
    """Write a commit with these files changed, and return its id. No ref points at it yet."""
    subject, newline, body = message.replace("\0", "").partition("\n")
    text = f"{subject.removesuffix(_SKIP_CI).rstrip()} {_SKIP_CI}{newline}{body}\n".encode(errors="replace")
    stream = [
        b"commit refs/reconciler/new\nmark :1\ncommitter %b %d +0000\n" % (_IDENTITY, now),
        b"data %d\n%b\n" % (len(text), text),
        b"from %b\n" % parent.encode() if parent else b"",
    ]
    # Deletions go first, while the folders that fast-import searches for them are at their smallest.
    for path, content in sorted(files.items(), key=lambda item: item[1] is not None):
        name = json.encoder.encode_basestring(path).encode()
        if content is None:
            stream.append(b"D %b\n" % name)
        else:
            stream.append(b"M 100644 inline %b\ndata %d\n%b\n" % (name, len(content), content))
    # The reset leaves the ref unwritten.
    stream.append(b"\nget-mark :1\nreset refs/reconciler/new\n\ndone\n")
    output = clone.git.run("-c", "pack.compression=1", "fast-import", "--quiet", "--done", stdin=b"".join(stream))
    return output.decode().strip()
