"""What `usage` prints, as a table, JSON or CSV. Each figure is rounded once, from an exact sum."""

import csv
import io
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from reconciler.model.quantities import Resources, in_hours, is_bytes
from reconciler.model.times import format_instant
from reconciler.reports.money import money_number, money_text
from reconciler.reports.parts import VERSION, hours_json, time_json
from reconciler.reports.text import by_interest, count, footer, paragraphs, plain, table


class Subtotal(NamedTuple):
    """What one group of jobs has used."""

    keys: tuple[str, ...]
    """What the group has in common, for each key of `--by`. One is empty for the jobs that lack it, such as a label."""
    attempts: int
    amounts: dict[str, int]
    """Thousandths times seconds by resource, which are exact."""
    cost: Fraction | None
    """What those come to, at the prices that each attempt started with. None if nothing had a price."""
    unpriced_attempts: int
    """How many of the attempts had no price at all, or none for their accelerators."""
    unpriced: Resources
    """The part of `amounts` that had no price."""

    @property
    def key(self) -> str:
        return ",".join(self.keys)


class Usage(NamedTuple):
    """What jobs have used within a window of time, in groups."""

    since: int | None
    """None means from the first record on."""
    until: int
    by: tuple[str, ...]
    """What the jobs are grouped by, as `--by` spells it."""
    subtotals: Sequence[Subtotal]
    total: Subtotal
    """An attempt that is in several groups counts once here."""
    simulated: bool = False

    @property
    def has_cost(self) -> bool:
        """Whether anything had a price. If not, no report speaks of money."""
        return self.total.cost is not None


def usage_json(usage: Usage) -> dict[str, Any]:
    return {
        "version": VERSION,
        "since": time_json(usage.since),
        "until": format_instant(usage.until),
        "by": ",".join(usage.by),
        "simulated": usage.simulated,
        "rows": [_keys_json(subtotal, usage) | _subtotal_json(subtotal, usage) for subtotal in usage.subtotals],
        "total": _subtotal_json(usage.total, usage),
    }


def usage_text(usage: Usage) -> str:
    resources = by_interest(usage.total.amounts)

    def figures(subtotal: Subtotal) -> list[str]:
        cells = [f"{subtotal.attempts:,}", *(f"{hours:,.2f}" for hours in _hours(subtotal.amounts, resources))]
        cost = "no price" if subtotal.cost is None else money_text(subtotal.cost)
        return [*cells, cost, f"{subtotal.unpriced_attempts:,}"] if usage.has_cost else cells

    header = [*map(str.upper, usage.by), "ATTEMPTS", *map(_column, resources)]
    header += ["COST", "UNPRICED ATTEMPTS"] if usage.has_cost else []
    rows = [[*(key or "(none)" for key in each.keys), *figures(each)] for each in usage.subtotals]
    rows.append(["(total)", *("" for _ in usage.by[1:]), *figures(usage.total)])
    lines = table([plain(cell) for cell in header], rows)
    since = "the first record" if usage.since is None else format_instant(usage.since)
    last = footer(f"From {since} until {format_instant(usage.until)}.", _left_out(usage), simulated=usage.simulated)
    return paragraphs(lines if usage.subtotals else ["Nothing ran."], [last])


def usage_csv(usage: Usage) -> str:
    resources, out = by_interest(usage.total.amounts), io.StringIO()
    # Quoted, because a spreadsheet may split at semicolons, and would find a formula after one.
    writer = csv.writer(out, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    of_money = ("cost", "unpriced attempts") if usage.has_cost else ()
    writer.writerow(map(_inert, (*usage.by, "attempts", *map(_column, resources), *of_money)))
    for each in usage.subtotals:
        money = (money_number(each.cost), each.unpriced_attempts) if usage.has_cost else ()
        writer.writerow((*map(_inert, each.keys), each.attempts, *_hours(each.amounts, resources), *money))
    return out.getvalue().removesuffix("\n")


def _inert(text: str) -> str:
    """The text as a cell that a spreadsheet will not run.

    It runs one that starts like a formula, unless an apostrophe comes first.
    """
    text = plain(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _left_out(usage: Usage) -> str:
    """The sentence on the attempts that the cost does not cover, or nothing."""
    if not (usage.has_cost and usage.total.unpriced_attempts):
        return ""
    return f"The cost leaves out what had no price at the start of {count(usage.total.unpriced_attempts, 'attempt')}."


def _keys_json(subtotal: Subtotal, usage: Usage) -> dict[str, Any]:
    if len(usage.by) == 1:
        return {"key": subtotal.key or None}
    values = {key: value or None for key, value in zip(usage.by, subtotal.keys, strict=True)}
    return {"key": subtotal.key, "keys": values}


def _subtotal_json(subtotal: Subtotal, usage: Usage) -> dict[str, Any]:
    result = {"attempts": subtotal.attempts, "resourceHours": hours_json(subtotal.amounts)}
    if not usage.has_cost:
        return result
    return result | {
        "cost": money_number(subtotal.cost),
        "unpricedAttempts": subtotal.unpriced_attempts,
        "unpricedHours": hours_json(subtotal.unpriced),
    }


def _hours(amounts: Resources, resources: list[str]) -> list[float]:
    return [in_hours(resource, amounts.get(resource, 0)) for resource in resources]


def _column(resource: str) -> str:
    return f"{resource} GiB-hours" if is_bytes(resource) else f"{resource} hours"
