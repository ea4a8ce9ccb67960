"""`logs`: what a job's containers have printed, from their pods or from the logs that were kept of them.

The cluster alone has the logs. A repository is optional, and tells what no cluster does: why a job waits, which cluster
it is in, and whether another attempt is to come.
"""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from reconciler.commands.logs.choice import Choice
from reconciler.commands.logs.following import Follower
from reconciler.commands.logs.reading import Clusters, Logs, NoLogs, Page
from reconciler.commands.logs.standing import open_standings
from reconciler.model.views import Line


class Where(NamedTuple):
    """The flags that name the repository and the cluster."""

    repo: str | None = None
    ref: str | None = None
    kubeconfig: Path | None = None
    context: str | None = None


@contextmanager
def read_logs(
    choice: Choice, where: Where, tail: int | None, page: Page | None
) -> Iterator[tuple[Logs, Iterator[Line]]]:
    """Find an attempt's logs, and yield them with the lines asked for. The lines are read as they are consumed."""
    with closing(Clusters(where.kubeconfig, where.context)) as clusters:
        logs = Logs(clusters, choice)
        try:
            logs.require_some()
        except NoLogs as missing:
            _look_where_git_says(logs, where, missing)
        yield logs, logs.lines(tail, page)


def _look_where_git_says(logs: Logs, where: Where, missing: NoLogs) -> None:
    """Look in the cluster that the job's record names. Raises NoLogs, with how the job stands, if that fails too."""
    with open_standings(where.repo, where.ref, logs.choice.name, logs.choice.run) as standings:
        standing = standings.last if standings else None
    if standings and standing is None and standings.unknown:
        raise NoLogs(f"The cluster has no log of {logs.id}. {standings.unknown}")
    if standing is None:
        raise missing
    try:
        if not logs.clusters.move_to(standing.context):
            raise missing
        logs.require_some()
    except NoLogs as error:
        raise NoLogs(f"{error} {standing.text}") from None


@contextmanager
def follow_logs(choice: Choice, where: Where, tail: int | None) -> Iterator[tuple[Logs, Iterator[Line]]]:
    """Like `read_logs`, but the lines go on until the job has ended."""
    with ExitStack() as stack:
        clusters = stack.enter_context(closing(Clusters(where.kubeconfig, where.context)))
        logs = Logs(clusters, choice)
        standings = stack.enter_context(open_standings(where.repo, where.ref, choice.name, choice.run))
        yield logs, Follower(logs, standings).lines(tail)
