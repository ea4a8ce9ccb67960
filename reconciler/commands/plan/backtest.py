"""`plan --backtest`: reads the records, and replays them for the base and for the change."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from multiprocessing import RawArray
from pathlib import Path

from reconciler.analysis.backtest.comparison import Replay, compare_replays
from reconciler.analysis.backtest.renames import renamed
from reconciler.analysis.backtest.setups import Setups, obstacle, setups_of, terms_of
from reconciler.analysis.backtest.use import uses_in
from reconciler.analysis.history.nodes import on_other_nodes
from reconciler.analysis.history.playing import play
from reconciler.commands.plan.forking import forked
from reconciler.commands.shared.history import NoRecords, read_history
from reconciler.commands.shared.time_flags import instant_of
from reconciler.commands.simulate.history import snapshot_of_state
from reconciler.model.backtests import Backtest
from reconciler.model.containment import contain
from reconciler.model.errors import ReconcilerError, UsageError
from reconciler.model.phases import Phase
from reconciler.model.recorded_jobs import RecordedJobs
from reconciler.model.times import MINUTE, format_duration, format_instant, parse_duration
from reconciler.model.views import History
from reconciler.planning.context import Context
from reconciler.service.specs.source import Source
from reconciler.service.state_file import load_state
from reconciler.service.wiring import wall_clock

TIME_IN_CI = 8 * MINUTE
"""How long a backtest may take before a comment is posted without it. The CI templates allow the whole job 15."""
_WORTH_A_PROCESS = 1000
"""From this many jobs on, the two replays run at the same time, and the plan does not wait for them."""
_NEVER_STARTS = " can never start in this replay"
"""In a replay's warning, this follows the names of the jobs."""

Progress = Callable[[int, int], None]
Stage = Callable[[str], AbstractContextManager[Progress]]
"""Given what is about to be done, yields a function that takes how much of it is done, and of how much."""


class Backtester:
    """The backtests of one use of `plan`. With `--watch`, the records and the base's replay serve for all of them."""

    def __init__(self, period: str, stage: Stage, *, state: Path | None = None, time_limit: int | None = None) -> None:
        self._length, self._since = _period(period)
        self._stage, self._state, self._time_limit = stage, state, time_limit
        self._began = 0.0
        self._recorded: RecordedJobs | None = None
        self._base: tuple[object, History] | None = None
        """The terms of the base's last replay, and its result."""

    def __call__(self, source: Source, base: Context, head: Context, meanwhile: Callable[[Backtest], None]) -> Backtest:
        """The backtest of a change. Whatever goes wrong is told in the result, so that the plan is not lost.

        Before replays that will take a while, `meanwhile` is given a backtest that says so.
        """
        self._began = time.monotonic()
        if self._since is None:
            self._since = max(0, head.now - self._length)
        failed = Backtest("failed", self._since, head.now)
        try:
            return self._backtest(source, base, head, failed, meanwhile)
        except NoRecords as error:
            return replace(failed, outcome="noRecords", why=str(error))
        except ReconcilerError as error:
            return replace(failed, why=f"It failed: {str(error).rstrip('.')}.")
        except Exception as error:
            return replace(failed, why=f"It failed because of {contain(error, 'the backtest')}. The log has more.")

    def _backtest(
        self, source: Source, base: Context, head: Context, blank: Backtest, meanwhile: Callable[[Backtest], None]
    ) -> Backtest:
        if why := obstacle(base.specs, head.specs):
            return replace(blank, outcome="skipped", why=why)
        setups = setups_of(base, head, blank.since)
        if setups.are_alike:
            why = "The change alters no quota, scheduling rule or price within the period."
            return replace(blank, outcome="unaffected", why=why, notes=setups.notes)
        recorded = self._recorded = self._recorded or self._read(source, base, blank.since)
        if not any(job.submit >= 0 for job in recorded.real):
            raise NoRecords(f"No job that can be replayed has been recorded since {format_instant(blank.since)}.")
        assert recorded.snapshot is not None
        if len(recorded.real) >= _WORTH_A_PROCESS:
            meanwhile(replace(blank, outcome="skipped", is_running=True))
        before, after = self._replays(recorded, setups)
        replays = (
            Replay(history, list(uses_in(history, context.policy, recorded.snapshot.nodes)))
            for history, context in ((before, base), (after, head))
        )
        comparison = compare_replays(recorded, setups, *replays)
        notes = [*setups.notes, *_new_warnings(before, after)]
        return replace(blank, outcome="compared", comparison=comparison, notes=notes)

    def _read(self, source: Source, base: Context, since: int) -> RecordedJobs:
        """The jobs, with the nodes of `--state`, or else the recorded ones, or else those that the plan saw."""
        with self._stage("Backtest: reading the records") as progress:

            def in_time(done: int, total: int) -> None:
                self._check_time()
                progress(done, total)

            recorded = read_history(source, base.specs.declared or base.specs, since=since, progress=in_time)
        if self._state:
            ids = {job.id for job in recorded.real}
            return on_other_nodes(recorded, snapshot_of_state(load_state(self._state), source, base.specs, ids))
        return recorded if recorded.snapshot else on_other_nodes(recorded, base.given)

    def _replays(self, recorded: RecordedJobs, setups: Setups) -> tuple[History, History]:
        """The base's replay and the change's. A change of prices alone needs only one."""
        snapshot, terms = recorded.snapshot, terms_of(setups.base)
        assert snapshot is not None

        def base(progress: Progress) -> History:
            return play(recorded, setups.base, snapshot, progress, self._check_time)

        def change(progress: Progress) -> History:
            return play(renamed(recorded, setups.renames), setups.change, snapshot, progress, self._check_time)

        before = self._base[1] if self._base and self._base[0] == terms else None
        after, differs = None, terms != terms_of(setups.change)
        if before is None and differs and len(recorded.real) >= _WORTH_A_PROCESS:
            before, after = self._at_once(base, change)
        if before is None:
            with self._stage("Backtest: replaying the base") as progress:
                before = base(progress)
        if after is None and differs:
            with self._stage("Backtest: replaying the change") as progress:
                after = change(progress)
        self._base = terms, before
        return before, after or before

    def _at_once(
        self, base: Callable[[Progress], History], change: Callable[[Progress], History]
    ) -> tuple[History, History]:
        """Both replays, the base's in a second process. The progress is that of both, since either may end last."""
        counts = RawArray("q", 4)  # How many jobs have ended, and of how many: in the base, and then in the change.

        def note_base(done: int, total: int) -> None:
            counts[:2] = [done, total]

        with (
            forked(lambda: base(note_base), "the base's replay") as result,
            self._stage("Backtest: replaying the base and the change") as progress,
        ):

            def show() -> None:
                self._check_time()
                progress(counts[0] + counts[2], (counts[1] or counts[3]) + counts[3])

            def note_change(done: int, total: int) -> None:
                counts[2:] = [done, total]
                show()

            after = change(note_change)
            before = result(show)
            show()
        return before, after

    def _check_time(self, _: object = None) -> None:
        if self._time_limit is not None and time.monotonic() - self._began >= self._time_limit:
            raise ReconcilerError(
                f"it took more than {format_duration(self._time_limit)}. Give a shorter period, or run it without "
                "--comment"
            )


def _period(text: str) -> tuple[int, int | None]:
    """The length of the period, or else its start."""
    advice = "Give how far back to go, like 30d or 12h, or a date in the past, like 2026-11-15."
    try:
        length, since = parse_duration(text), None
    except ValueError:
        try:
            since = instant_of("--backtest", text)
        except UsageError:
            raise UsageError(f'--backtest "{text}" is neither a duration nor a time. {advice}') from None
        length = wall_clock() - since
    if length <= 0:
        raise UsageError(f'--backtest "{text}" leaves no time to replay. {advice}')
    return length, since


def _new_warnings(before: History, after: History) -> list[str]:
    """What only the change's replay warns of, such as jobs that could never start.

    A job that is too large for both sides is refused in other words by each, and the change is not the cause.
    """
    known = {each.message.partition(_NEVER_STARTS)[0] for each in before.diagnostics}
    pairs = zip(before.jobs, after.jobs, strict=True)
    stops_any = any(new.phase is Phase.QUEUED and old.phase is not Phase.QUEUED for old, new in pairs)
    return [
        f"With the change, {each.message.rstrip('.')}."
        for each in after.diagnostics
        if each.message.partition(_NEVER_STARTS)[0] not in known and (stops_any or _NEVER_STARTS not in each.message)
    ]
