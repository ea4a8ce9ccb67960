"""What `usage` prints, as a table, JSON or CSV. Each figure is rounded once, from an exact sum."""

import csv
import io
from collections.abc import Sequence
from typing import Any, NamedTuple

from reconciler.model.quantities import in_hours, is_bytes, total
from reconciler.model.times import format_instant
from reconciler.reports.parts import VERSION, time_json
from reconciler.reports.text import by_interest, footer, paragraphs, plain, table


class Subtotal(NamedTuple):
    """What one group of jobs has used."""

    key: str
    """What the group has in common, such as its queue. It is empty for the jobs that lack the label or the author."""
    attempts: int
    amounts: dict[str, int]
    """Thousandths times seconds by resource, which are exact."""


class Usage(NamedTuple):
    """What jobs have used within a window of time, in groups."""

    since: int | None
    """None means from the first record on."""
    until: int
    by: str
    """What the jobs are grouped by, as `--by` spells it."""
    subtotals: Sequence[Subtotal]
    simulated: bool = False


def usage_json(usage: Usage) -> dict[str, Any]:
    return {
        "version": VERSION,
        "since": time_json(usage.since),
        "until": format_instant(usage.until),
        "by": usage.by,
        "simulated": usage.simulated,
        "rows": [{"key": subtotal.key or None, **_subtotal_json(subtotal)} for subtotal in usage.subtotals],
        "total": _subtotal_json(_total(usage)),
    }


def usage_text(usage: Usage) -> str:
    whole = _total(usage)
    resources = by_interest(whole.amounts)
    rows = (
        (
            subtotal.key or "(none)",
            f"{subtotal.attempts:,}",
            *(f"{hours:,.2f}" for hours in _hours(subtotal, resources)),
        )
        for subtotal in (*usage.subtotals, whole)
    )
    lines = table([plain(cell) for cell in (usage.by.upper(), "ATTEMPTS", *map(_column, resources))], rows)
    since = "the first record" if usage.since is None else format_instant(usage.since)
    last = footer(f"From {since} until {format_instant(usage.until)}.", simulated=usage.simulated)
    return paragraphs(lines if usage.subtotals else ["Nothing ran."], [last])


def usage_csv(usage: Usage) -> str:
    resources, out = by_interest(_total(usage).amounts), io.StringIO()
    # Quoted, because a spreadsheet may split at semicolons, and would find a formula after one.
    writer = csv.writer(out, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(_inert, (usage.by, "attempts", *map(_column, resources))))
    writer.writerows(
        (_inert(subtotal.key), subtotal.attempts, *_hours(subtotal, resources)) for subtotal in usage.subtotals
    )
    return out.getvalue().removesuffix("\n")


def _inert(text: str) -> str:
    """The text as a cell that a spreadsheet will not run.

    It runs one that starts like a formula, unless an apostrophe comes first.
    """
    text = plain(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _total(usage: Usage) -> Subtotal:
    return Subtotal(
        "(total)", sum(each.attempts for each in usage.subtotals), total(each.amounts for each in usage.subtotals)
    )


def _subtotal_json(subtotal: Subtotal) -> dict[str, Any]:
    resources = sorted(subtotal.amounts)
    return {
        "attempts": subtotal.attempts,
        "resourceHours": dict(zip(resources, _hours(subtotal, resources), strict=True)),
    }


def _hours(subtotal: Subtotal, resources: list[str]) -> list[float]:
    return [in_hours(resource, subtotal.amounts.get(resource, 0)) for resource in resources]


def _column(resource: str) -> str:
    return f"{resource} GiB-hours" if is_bytes(resource) else f"{resource} hours"
