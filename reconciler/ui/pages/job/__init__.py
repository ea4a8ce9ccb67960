"""One job, trial or schedule: where it stands and why, in the words of `explain`, and what can be done about it."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import islice

from reconciler.commands.explain import Explainer
from reconciler.model.absence import why_no_start
from reconciler.model.diagnostics import Diagnostic
from reconciler.model.plan import row_of
from reconciler.model.records import Record
from reconciler.reports.schedules import schedule_cells
from reconciler.reports.status import explanations
from reconciler.reports.status.explanations import Explained
from reconciler.reports.status.kept_logs import kept_logs_text
from reconciler.reports.status.records import since_of
from reconciler.reports.status.remedies import consequences, instruction, kubectl_command
from reconciler.reports.status.trials import result_text
from reconciler.ui import addresses as to
from reconciler.ui.pages.job.actions import commands_for, schedule_commands, why_no_edit
from reconciler.ui.pages.job.attempts import attempt_row, use_of
from reconciler.ui.pages.job.origin import origin_of
from reconciler.ui.pages.job.relations import Relations
from reconciler.ui.pages.job.remedies import remedies_of
from reconciler.ui.paging import Paged, page_numbers
from reconciler.ui.reading import Options, Reading
from reconciler.ui.rendering import html

_ADDRESS = re.compile(r"job/(?P<path>[^/]+/[^/]+?)(/(?P<page>[1-9]\d{0,8}))?\.html")
_ATTEMPTS_ON_A_PAGE = 25
_MOST_LISTED = 50
"""How many dependencies and how many diagnostics a page lists."""


def addresses(reading: Reading, options: Options) -> Iterator[str]:
    ties = reading.cached(Relations)
    for key in ties.ids():
        record = ties.record(key)
        pages = page_numbers(len(record.attempts) if record else 0, _ATTEMPTS_ON_A_PAGE)
        if _is_schedule(reading, key):
            pages = page_numbers(len(ties.jobs_of(key)))
        yield from (_address(key, number) for number in pages)


def render(reading: Reading, address: str, options: Options) -> bytes | None:
    parts = _ADDRESS.fullmatch(address)
    if not parts:
        return None
    key, number = parts["path"], int(parts["page"] or 1)
    if "_" in key:
        key = reading.cached(_ids_by_address).get(f"job/{key}.html", "")
    if not reading.cached(Relations).has_page(key):
        return None
    damaged = [each.path for each in reading.damaged if each.job == key]
    if _is_schedule(reading, key):
        template, values = "schedule.html", _of_schedule(reading, key, number)
    elif job := _explained(reading, key, is_damaged=bool(damaged)):
        template, values = "job.html", _of_job(reading, job, number, options)
    else:
        template, values = "damaged_job.html", {} if number == 1 else None
    return None if values is None else html(template, reading, address, options, id=key, damaged=damaged, **values)


def _address(key: str, number: int) -> str:
    """The address of a page of a job's attempts, or of a schedule's jobs."""
    return to.job(key) if number == 1 else f"{to.job(key).removesuffix('.html')}/{number}.html"


def _ids_by_address(reading: Reading) -> dict[str, str]:
    """The index for the ids that are not plain, and so cannot be read from their addresses."""
    return {to.job(key): key for key in reading.cached(Relations).ids()}


def _is_schedule(reading: Reading, key: str) -> bool:
    """Whether a page is a schedule's. A job that has since been given the same id, and is live, goes first."""
    return key in reading.cached(Relations).schedules and key not in reading.records.live


def _explainer(reading: Reading) -> Explainer | None:
    if reading.decision is None:
        return None
    return Explainer(reading.decision, reading.foreseen, reading.plan, simulated=reading.simulated)


def _explained(reading: Reading, key: str, *, is_damaged: bool) -> Explained | None:
    """What `explain` says of a job, or with no decision what its record says. None if it has only a damaged record."""
    record, explainer = reading.cached(Relations).record(key), reading.cached(_explainer)
    if is_damaged and record is None:
        return None
    if explainer:
        return explainer.job(key)
    return Explained(row_of(record), record, None, (), (), 0, None, None) if record else None


def _node_names(reading: Reading) -> set[str]:
    return {node.name for node in reading.decision.context.snapshot.nodes} if reading.decision else set()


def _diagnostics(reading: Reading) -> dict[str, list[Diagnostic]]:
    """The index of the first errors and warnings of each file."""
    by_file: dict[str, list[Diagnostic]] = {}
    for each in reading.plan.diagnostics if reading.decision else reading.records.summary.diagnostics:
        by_file.setdefault(each.file, []).append(each)
    return {file: some[:_MOST_LISTED] for file, some in by_file.items()}


def _of_job(reading: Reading, job: Explained, number: int, options: Options) -> dict[str, object] | None:
    key, record, ties, explainer = job.row.id, job.record, reading.cached(Relations), reading.cached(_explainer)
    paged = Paged(record.attempts[::-1] if record else (), number, partial(_address, key), _ATTEMPTS_ON_A_PAGE)
    if number > paged.last:
        return None
    specs = reading.decision.context.specs if reading.decision else None
    known = record or (specs.jobs.get(key) if specs else None)
    file = explainer.file_of(job) if explainer else record.file if record else ""
    matrix = known.parent if known else ""
    return {
        "job": job,
        "facts": explanations.facts_of(job, why_no_start(reading.forecast.absence)),
        "since": since_of(record) if record else None,
        "matrix": matrix,
        "schedule": known.time_of if known else "",
        "labels": known.labels if known else {},
        "matrix_values": reading.values(options).get(key, {}) if matrix else {},
        "result": result_text(record),
        "use": use_of(record, reading.now) if record else None,
        "origin": origin_of(reading, file, record),
        "diagnostics": reading.cached(_diagnostics).get(file, ()),
        "quota": [cells for link in job.chain for cells in explanations.quota_cells(link, job.row)],
        "after": ties.after(key)[:_MOST_LISTED],
        "before": list(islice(ties.before(key, matrix), _MOST_LISTED)),
        "paged": paged,
        "attempts": [attempt_row(record, each, reading.now) for each in paged.items] if record else [],
        "kept_logs": kept_logs_text(record, job.logs) if record and job.logs else [],
        "log_link": _log_link(record),
        "commands": commands_for(job, specs, simulated=reading.simulated),
        "why_no_edit": why_no_edit(job, specs),
        "sought": remedies_of(reading, key, options),
        "nodes": reading.cached(_node_names),
        "address_of": ties.address,
        "end_of": explanations.end_of,
        "instruction": instruction,
        "kubectl_command": kubectl_command,
        "consequences": consequences,
    }


def _log_link(record: Record | None) -> str:
    """The link from the cluster's `logUrl`, if that is a web address with no credentials."""
    return record.log_url if record and re.match(r"https?://[^/@]+(/|$)", record.log_url) else ""


def _of_schedule(reading: Reading, key: str, number: int) -> dict[str, object] | None:
    paged = Paged(reading.cached(Relations).jobs_of(key), number, partial(_address, key))
    if number > paged.last:
        return None
    why_not = why_no_start(reading.forecast.absence)
    row = next((each for each in reading.plan.schedules if each.id == key), None)
    record = row.record if row else reading.records.summary.schedules.get(key)
    facts = ["This schedule is no longer in force."]
    if row:
        facts = explanations.schedule_facts(row, why_not)
    elif record:
        _, cron, queue, _, coming = schedule_cells(key, record, reading.now, why_not)
        facts = [f"{key} runs in queue {queue} on the schedule {cron}.", f"Next time: {coming}."]
    file = record.file if record else ""
    return {
        "paged": paged,
        "facts": facts,
        "record": record,
        "requests": row.requests if row else {},
        "origin": origin_of(reading, file, None),
        "diagnostics": reading.cached(_diagnostics).get(file, ()),
        "commands": list(schedule_commands(key, row.record, is_suspended=row.schedule.suspended)) if row else [],
    }
