"""The messages of the commits on the status branch, so that `git log` tells what happened to the jobs."""

from reconciler.model.phases import Phase
from reconciler.model.records import Changes, Record, Records, Summary
from reconciler.model.transitions import Change, transitions
from reconciler.reports.text import count, plain

_VERBS = {
    Phase.FAILED: "failed",
    Phase.LOST: "lost",
    Phase.SUCCEEDED: "succeeded",
    Phase.TERMINATED: "terminated",
    Phase.SKIPPED: "skipped",
    Phase.STOPPING: "stopping",
    Phase.STARTING: "started",
    Phase.RUNNING: "running",
    Phase.QUEUED: "queued",
}
"""The word for reaching each phase, in the order in which a subject lists them: outcomes first."""
_SUBJECT_WIDTH = 72
_BODY_LINES = 200


def commit_message(before: Records, changes: Changes) -> str:
    """The message for a commit that changes records. Its subject names the jobs if they fit, and else counts them."""
    jobs_by_verb: dict[str, list[str]] = {verb: [] for verb in (*_VERBS.values(), "dropped", "updated")}
    body = []
    for job_id, record in sorted(changes.jobs.items()):
        verb = _verb(before.find(job_id), record)
        jobs_by_verb[verb].append(job_id)
        body.append(f"{job_id} {verb}: {record.reason}" if record and record.reason else f"{job_id} {verb}")
    body += [f"queue {name} {'recorded' if record else 'removed'}" for name, record in sorted(changes.queues.items())]
    if len(body) > _BODY_LINES:
        body[_BODY_LINES:] = [f"and {len(body) - _BODY_LINES:,} more"]
    revision = (changes.summary or before.summary).revision or ""
    subject = "; ".join(f"{', '.join(ids)} {verb}" for verb, ids in jobs_by_verb.items() if ids)
    if len(subject) > _SUBJECT_WIDTH:
        subject = ", ".join(f"{count(len(ids), 'job')} {verb}" for verb, ids in jobs_by_verb.items() if ids)
    elif not subject:
        subject = f"{count(len(changes.queues), 'queue')} changed" if changes.queues else f"Read {revision[:12]}"
    if news := _news_of_the_reconciler(before.summary, changes.summary or before.summary):
        subject = f"{news}; {subject}" if changes.jobs or changes.queues else news
    paragraphs = [plain(subject), "\n".join(map(plain, body)), plain(f"Revision: {revision}")]
    return "\n\n".join(filter(None, paragraphs))


def snapshot_message(records: Records, *, nodes_changed: bool) -> str:
    """The message for a commit that changes the stored snapshot and no record."""
    subject = "The nodes changed" if nodes_changed else "The use of the cluster changed"
    return f"{subject}\n\nRevision: {plain(records.summary.revision or '')}"


def _news_of_the_reconciler(before: Summary, after: Summary) -> str:
    """The words for a commit that sets or removes the mark of a shutdown, or "" for any other."""
    if after.shutdown == before.shutdown:
        return ""
    return f"The reconciler was {after.shutdown.how}" if after.shutdown else "The reconciler is back"


def _verb(before: Record | None, after: Record | None) -> str:
    if after is None:
        return "dropped"
    changed_phase = any(each.change is Change.PHASE_CHANGED for each in transitions(before, after))
    return _VERBS[after.phase] if changed_phase else "updated"
