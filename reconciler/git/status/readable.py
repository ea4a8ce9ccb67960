"""Reads all the records of a status commit at once, for those who learn from them and decide nothing.

A damaged file is named and passed over. A pass may not do that, since a job with no record would run again.
"""

from collections.abc import Callable

from reconciler.git.plumbing.clone import Clone
from reconciler.git.status.layout import from_yaml, queue_path, record_path
from reconciler.model.recorded_jobs import Readable
from reconciler.model.records import QueueRecord, Record
from reconciler.model.stored import load

_PROGRESS_EVERY = 500


def readable_records(clone: Clone, commit: str, progress: Callable[[int, int], None]) -> Readable:
    """The records of the jobs and the queues. `progress` is told how many files have been read, of how many."""
    nothing = clone.empty_tree()
    listed = clone.diff(nothing, commit, "finished", "jobs", "queues")
    files = {path: entry.id for path, entry in listed if path.endswith(".yaml") and entry.is_file}
    jobs, queues, damaged = {}, {}, []
    for done, (path, content) in enumerate(zip(files, clone.objects.read(list(files.values())), strict=True)):
        if done % _PROGRESS_EVERY == 0:
            progress(done, len(files))
        match record_in(path, content):
            case Record() as job:
                # A pass, too, goes by the live record of a job that has two. That one comes later.
                jobs[job.id] = job
            case QueueRecord() as queue:
                queues[queue.spec.name] = queue
            case None if not path.startswith("queues/"):
                damaged.append(path)
    progress(len(files), len(files))
    return Readable(list(jobs.values()), queues, damaged)


def record_in(path: str, content: bytes) -> Record | QueueRecord | None:
    """The record in a file, or None if it is damaged or belongs at another path."""
    try:
        if path.startswith("queues/"):
            queue = load(QueueRecord, from_yaml(content))
            return queue if queue_path(queue.spec.name) == path else None
        job = load(Record, from_yaml(content))
    except ValueError:
        return None
    return job if record_path(job) == path else None
