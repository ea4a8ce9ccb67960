"""What a plan says about a namespace that has been deleted while jobs wait for it in Git."""

from collections.abc import Iterator, Mapping

from reconciler.model.clusters import qualified
from reconciler.model.diagnostics import Diagnostic, warning
from reconciler.model.phases import Phase
from reconciler.model.plan import JobPlan
from reconciler.planning.context import Context


def note_on_start(queue_name: str, context: Context) -> str:
    """The end of a start's message, if the start makes a namespace that the queue has been without for a while.

    A new queue's first job makes its namespace as a matter of course.
    """
    queue = context.policy.queues[queue_name]
    is_missing = qualified(queue.cluster, queue.namespace) in context.snapshot.missing_namespaces
    return (
        f". Namespace {queue.namespace} is created for it"
        if is_missing and queue_name in context.records.queues
        else ""
    )


def namespace_warnings(rows: Mapping[str, JobPlan], context: Context) -> Iterator[Diagnostic]:
    """A warning for each queue whose namespace has gone since it last ran a job, and that has a job still to start."""
    missing, recorded = context.snapshot.missing_namespaces, context.records.queues
    bereft = [
        queue
        for name, queue in (context.specs.queues.items() if missing else ())
        if qualified(queue.cluster, queue.namespace) in missing and name in recorded and recorded[name].has_run
    ]
    waited_in = {row.queue for row in rows.values() if row.phase is Phase.QUEUED} if bereft else set()
    for queue in (each for each in bereft if each.name in waited_in):
        message = (
            f"queue {queue.name}: namespace {queue.namespace} has been deleted, and is created again when a job "
            "starts, without the Secrets, quotas and labels that it had. To prevent that, set state: held on the queue"
        )
        yield warning(queue.file, queue.line, message)
