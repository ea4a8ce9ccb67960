"""The words and figures of a backtest, which the terminal and the comment share."""

from collections.abc import Callable, Iterator, Sequence
from textwrap import shorten
from typing import NamedTuple

from reconciler.model.backtests import Backtest, Comparison, Figures, QueueComparison
from reconciler.model.quantities import Resources, in_hours, is_accelerator, total
from reconciler.model.times import DAY, HOUR, MINUTE, format_duration
from reconciler.reports.money import money_text
from reconciler.reports.replays import assumption_lines, fidelity_line
from reconciler.reports.review.effects import UNITS
from reconciler.reports.text import count, minute, plain

COLUMNS = ("Queue", "Jobs", "Mean wait", "Longest wait", "Evictions", "Not started", "Use", "Cost")
CHART_TITLE = "Mean wait"
_ALL_QUEUES = "all queues"
_NAMED = 3
_CHARTED, _BAR = 8, 30
_MOST_USES = 12
_FEW_JOBS = 30
_MOST_NOTES = 6
_LONGEST_NOTE = 400


class Row(NamedTuple):
    """One line of the table, as plain text."""

    queue: str
    figures: tuple[str, ...]
    """The cells of the columns from the second one up to the use."""
    use: list[str]
    """One entry for each flavor and kind of accelerator."""
    cost: str


class ChartLine(NamedTuple):
    text: str
    shift: float
    """How much longer the wait is than the base's. It is 0 in the base's own line."""


def verdict(backtest: Backtest) -> str:
    """The sentence that says who gains and who pays, or why there is no comparison."""
    comparison = backtest.comparison
    if backtest.is_running:
        return "A backtest of this change has begun. If the CI job runs to its end, the result will be added here."
    if comparison is None:
        return f"No backtest. {backtest.why}"
    gainers = [row for row in comparison.queues if row.gains]
    payers = [row for row in comparison.queues if row.pays]
    opening = f"Had this been in force for the last {_rough(backtest.until - backtest.since)},"
    if gainers or payers:
        sentence = f"{opening} {_who(gainers, -1, 'gained')}, and {_who(payers, 1, 'paid')}."
    elif moved := comparison.total.sooner + comparison.total.later:
        sentence = f"{opening} no queue would have gained or paid much, though {count(moved, 'wait')} would differ."
    else:
        sentence = f"{opening} no queue would have gained or paid."
    if _cost_moves(comparison.total.base, comparison.total.change):
        return f"{sentence} The cost of all use: {_both(comparison.total, _money)}."
    return sentence


def _cost_moves(base: Figures, change: Figures) -> bool:
    """Whether the cost is news. A few evictions more or less move it a little, whatever the change."""
    before, after = (side.cost and side.cost.amount for side in (base, change))
    if before and after and base.used != change.used:
        return abs(after - before) * 100 >= before
    return bool(base.cost or change.cost) and _money(base) != _money(change)


def _who(rows: Sequence[QueueComparison], sign: int, verb: str) -> str:
    """The first few queues, each with the figures that move in the direction of `sign`."""
    if not rows:
        return f"no queue would have {verb}"
    names = [f"{row.name} ({', '.join(_facts(row, sign))})" for row in rows[:_NAMED]]
    if len(rows) > _NAMED:
        names.append(count(len(rows) - _NAMED, "more queue"))
    listed = f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else names[0]
    return f"{listed} would have {verb}"


def _facts(row: QueueComparison, sign: int) -> Iterator[str]:
    if row.refusal_shift * sign > 0:
        jobs = count(abs(row.refusal_shift), "job")
        yield f"{jobs} could never start" if sign > 0 else f"{jobs} could start that cannot now"
    if row.wait_shift * sign > 0:
        yield f"mean wait {_both(row, lambda side: _rough(side.mean_wait))}"
        if row.may_be_chance:
            yield f"perhaps by chance: {row.later:,} of its waits grow and {row.sooner:,} shrink"
    if row.eviction_shift * sign > 0:
        yield f"evictions {_both(row, lambda side: f'{side.evictions:,}')}"


def caution(comparison: Comparison) -> str:
    """Why the figures should not be relied on, or nothing."""
    if comparison.trust == "poor":
        return (
            "Do not rely on this backtest: the base's replay is far from what really happened. The queues or the nodes "
            "may have been different then. A shorter period may match better."
        )
    if comparison.trust == "unchecked":
        return "This backtest could not be checked: the records show no real wait to compare the base's replay with."
    if comparison.total.jobs < _FEW_JOBS:
        return f"This rests on only {count(comparison.total.jobs, 'job')}, so it may say little about the next ones."
    return ""


def basis(comparison: Comparison) -> str:
    """What was replayed, and how to read the table."""
    kind = "simulated job" if comparison.recorded.simulated else "recorded job"
    first, last, everything = minute(comparison.first), minute(comparison.last), comparison.total
    when = f"at {first}" if first == last else f"between {first} and {last}"
    return (
        f"Replayed: {count(everything.jobs, kind)} that came {when} UTC. With the change, {everything.sooner:,} would "
        f"have waited less and {everything.later:,} longer. Figures that differ read base → change."
    )


def closeness(comparison: Comparison) -> str:
    """How closely the base's replay matches what happened, and in which queues it is furthest off if it is poor."""
    line = fidelity_line(comparison.fidelity).replace("The replay", "The base's replay", 1)
    if comparison.trust != "poor":
        return line
    errors = [(row, row.real_wait) for row in comparison.queues if row.real_wait is not None]
    errors.sort(key=lambda each: -abs(each[0].base.mean_wait - each[1]) * each[0].compared)
    furthest = [
        f"{row.name} really waited {_rough(real)} on average, and {_rough(row.base.mean_wait)} in the replay."
        for row, real in errors[:_NAMED]
        if abs(row.base.mean_wait - real) > MINUTE
    ]
    return " ".join([line, *(f"Queue {each}" for each in furthest)])


def assumed(backtest: Backtest) -> list[str]:
    """A sentence for each thing that the replays had to assume, or that they make of the change."""
    notes = [shorten(each, _LONGEST_NOTE, placeholder=" …") for each in backtest.notes[:_MOST_NOTES]]
    if hidden := len(backtest.notes) - len(notes):
        notes.append(f"{count(hidden, 'more note')} can be read with --format json.")
    if backtest.comparison is None:
        return notes
    if left_out := backtest.comparison.total.jobs - backtest.comparison.total.compared:
        notes.append(f"{count(left_out, 'job')} left out of the waits: refused by one side, or started by neither.")
    return [*notes, *assumption_lines(backtest.comparison.recorded)]


def rows_of(comparison: Comparison) -> list[Row]:
    """The table. Its first row is that of all queues together, if there are several."""
    rows = [_row(each) for each in comparison.queues]
    return [_row(comparison.total), *rows] if len(rows) > 1 else rows


def _row(row: QueueComparison) -> Row:
    fates = {"renamed": f" (was {row.former})", "added": " (new)", "removed": " (removed)", "changed": " (changed)"}
    uses = list(_uses(row))
    has_cost = row.base.cost is not None or row.change.cost is not None
    return Row(
        queue=(row.name or _ALL_QUEUES) + fates.get(row.fate, ""),
        figures=(
            f"{row.jobs:,}",
            _both(row, lambda side: _rough(side.mean_wait)) if row.compared else "-",
            _both(row, lambda side: _rough(side.max_wait)) if row.compared else "-",
            _both(row, lambda side: f"{side.evictions:,}"),
            _both(row, lambda side: f"{side.not_started:,}"),
        ),
        use=uses if len(uses) <= _MOST_USES else [*uses[:_MOST_USES], f"and {len(uses) - _MOST_USES:,} more"],
        cost=_both(row, _money) if has_cost else "",
    )


def _uses(row: QueueComparison) -> Iterator[str]:
    """The accelerator-hours in each flavor, or the CPU-hours of a queue that used no accelerator."""
    everything = total((*row.base.used.values(), *row.change.used.values()))
    resources = sorted(filter(is_accelerator, everything)) or ["cpu"]
    for flavor in sorted({*row.base.used, *row.change.used}):
        before, after = row.base.used.get(flavor, {}), row.change.used.get(flavor, {})
        for name in resources:
            if before.get(name) or after.get(name):
                figures = _arrow(_hours(name, before), _hours(name, after))
                yield f"{figures} {UNITS.get(name, name)}-hours" + (f" of {flavor}" if flavor else "")


def chart(comparison: Comparison) -> list[ChartLine]:
    """Two bars for each of the queues whose mean wait moves most, all on one scale. It is empty if none moves."""
    rows = [row for row in comparison.queues if row.wait_shift][:_CHARTED]
    longest = max((side.mean_wait for row in rows for side in (row.base, row.change)), default=0)
    width = max((len(plain(row.name)) for row in rows), default=0)

    def line(name: str, label: str, side: Figures) -> str:
        bar = "█" * round(_BAR * side.mean_wait / longest) or "▏"
        return f"{plain(name):{width}}  {label:6}  {bar} {_rough(side.mean_wait)}"

    lines = []
    for row in rows:
        lines.append(ChartLine(line(row.name, "base", row.base), 0))
        lines.append(ChartLine(line("", "change", row.change), row.wait_shift))
    return lines


def _both(row: QueueComparison, text_of: Callable[[Figures], str]) -> str:
    return _arrow(text_of(row.base), text_of(row.change))


def _arrow(before: str, after: str) -> str:
    return before if before == after else f"{before} → {after}"


def _rough(seconds: float) -> str:
    """A duration in its two largest units, since a replay is no more exact than that."""
    unit = HOUR if seconds >= DAY else MINUTE if seconds >= 10 * MINUTE else 1
    return format_duration(round(seconds / unit) * unit)


def _hours(resource: str, used: Resources) -> str:
    hours = in_hours(resource, used.get(resource, 0))
    return f"{hours:,.0f}" if hours >= 100 else f"{hours:.3g}"


def _money(side: Figures) -> str:
    """The cost, with a plus if some of the use has no price."""
    cost = side.cost
    if cost is None or cost.amount is None:
        return "no price" if side.used else "0.00"
    return money_text(cost.amount) + ("" if cost.is_whole else "+")
