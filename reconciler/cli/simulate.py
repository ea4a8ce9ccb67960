"""`reconciler simulate`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Annotated

import typer

from reconciler.cli.options import Format, Output, Ref, Repo, State, given, not_empty
from reconciler.cli.output import emit, has_errors
from reconciler.model.errors import UsageError
from reconciler.model.queues import Backfill
from reconciler.model.views.simulation import History
from reconciler.reports.simulation import history_json, history_text

Trace = Annotated[Path | None, typer.Option(help="Replay this log in the Standard Workload Format, gzipped or not.")]
SortPolicy = Annotated[
    str | None, typer.Option(metavar="NAME", callback=not_empty, help="The order of a trace's queue. Default: fifo.")
]
BackfillMode = Annotated[str | None, typer.Option(metavar="MODE", help="For a trace: safe (the default), none or any.")]
Chart = Annotated[Path | None, typer.Option(metavar="FILE.svg", help="Also draw the jobs and the use over time.")]

_MODES: dict[str | None, Backfill] = {None: "safe", "safe": "safe", "none": "none", "any": "any"}


def simulate(
    invocation: typer.Context,
    repo: Repo = ".",
    ref: Ref = None,
    state: State = None,
    trace: Trace = None,
    sort_policy: SortPolicy = None,
    backfill: BackfillMode = None,
    chart: Chart = None,
    output: Output = Format.TEXT,
) -> None:
    """Run every job of a repository or a trace to its end, in virtual time.

    Example: `reconciler simulate examples/repo --chart timeline.svg`
    """
    if chart and (chart.suffix.lower() != ".svg" or chart.is_dir() or not chart.parent.is_dir()):
        raise UsageError(f"--chart: cannot write {chart}. Name a file that ends in .svg, in a folder that exists.")
    if trace:
        if given(invocation, "repo", "ref", "state"):
            raise UsageError("A trace has its own jobs and machine. Leave out either it, or REPO, --ref and --state.")
        history = _of_trace(trace, sort_policy or "fifo", backfill)
    elif sort_policy or backfill is not None:
        raise UsageError("--sort-policy and --backfill go with --trace. A Queue has sortPolicies and backfill.")
    else:
        history = _of_repository(repo, ref, state)
    emit(history_json(history) if output is Format.JSON else history_text(history))
    if chart:
        from reconciler.reports.charts.timeline import timeline_chart

        chart.write_text(timeline_chart(history), encoding="utf-8")
    raise typer.Exit(has_errors(history.diagnostics))


def _of_trace(path: Path, sort_policy: str, backfill: str | None) -> History:
    from reconciler.commands.simulate.swf import read_trace
    from reconciler.commands.simulate.trace import replay

    if backfill not in _MODES:
        raise UsageError(f'--backfill: unknown mode "{backfill}". Use one of: {", ".join(filter(None, _MODES))}.')
    with _progress_bar() as progress:
        return replay(read_trace(path), sort_policy, _MODES[backfill], progress)


def _of_repository(repo: str, ref: str | None, state: Path | None) -> History:
    from reconciler.cluster.simulated import default_objects
    from reconciler.commands.simulate import repository
    from reconciler.model.records import Records
    from reconciler.service.specs.source import Source
    from reconciler.service.state_file import load_state

    with closing(Source(repo, ref)) as source:
        source.fetch()
        specs = source.specs(Records())
    with _progress_bar() as progress:
        return repository.simulate(specs, load_state(state) if state else default_objects(), progress)


@contextmanager
def _progress_bar() -> Iterator[Callable[[int, int], None]]:
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Simulating", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
