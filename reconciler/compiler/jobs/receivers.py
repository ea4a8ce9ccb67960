"""Checks that a job's `notify` names only the receivers that its queues list."""

from collections.abc import Iterator, Sequence

from reconciler.compiler.declarations import JobDeclaration
from reconciler.model.diagnostics import Diagnostic, error, warning
from reconciler.model.notifications import PULL_REQUEST
from reconciler.model.queues import Queue
from reconciler.specs.problems import closest


def receiver_diagnostics(job: JobDeclaration, queues: Sequence[Queue]) -> Iterator[Diagnostic]:
    """An error for each receiver that one of the job's queues does not list, and a warning if nobody would be told."""
    assert job.job_template is not None
    options = job.job_template.run_options
    if options.notify is None:
        return
    line, *receiver_lines = options.notify_lines
    if options.notify.to is None and options.notify.events != () and not any(queue.notify_to for queue in queues):
        message = f'notify has no receiver, and queue "{queues[0].name}" lists none. Name one, such as {PULL_REQUEST}'
        yield warning(job.file, line, message)
    for name, line in zip(options.notify.to or (), receiver_lines, strict=True):
        for queue in queues:
            allowed = list(dict.fromkeys((*queue.notify_to, PULL_REQUEST)))
            if name not in allowed:
                match = closest(name, allowed)
                otherwise = f"Use {' or '.join(allowed)}, or have it added to the Queue's notify.to"
                advice = f'Did you mean "{match}"?' if match else otherwise
                yield error(
                    job.file, line, f'unknown receiver "{name}": queue "{queue.name}" does not list it. {advice}'
                )
