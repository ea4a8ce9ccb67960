"""The jobs of an export. Rows with one id are the attempts of a job, the same row again, or jobs that reused the id."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from reconciler.commands.simulate.sacct import table
from reconciler.commands.simulate.sacct.fields import OUTCOMES, Row, parse_row
from reconciler.commands.simulate.trace_lines import Line
from reconciler.model.diagnostics import Diagnostic, first_few, warning
from reconciler.model.errors import ReconcilerError
from reconciler.model.phases import Cause, Phase
from reconciler.model.replays import RealAttempt

_NAMED = 3


class SlurmJob(NamedTuple):
    """A job that ran and has ended."""

    line: int
    """The line of its first row."""
    name: str
    """Its Slurm id. `#2` and so on tell apart jobs that had the same one."""
    submit: int
    eligible: int
    rows: Sequence[Row]
    """Its rows that have a run time, oldest first."""

    @property
    def attempts(self) -> tuple[RealAttempt, ...]:
        """Its attempts for the engine. A preemption was Slurm's own decision, so a replay makes it anew."""
        *earlier, last = self.rows
        attempts, before_resize = [], 0
        for row in earlier:
            before_resize += row.seconds
            if row.state != "RESIZING":
                cause = Cause.EVICTED if row.state == "PREEMPTED" else Cause.DISRUPTED
                attempts.append(RealAttempt(before_resize, Phase.TERMINATED, cause))
                before_resize = 0
        return (*attempts, RealAttempt(before_resize + last.seconds, *OUTCOMES[last.state]))


class Export(NamedTuple):
    """What a file holds."""

    path: Path
    jobs: Sequence[SlurmJob]
    """In the order of their submission."""
    skipped: int
    """How many jobs never started, ran for no time, or still ran."""
    diagnostics: Sequence[Diagnostic]


class _Numbered(NamedTuple):
    line: int
    row: Row


def read_export(path: Path, lines: Iterable[Line]) -> Export:
    """Read the output of `sacct`. Raises ReconcilerError with the line of the first mistake."""
    jobs, skipped, running = [], 0, []
    uses: dict[str, int] = {}
    for rows in _rows_by_id(path, lines):
        for own in _by_job(rows):
            (line, first), ran = own[0], [row for _, row in own if row.seconds and row.state in OUTCOMES]
            if own[-1].row.is_running:
                running.append(own[-1])
            if own[-1].row.is_running or not ran:
                skipped += 1
                continue
            use = uses[first.id] = uses.get(first.id, 0) + 1
            jobs.append(
                SlurmJob(line, first.id if use == 1 else f"{first.id}#{use}", first.submit, first.eligible, ran)
            )
    if not jobs:
        raise ReconcilerError(f"{path}:1: no job has run and ended. Give sacct --allusers and an earlier --starttime.")
    jobs.sort(key=lambda job: (job.submit, _numbers(job.rows[0].id), job.name))
    return Export(path, jobs, skipped, [_still_running(path, running)] if running else [])


def _rows_by_id(path: Path, lines: Iterable[Line]) -> Iterator[list[_Numbered]]:
    """The rows of each id, oldest first. Exports of adjoining periods share rows, and the newest of those counts."""
    found: dict[tuple[str, str], dict[int, _Numbered]] = {}
    for line, cells in table.rows(path, lines):
        try:
            if row := parse_row(cells):
                by_submit, new = found.setdefault((row.cluster, row.id), {}), _Numbered(line, row)
                by_submit[row.submit] = _newer(by_submit.get(row.submit, new), new)
        except ValueError as error:
            raise ReconcilerError(f"{path}:{line}: {error}.") from None
    return ([by_submit[submit] for submit in sorted(by_submit)] for by_submit in found.values())


def _newer(known: _Numbered, new: _Numbered) -> _Numbered:
    """The one of two rows of the same attempt that was exported later."""
    if known.row == new.row:
        return known
    if known.row.state in OUTCOMES and new.row.state in OUTCOMES:
        raise ValueError(
            f"job {new.row.id} has another row with the same Submit, in line {known.line}. "
            "Keep one of the two, and run sacct without --truncate"
        )
    return max(known, new, key=lambda each: (each.row.state in OUTCOMES, each.row.is_running))


def _by_job(rows: Sequence[_Numbered]) -> Iterator[list[_Numbered]]:
    """The rows of one id, cut wherever a job has ended for good."""
    own: list[_Numbered] = []
    for each in rows:
        own.append(each)
        if each is rows[-1] or (each.row.state in OUTCOMES and not each.row.is_interrupted):
            yield own
            own = []


def _numbers(job_id: str) -> list[int]:
    """The key that sorts ids as Slurm gave them out, whatever the order of the rows."""
    return [int(part) for part in job_id.replace("+", "_").split("_") if part.isdecimal()]


def _still_running(path: Path, running: Sequence[_Numbered]) -> Diagnostic:
    ids = first_few([row.id for _, row in running], _NAMED)
    message = f"jobs that still ran are left out, since their run times are not known: {ids}"
    return warning(str(path), running[0].line, message)
