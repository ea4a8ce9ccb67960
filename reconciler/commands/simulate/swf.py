"""Reading a log in the Standard Workload Format: comments that start with `;`, then one row of 18 numbers per job."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from reconciler.commands.simulate.trace_lines import Line, numbered_lines
from reconciler.model.errors import ReconcilerError
from reconciler.model.times import DAY

_FIELDS = 18
_MAX_PROCS = re.compile(r";\s*MaxProcs\s*:\s*(.*)", re.IGNORECASE)
_POOL = re.compile(r"([0-9]{1,12})(?:\.0{1,2})?(?:\s+[^\s0-9].*)?")
"""A whole number, which a note may follow. More digits may not, since they may be its thousands."""
_YEAR = 365 * DAY
_NUMBER = re.compile(r"-?[0-9]{1,12}(\.[0-9]{0,20})?")
_COLUMNS = {
    1: "job number",
    2: "submit time",
    4: "run time",
    5: "allocated processors",
    8: "requested processors",
    9: "requested time",
}
_USER = 12


class Row(NamedTuple):
    """One job of a trace. Times are in seconds."""

    number: int
    submit: int
    run_time: int
    processors: int
    time_limit: int
    user: str = ""
    """The number of its user, or "" if the log does not say."""


class Trace(NamedTuple):
    """A log's usable rows, and the number of processors of its machine."""

    processors: int
    rows: list[Row]
    skipped: int
    """How many rows have no run time, size or limit."""


def read_trace(path: Path, lines: Iterable[Line] | None = None) -> Trace:
    """Read a log, or the given lines of it. Raises ReconcilerError with the line of the first mistake."""
    processors, skipped = 0, 0
    rows: dict[int, Row] = {}
    for number, text in lines or numbered_lines(path):
        line = text.strip()
        try:
            if header := _MAX_PROCS.match(line):
                processors = _pool(header[1])
            elif line and not line.startswith(";"):
                row = _row(line)
                if min(row.run_time, row.processors, row.time_limit) <= 0:
                    skipped += 1
                elif row.submit < 0:
                    raise ValueError("the submit time (field 2) is negative. Give seconds from the start of the log")
                elif rows.setdefault(row.number, row) is not row:
                    raise ValueError(f"job {row.number} has a row already. Keep one row for each job")
        except ValueError as error:
            raise ReconcilerError(f"{path}:{number}: {error}.") from None
    if not processors:
        raise ReconcilerError(f'{path}:1: the size of the machine is not given. Add a line like "; MaxProcs: 128".')
    if not rows:
        raise ReconcilerError(f"{path}:1: no row has a run time (field 4), a size (8 or 5) and a time limit (9).")
    return Trace(processors, list(rows.values()), skipped)


def _pool(text: str) -> int:
    """The number of processors in a `MaxProcs` header."""
    match = _POOL.fullmatch(text)
    if not match or int(match[1]) < 1:
        raise ValueError("MaxProcs must be one whole number of processors, 1 or more, written like 1024")
    return int(match[1])


def _row(line: str) -> Row:
    fields = line.split()
    if not re.match(r"-?[0-9]", line):
        raise ValueError("this line is no row of numbers. Start a comment with ;, or remove the line")
    if len(fields) != _FIELDS:
        if len(re.split("[,;]", line)) > len(_COLUMNS):
            raise ValueError("this row has commas or semicolons between its fields. Separate them with spaces")
        raise ValueError(f"a row has {_FIELDS} fields, and this one has {len(fields)}. Write -1 for what is unknown")
    for column, name in _COLUMNS.items():
        if not _NUMBER.fullmatch(fields[column - 1]):
            raise ValueError(f"the {name} (field {column}) is not a number of up to 12 digits. Write -1 if unknown")
        if "processors" in name and not float(fields[column - 1]).is_integer():
            raise ValueError(f"the {name} (field {column}) is not a whole number. Write it like 1024")
    number, submit, run_time, allocated, requested, limit = (round(float(fields[column - 1])) for column in _COLUMNS)
    # Seconds since 1970 pass as submit times. Milliseconds do not, and would lie beyond the end of the simulation.
    if submit > 80 * _YEAR:
        raise ValueError("the submit time (field 2) is more than 80 years. Give seconds from the start of the log")
    if min(run_time, limit) > 10 * _YEAR:
        raise ValueError("the run time (field 4) is more than 10 years. Give it in seconds, or -1 if unknown")
    user = fields[_USER - 1] if _NUMBER.fullmatch(fields[_USER - 1]) and float(fields[_USER - 1]) >= 0 else ""
    return Row(number, submit, run_time, requested if requested > 0 else allocated, limit, user)
