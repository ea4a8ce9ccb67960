"""The runs that a status commit has recorded since an earlier one, for the cluster to remember."""

import os
from collections.abc import Iterator

from reconciler.git.plumbing.clone import Clone
from reconciler.git.status.text import from_yaml
from reconciler.model.records import Record
from reconciler.model.runs import RememberedRuns, last_run
from reconciler.model.stored import load

MAX_READ = 30_000
"""More records than a checkpoint has room for. Reading all of a long history would hold up the push that follows."""


def brought_up_to(commit: str, before: RememberedRuns, clone: Clone) -> RememberedRuns:
    """`before` with what the records of `commit` add. Only the records that have changed since are read."""
    since = before.commit if before.commit and clone.contains(commit, before.commit) else None
    changed = list(_changed_records(clone, since, commit))
    runs, complete = dict(before.runs), before.complete if since else True
    if len(changed) > MAX_READ:
        # What is remembered of a record that is not read could be out of date.
        runs, complete, changed = {}, False, changed[-MAX_READ:]
    for (path, _), text in zip(changed, clone.objects.read([blob for _, blob in changed]), strict=True):
        # Most jobs that wait have never started, and need not be parsed.
        if path.startswith("jobs/") and b"attempts" not in text:
            continue
        try:
            record = load(Record, from_yaml(text))
        except ValueError:
            complete = False
            continue
        if last := last_run(record):
            runs.pop(record.id, None)
            runs[record.id] = last
    return RememberedRuns(commit, runs, complete)


def _changed_records(clone: Clone, since: str | None, commit: str) -> Iterator[tuple[str, str]]:
    """The path and the blob of each record that was added or changed, finished ones first."""
    start = since or clone.git.run("hash-object", "-t", "tree", "--stdin").decode().strip()
    options = ("-r", "-z", "--no-renames", "--no-abbrev", "--diff-filter=AM")
    rows = os.fsdecode(clone.git.run("diff-tree", *options, start, commit, "--", "finished", "jobs")).split("\0")[:-1]
    for facts, path in zip(rows[::2], rows[1::2], strict=True):
        if path.endswith(".yaml"):
            yield path, facts.split()[3]
