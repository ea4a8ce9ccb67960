"""`simulate --trace`: picks the reader for the file, and the queues and nodes for the flags."""

from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, get_args

from reconciler.commands.simulate.sacct.jobs import Export, read_export
from reconciler.commands.simulate.sacct.table import is_sacct
from reconciler.commands.simulate.swf import read_trace
from reconciler.commands.simulate.trace import QUEUE, OnPass, Progress, one_queue, replay
from reconciler.commands.simulate.trace_lines import numbered_lines
from reconciler.model.errors import UsageError
from reconciler.model.queues import Backfill
from reconciler.model.views import History

_BACKFILL_MODES: dict[str, Backfill] = {mode: mode for mode in get_args(Backfill)}
_HEADER_WITHIN = 100
"""A file is taken for SWF unless one of this many lines at its start shows that it is from `sacct`."""

ProgressBar = Callable[[], AbstractContextManager[Progress]]


class TraceFlags(NamedTuple):
    """The parameters of `simulate` that concern a trace."""

    trace: Path
    repo: str
    ref: str | None
    state: Path | None
    given: Collection[str]
    """Those of `repo`, `ref` and `state` that are on the command line. With none, their variables are ignored."""
    sort_policy: str | None
    backfill: str | None
    queue_for: Sequence[str] = ()


def simulate_trace(flags: TraceFlags, progress_bar: ProgressBar, on_pass: OnPass = None) -> History:
    """Read a trace and play it. `on_pass` is called after each scheduling cycle."""
    backfill = _backfill(flags.backfill)
    with closing(numbered_lines(flags.trace)) as rest:
        first_lines = list(islice(rest, _HEADER_WITHIN))
        lines = chain(first_lines, rest)
        if is_sacct(first_lines):
            return _simulate_export(flags, read_export(flags.trace, lines), progress_bar, on_pass)
        trace = read_trace(flags.trace, lines)
    if flags.given or flags.queue_for:
        raise UsageError(
            "An SWF log has one queue and its own machine. Leave out REPO, --ref, --state and --queue-for."
        )
    with progress_bar() as progress:
        return replay(trace, flags.sort_policy or "fifo", backfill, progress, on_pass)


def _simulate_export(flags: TraceFlags, export: Export, progress_bar: ProgressBar, on_pass: OnPass) -> History:
    """Play Slurm's jobs in the repository's queues or else in one, and on the state's nodes or else in one pool."""
    from reconciler.commands.simulate.sacct.machine import machine_of_export, machine_of_state
    from reconciler.commands.simulate.sacct.playing import play
    from reconciler.commands.simulate.sacct.queues import assign_queues, read_queues
    from reconciler.service.state_file import load_state

    objects = load_state(flags.state) if flags.state and flags.given else None
    if "repo" in flags.given or "ref" in flags.given:
        if flags.sort_policy or flags.backfill:
            raise UsageError("A Queue has sortPolicies and backfill. Leave out REPO, or --sort-policy and --backfill.")
        specs, left_out = read_queues(flags.repo, flags.ref, objects or [])
        jobs, errors = assign_queues(export, specs.queues, flags.queue_for)
    elif flags.queue_for:
        raise UsageError("--queue-for names the queues of a repository. Add REPO, such as . for this folder.")
    else:
        specs, left_out = one_queue(flags.sort_policy or "fifo", _backfill(flags.backfill)), []
        jobs, errors = [(job, QUEUE) for job in export.jobs], []
    if objects is None:
        machine = machine_of_export(export, specs)
    else:
        machine = machine_of_state(objects, left_out, specs, export.jobs[0].submit)
    with progress_bar() as progress:
        history = play(export, jobs, specs, machine, progress, on_pass)
    return replace(history, diagnostics=sorted([*errors, *history.diagnostics]))


def _backfill(flag: str | None) -> Backfill:
    if flag is not None and flag not in _BACKFILL_MODES:
        raise UsageError(f'--backfill: unknown mode "{flag}". Use one of: {", ".join(_BACKFILL_MODES)}.')
    return _BACKFILL_MODES[flag or "safe"]
