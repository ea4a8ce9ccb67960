"""A record taken apart into its runs, each of which a replay plays as a job of its own."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from reconciler.analysis.history.assumptions import Assumed
from reconciler.analysis.history.presumed import Presumptions
from reconciler.model.phases import FINAL, Cause, Phase, Reason
from reconciler.model.recorded_runs import Hold, RecordedRun, asked_in
from reconciler.model.records import Attempt, Record
from reconciler.model.run_times import LONGEST_RUN
from reconciler.model.users import user_of

_NOT_FOR_ROOM = frozenset(
    {
        Reason.JOB_HELD,
        Reason.JOB_PAUSED,
        Reason.UNATTENDED,
        Reason.CLUSTER_UNAVAILABLE,
        Reason.NODE_UNREACHABLE,
        Reason.KIND_NOT_SERVED,
        Reason.RUNTIME_UNKNOWN,
        Reason.UNCOUNTED_CLAIM,
        Reason.NAME_CONFLICT,
        Reason.AWAITING_ADOPTION,
        Reason.ADOPTION_REFUSED,
        Reason.REFUSED,
        Reason.INVALID_SPEC,
        Reason.SPEC_CHANGED,
        Reason.INTERNAL_ERROR,
    }
)
"""The reasons to wait that no quota or node would have lifted."""


@dataclass(frozen=True, slots=True)
class PastRun:
    """One run of a recorded job."""

    record: Record
    note: RecordedRun
    """Its `asked` is filled in. That is None only for a run which cannot be replayed."""
    attempts: Sequence[Attempt]
    phase: Phase
    reason: str
    assumed: Sequence[Assumed]

    @property
    def key(self) -> str:
        """Its id in a replay. A space sorts before all that a name may hold, so ties are broken as they really were."""
        return self.record.id if self.note.run == 1 else f"{self.record.id} {self.note.run:010}"

    @property
    def user(self) -> str:
        return (self.attempts[0].user if self.attempts else "") or user_of(self.record)

    @property
    def end(self) -> int | None:
        """When it ended, or None if it has not."""
        if self.phase not in FINAL:
            return None
        return self.note.withdrawn or (self.attempts[-1].end if self.attempts else None) or self.note.submit

    @property
    def last_time(self) -> int:
        """The latest instant that its record tells of."""
        last = self.attempts[-1].end or self.attempts[-1].start if self.attempts else 0
        holds = (hold.until or hold.since for hold in self.note.holds)
        return max(self.note.submit, self.note.withdrawn or 0, last, *holds)


def is_plausible(record: Record) -> bool:
    """False if an attempt lasted so long that one of its times must be damaged. Its replay might never end."""
    return all(each.end is None or each.end - each.start <= LONGEST_RUN for each in record.attempts)


def runs_of(record: Record, presumptions: Presumptions) -> Iterator[PastRun]:
    """The runs that a record tells of, oldest first. A time of a schedule that never had a job has none."""
    notes = {each.run: each for each in record.runs}
    if record.skipped_until is not None and not notes:
        return
    attempts: dict[int, list[Attempt]] = {run: [] for run in (*notes, record.run)}
    for attempt in record.attempts:
        attempts.setdefault(attempt.run, []).append(attempt)
    for run, own in sorted(attempts.items()):
        assumed: list[Assumed] = []
        if run in notes and (asked := asked_in(record.runs, run)):
            note = notes[run] if notes[run].asked else replace(notes[run], asked=asked)
        elif own or run == record.run:
            note, assumed = presumptions.of(record, run, own)
        else:
            continue
        yield _completed(PastRun(record, note, own, *_outcome(record, note, own), assumed))


def _outcome(record: Record, note: RecordedRun, attempts: Sequence[Attempt]) -> tuple[Phase, str]:
    """The phase of a run, and the reason for it."""
    if note.run == record.run:
        return record.phase, record.reason
    if record.previous and record.previous.run == note.run:
        return record.previous.phase, record.previous.reason
    if attempts and not note.withdrawn:
        return attempts[-1].outcome or Phase.LOST, attempts[-1].reason
    return Phase.TERMINATED, Cause.STOPPED


def _completed(run: PastRun) -> PastRun:
    """The run with what follows from its attempts and its phase, and with what is still unknown then."""
    note, attempts, assumed = run.note, run.attempts, list(run.assumed)
    if note.asked is None:
        return replace(run, assumed=[Assumed.NO_SIZE])
    if not attempts and run.phase in FINAL and not note.withdrawn:
        return replace(run, note=replace(note, asked=None), assumed=[Assumed.NO_END])
    if attempts and (attempts[0].adopted or attempts[0].start < note.submit):
        note = replace(note, submit=min(note.submit, attempts[0].start), unqueued=note.unqueued or attempts[0].adopted)
    if attempts and note.withdrawn and note.withdrawn <= (attempts[-1].end or 0):
        note = replace(note, withdrawn=None)
    if any(_has_changed(each) for each in attempts):
        assumed.append(Assumed.RESIZED)
    is_held = bool(note.holds) and note.holds[-1].until is None
    if run.phase is Phase.SKIPPED or (not attempts and run.reason == Reason.DEPENDENCY):
        # It has never been in line, and what it waits for may have no record.
        note = replace(note, holds=(Hold(note.submit),))
    elif run.phase is Phase.QUEUED and run.reason in _NOT_FOR_ROOM and not is_held:
        note = replace(note, holds=(*note.holds, Hold((attempts[-1].end if attempts else None) or note.submit)))
        assumed.append(Assumed.BLOCKED)
    elif run.phase not in FINAL:
        assumed.append(Assumed.UNFINISHED)
    elif note.withdrawn:
        assumed.append(Assumed.WITHDRAWN)
    return run if note is run.note and assumed == run.assumed else replace(run, note=note, assumed=assumed)


def _has_changed(attempt: Attempt) -> bool:
    return any((stage.queue, stage.requests) != (attempt.queue, attempt.requests) for stage in attempt.earlier)
