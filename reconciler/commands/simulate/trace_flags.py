"""`simulate --trace`: picks the reader for the file, and the queues and nodes for the flags."""

from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple, get_args

from reconciler.commands.simulate.swf import read_trace
from reconciler.commands.simulate.trace import OnPass, Progress, replay
from reconciler.model.errors import UsageError
from reconciler.model.queues import Backfill
from reconciler.model.views import History

_BACKFILL_MODES: dict[str, Backfill] = {mode: mode for mode in get_args(Backfill)}


class TraceFlags(NamedTuple):
    """The parameters of `simulate` that concern a trace."""

    trace: Path
    repo: str
    ref: str | None
    state: Path | None
    given: Collection[str]
    """Those of `repo`, `ref` and `state` that are on the command line. A variable alone does not concern a trace."""
    sort_policy: str | None
    backfill: str | None


def simulate_trace(
    flags: TraceFlags, progress_bar: Callable[[], AbstractContextManager[Progress]], on_pass: OnPass = None
) -> History:
    """Read a trace and play it. `on_pass` is called after each scheduling cycle."""
    if flags.given:
        raise UsageError("A trace has its own jobs and machine. Leave out either it, or REPO, --ref and --state.")
    backfill = _backfill(flags.backfill)
    with progress_bar() as progress:
        return replay(read_trace(flags.trace), flags.sort_policy or "fifo", backfill, progress, on_pass)


def _backfill(flag: str | None) -> Backfill:
    if flag is not None and flag not in _BACKFILL_MODES:
        raise UsageError(f'--backfill: unknown mode "{flag}". Use one of: {", ".join(_BACKFILL_MODES)}.')
    return _BACKFILL_MODES[flag or "safe"]
