"""`logs`: what a job's containers have printed. `reading` gives what is there now, and `following` waits for more."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from reconciler.cluster.kubernetes import connect
from reconciler.commands.logs.following import Follower
from reconciler.commands.logs.reading import Logs, Page
from reconciler.model.errors import UsageError
from reconciler.model.views.logs import Line


@contextmanager
def open_logs(
    job: str,
    role: str | None,
    kubeconfig: Path | None,
    context: str | None,
    *,
    follow: bool,
    tail: int | None,
    page: Page | None,
) -> Iterator[tuple[Logs, Iterator[Line]]]:
    """Find a job's pods, and yield their `Logs` with the lines asked for. The lines are read as they are consumed."""
    api = connect(kubeconfig, context)
    if api is None:
        raise UsageError("Logs come from a real cluster. Name one with --kubeconfig.")
    with closing(api):
        logs = Logs(api, job, role)
        # While a job is followed, a pod of the role may yet appear.
        if not follow or logs.found.over:
            logs.require_role()
        yield logs, Follower(logs).lines(tail) if follow else logs.lines(tail, page)
