"""The values of one row of `sacct`. What cannot be read raises ValueError, with the column and its right form."""

import re
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from reconciler.commands.simulate.sacct.table import Cells
from reconciler.model.phases import Cause, Phase
from reconciler.model.run_times import LONGEST_RUN
from reconciler.model.times import DAY, HOUR, MINUTE, parse_instant
from reconciler.model.users import user_name

_ENDED: dict[str, tuple[Phase, str]] = {
    "COMPLETED": (Phase.SUCCEEDED, ""),
    "FAILED": (Phase.FAILED, ""),
    "OUT_OF_MEMORY": (Phase.FAILED, "OOMKilled"),
    "TIMEOUT": (Phase.FAILED, Cause.TIME_LIMIT),
    "DEADLINE": (Phase.FAILED, "DeadlineExceeded"),
    "CANCELLED": (Phase.TERMINATED, Cause.STOPPED),
    "REVOKED": (Phase.TERMINATED, Cause.STOPPED),
}
_INTERRUPTED: dict[str, tuple[Phase, str]] = {
    "PREEMPTED": (Phase.TERMINATED, "Preempted"),
    "RESIZING": (Phase.TERMINATED, "Resized"),
    **dict.fromkeys(("NODE_FAIL", "BOOT_FAIL"), (Phase.FAILED, Cause.DISRUPTED)),
    **dict.fromkeys(("REQUEUED", "REQUEUE_FED", "REQUEUE_HOLD", "SPECIAL_EXIT"), (Phase.TERMINATED, "Requeued")),
}
OUTCOMES = _ENDED | _INTERRUPTED
"""The phase and the reason for each state in which a row is over."""
_WAITING = ("PENDING", "RESV_DEL_HOLD", "EXPEDITING")
_RUNNING = ("RUNNING", "SUSPENDED", "STOPPED", "CONFIGURING", "COMPLETING", "SIGNALING", "STAGE_OUT")
_STATES = (*OUTCOMES, *_WAITING, *_RUNNING)

_JOB_ID = re.compile(r"[0-9]{1,10}(?:[_+][0-9]{1,10}|_\[[0-9,:%.-]*\]?)?")
_STEP_ID = re.compile(r"[0-9]{1,10}(?:[_+][0-9]{1,10})?\.[\w+]+")
_TIME = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9]{2}.*")
_EPOCH = re.compile(r"[0-9]{9,10}")
_WHOLE = re.compile(r"([0-9]{1,10})(?:\.0{1,2})?")
_CLOCK = re.compile(r"(?:(?:([0-9]{1,5})-)?([0-9]{1,5}):)?([0-5]?[0-9]):([0-5][0-9])")
_AMOUNT = re.compile(r"([0-9]{1,15}(?:\.[0-9]{1,2})?)([KMGTP]?)")
_NO_TIME = ("", "unknown", "none")
_NO_LIMIT = ("", "unlimited", "partition_limit")
_YEARS = range(parse_instant("1990-01-01"), parse_instant("2080-01-01"))
_MAX_NODES = 100_000


class Size(NamedTuple):
    """What a job held on all its nodes together."""

    nodes: int
    cpus: int
    memory: int = 0
    """In bytes."""
    gpus: int = 0


class Row(NamedTuple):
    """One row of a job. A job that was requeued has several."""

    id: str
    cluster: str
    state: str
    submit: int
    eligible: int
    """When no dependency, hold or begin time kept it back any more."""
    start: int | None
    seconds: int
    """For how long it ran. It is 0 if it never started."""
    time_limit: int | None
    size: Size
    gpu_type: str
    """The type of GPU that it asked for, if it asked for one."""
    user: str
    account: str
    partition: str

    @property
    def is_running(self) -> bool:
        return self.state in _RUNNING

    @property
    def is_interrupted(self) -> bool:
        """Whether a later row with the same id is the same job."""
        return self.state in _INTERRUPTED


def parse_row(cells: Cells) -> Row | None:
    """The values of a row, or None if it is a job step's. A step runs inside what its job holds."""
    job_id = cells.get("JobID") or cells.get("JobIDRaw", "")
    if _STEP_ID.fullmatch(job_id):
        return None
    if not _JOB_ID.fullmatch(job_id):
        raise ValueError(
            f"the job id {_quoted(job_id)} is not like 123, 123_4 or 123+0. Remove the line if it is no job"
        )
    submit, start, end = (_time(cells, name) for name in ("Submit", "Start", "End"))
    if submit is None:
        raise ValueError(f"job {job_id} has no Submit time. Export it again, or remove the line")
    is_open = "End" in cells and end is None
    state = _state(cells["State"]) if "State" in cells else "RUNNING" if is_open else "COMPLETED"
    never_started = state in _WAITING or ("Start" in cells and start is None)
    seconds = 0 if never_started else _run_time(cells, start, end)
    if seconds > LONGEST_RUN:
        raise ValueError(f"job {job_id} ran for more than 10 years. Correct its times, or remove the line")
    size = _size(cells)
    if seconds and not (size.cpus or size.gpus):
        raise ValueError(f"job {job_id} ran with no CPU or GPU. Add AllocTRES to the --format of sacct")
    return Row(
        id=job_id,
        cluster=cells.get("Cluster", ""),
        state=state,
        submit=submit,
        eligible=max(submit, _time(cells, "Eligible") or 0),
        start=None if never_started else start,
        seconds=seconds,
        time_limit=_time_limit(cells),
        size=size,
        gpu_type=_tres("ReqTRES", cells.get("ReqTRES", ""))[1],
        user=_user(cells.get("User", "")),
        account=cells.get("Account", ""),
        partition=cells.get("Partition", ""),
    )


_user = lru_cache(maxsize=4096)(user_name)


def _quoted(text: str) -> str:
    return f'"{text[:40]}"'


def _state(text: str) -> str:
    """The state without the `by UID` of a cancellation. One that was cut short ends in `+`."""
    word = text.upper().partition(" ")[0]
    if word in _STATES:
        return word
    matches = [state for state in _STATES if word.endswith("+") and state.startswith(word[:-1])]
    if len(matches) != 1:
        raise ValueError(
            f"the State {_quoted(text)} is unknown. Write one like COMPLETED or FAILED, or remove the line"
        )
    return matches[0]


def _time(cells: Cells, column: str) -> int | None:
    text = cells.get(column, "")
    if text.lower() in _NO_TIME:
        return None
    with suppress(ValueError):
        instant = parse_instant(text) if _TIME.fullmatch(text) else int(text) if _EPOCH.fullmatch(text) else 0
        if instant in _YEARS:
            return instant
    raise ValueError(
        f"the {column} {_quoted(text)} is not a time like 2026-01-31T14:00:00, in the years 1990 to 2079. "
        "Run sacct with SLURM_TIME_FORMAT unset"
    )


def _whole(cells: Cells, column: str) -> int:
    if match := _WHOLE.fullmatch(cells[column]):
        return int(match[1])
    raise ValueError(
        f"the {column} {_quoted(cells[column])} is not a whole number like 1024. Run sacct with --noconvert"
    )


def _clock(cells: Cells, column: str) -> int:
    """The seconds of a duration in the form `[DD-[HH:]]MM:SS`."""
    if match := _CLOCK.fullmatch(cells[column]):
        return sum(int(part or 0) * unit for part, unit in zip(match.groups(), (DAY, HOUR, MINUTE, 1), strict=True))
    raise ValueError(f"the {column} {_quoted(cells[column])} is not a duration like 1-12:00:00. Export {column}Raw")


def _run_time(cells: Cells, start: int | None, end: int | None) -> int:
    """The elapsed time comes first, since it leaves out suspensions and is right when the clocks change."""
    if "ElapsedRaw" in cells:
        return _whole(cells, "ElapsedRaw")
    if "Elapsed" in cells:
        return _clock(cells, "Elapsed")
    if start and end and end < start:
        raise ValueError("the End is before the Start. Run sacct with TZ=UTC, or add ElapsedRaw to its --format")
    return end - start if start and end else 0


def _time_limit(cells: Cells) -> int | None:
    column = "TimelimitRaw" if "TimelimitRaw" in cells else "Timelimit"
    if cells.get(column, "").lower() in _NO_LIMIT:
        return None
    seconds = _whole(cells, column) * MINUTE if column == "TimelimitRaw" else _clock(cells, column)
    return seconds if 0 < seconds <= LONGEST_RUN else None


def _size(cells: Cells) -> Size:
    """What was allocated, or else what was asked for, which is only the least that would do."""
    column = "AllocTRES" if cells.get("AllocTRES") else "ReqTRES"
    size, _ = _tres(column, cells.get(column, ""))
    counts = (_whole(cells, name) for name in ("AllocCPUS", "NCPUS", "ReqCPUS") if cells.get(name))
    cpus = size.cpus or next(filter(None, counts), 0)
    nodes = (_whole(cells, "NNodes") if cells.get("NNodes") else 0) or size.nodes or 1
    if nodes > _MAX_NODES:
        raise ValueError(f"the job has more than {_MAX_NODES:,} nodes. Correct its size, or remove the line")
    return Size(nodes, cpus, size.memory, size.gpus)


@lru_cache(maxsize=4096)
def _tres(column: str, text: str) -> tuple[Size, str]:
    """The size in a list such as `cpu=8,gres/gpu=2,gres/gpu:a100=2,mem=64G,node=1`, and its one type of GPU, if any."""
    amounts: dict[str, int] = {}
    for entry in filter(None, text.split(",")):
        name, equals, amount = (part.strip() for part in entry.partition("="))
        name = name.lower()
        if equals and name not in ("cpu", "mem", "node") and name.partition(":")[0] != "gres/gpu":
            continue
        if not (match := _AMOUNT.fullmatch(amount.upper())):
            raise ValueError(f"the {column} has {_quoted(entry)}. Write it like cpu=8,mem=64G,node=1,gres/gpu=2")
        unit = match[2] or ("M" if name == "mem" else " ")
        amounts[name] = round(float(match[1]) * 1024 ** " KMGTP".index(unit))
    # The entries with a type count the same GPUs again.
    typed = {name.partition(":")[2]: count for name, count in amounts.items() if ":" in name and count}
    gpus = amounts.get("gres/gpu", sum(typed.values()))
    size = Size(amounts.get("node", 0), amounts.get("cpu", 0), amounts.get("mem", 0), gpus)
    return size, next(iter(typed)) if len(typed) == 1 else ""
