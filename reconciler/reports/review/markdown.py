"""A review as Markdown that fits in one comment.

Sections take their space in order of importance, and each leaves a little for those after it, so that thousands of
evictions cannot hide an error. Sizes are counted in bytes, which are never fewer than a host's characters.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from reconciler.model.backtests import Backtest, Comparison
from reconciler.model.diagnostics import Diagnostic
from reconciler.model.quantities import total
from reconciler.model.views import FieldChange, FlavorChange, QueueChange, ReservationChange, Review, ScheduleChange
from reconciler.reports.escaping import markdown_text
from reconciler.reports.review import backtests
from reconciler.reports.review.costs import total_sentence
from reconciler.reports.review.effects import (
    DESTRUCTIVE,
    Effect,
    Entry,
    effect_of,
    entries_by_effect,
    field_text,
    gauges,
    headline,
    hours,
    provenance,
)
from reconciler.reports.review.flavors import changed_flavors, flavor_sentence
from reconciler.reports.review.reservations import change_word, reservation_sentences
from reconciler.reports.review.schedules import schedule_sentences
from reconciler.reports.text import count, markdown_row, markdown_table, rolled_up

# GitHub takes 65,536 characters. The rest is for the marker that the comment is found by.
_MOST_BYTES = 64_000
_KEPT_FOR_A_SECTION = 2_500
_KEPT_FOR_A_BACKTEST = 12_000
_FRAME = 500
_LONGEST_TEXT = 700
_MOST_FIELDS = 20


class _Section(NamedTuple):
    """A titled table, before it is cut to fit."""

    title: str
    columns: Sequence[str]
    rows: Iterable[Sequence[str]]
    """The escaped cells. They are made only as far as they are read."""
    size: int
    """How many rows there are."""
    folded: bool = False
    """The reader has to click to see it."""


def review_markdown(review: Review) -> str:
    head = ["## Plan", f"**{headline(review)}**"]
    effects = [(job, effect_of(job, review.now)) for job in review.jobs]
    if harmed := [job for job, effect in effects if effect in (Effect.EVICTED, Effect.STOPPED)]:
        lost = hours(total(job.lost for job in harmed))
        loss = f", and {_text(lost)} of work are lost" if lost else ""
        head.append(f"> ⚠️ **This ends {count(len(harmed), 'running job')}{loss}.**")
    if paused := [job for job, effect in effects if effect is Effect.PAUSED]:
        lost = hours(total(job.lost for job in paused))
        stake = f", with up to {_text(lost)} of work at stake" if lost else ""
        head.append(f"> ⚠️ **This pauses {count(len(paused), 'running job')}{stake}.**")
    if doomed := [job for job, effect in effects if effect is Effect.EVICTED_LATER]:
        lost = hours(total(job.lost for job in doomed))
        stake = f", with up to {_text(lost)} of work at stake" if lost else ""
        head.append(f"> ⚠️ **Reservations are to evict {count(len(doomed), 'running job')}{stake}.**")
    if cost := total_sentence(review):
        head.append(_text(cost))
    if review.backtest:
        head += _backtest_head(review.backtest)
    if basis := provenance(review):
        head.append(_text(basis))
    tail = []
    if review.backtest and review.backtest.comparison:
        tail = _backtest_details(review.backtest, review.backtest.comparison)
    return _fitted(head, list(_sections(review)), tail)


def validation_markdown(summary: str, diagnostics: Sequence[Diagnostic]) -> str:
    return _fitted(["## Validation", f"**{summary}**"], [_diagnostics("Errors and warnings", diagnostics)])


def _sections(review: Review) -> Iterator[_Section]:
    """The sections of a review, the most important first."""
    by_effect = entries_by_effect(review)
    for effect in DESTRUCTIVE:
        yield _jobs(effect, by_effect.pop(effect, []))
    yield _diagnostics("Errors and warnings", review.diagnostics)
    reserved = (_reservation_cells(change, review.now) for change in review.reservations)
    yield _Section("Reservations", ("Reservation", "Change", "Details"), reserved, len(review.reservations))
    for effect, found in by_effect.items():
        yield _jobs(effect, found)
    schedules = map(_schedule_cells, sorted(review.schedules, key=lambda change: change.change == "none"))
    yield _Section("Schedules", ("Schedule", "Change", "Details"), schedules, len(review.schedules))
    flavors = changed_flavors(review)
    yield _Section("Flavors", ("Flavor", "Change", "Details"), map(_flavor_cells, flavors), len(flavors))
    columns = ("Queue", "Change", "Use, before → after")
    yield _Section("Queues", columns, map(_queue_cells, review.queues), len(review.queues))
    objects = ([_text(step.subject), step.verb, _text(step.why)] for step in review.sync_steps)
    yield _Section("Other objects", ("Object", "Action", "Why"), objects, len(review.sync_steps))
    title = f"Already in the base, and not counted against this change: {len(review.inherited):,}"
    yield _diagnostics(title, review.inherited)._replace(folded=True)


def _jobs(effect: Effect, entries: Sequence[Entry]) -> _Section:
    rows = ([f"**{_text(entry.name)}**", _text(entry.requests), _text(entry.details)] for entry in entries)
    title = f"{effect.capitalize()} ({sum(len(entry.jobs) for entry in entries):,})"
    return _Section(title, ("Job", "Requests", "Details"), rows, len(entries))


def _diagnostics(title: str, diagnostics: Sequence[Diagnostic]) -> _Section:
    errors_first = sorted(rolled_up(diagnostics), key=lambda each: each.severity != "error")
    rows = ([_text(f"{each.file}:{each.line}"), each.severity, _text(each.message)] for each in errors_first)
    return _Section(title, ("Where", "Severity", "Message"), rows, len(errors_first))


def _reservation_cells(change: ReservationChange, now: int) -> list[str]:
    details = "<br>".join(map(_text, reservation_sentences(change, now)))
    return [f"**{_text(change.row.reservation.name)}**", change_word(change), details]


def _schedule_cells(change: ScheduleChange) -> list[str]:
    details = "<br>".join(map(_text, schedule_sentences(change)))
    return [f"**{_text(change.row.id)}**", "" if change.change == "none" else change.change, details]


def _field_lines(fields: Sequence[FieldChange]) -> list[str]:
    lines, hidden = [_text(field_text(field)) for field in fields[:_MOST_FIELDS]], len(fields) - _MOST_FIELDS
    return [*lines, f"and {hidden:,} more"] if hidden > 0 else lines


def _flavor_cells(change: FlavorChange) -> list[str]:
    changes = "<br>".join([change.action, *_field_lines(change.fields)])
    return [f"**{_text(change.row.flavor.name)}**", changes, _text(flavor_sentence(change))]


def _queue_cells(change: QueueChange) -> list[str]:
    row, fields = change.row, _field_lines(change.fields)
    changes = fields if row.action == "none" else [row.action, *fields]
    uses = ((f"`{use.bar}` " if use.bar else "") + _text(f"{use.resource} {use.figures}") for use in gauges(row))
    return [f"**{_text(row.queue.name)}**", "<br>".join(changes), "<br>".join(uses)]


def _backtest_head(backtest: Backtest) -> list[str]:
    """What a reviewer has to know of a backtest. It stands above the sections, which may be long."""
    if backtest.outcome == "unaffected" and not backtest.notes:
        # Nearly every pull request only adds or edits jobs, and nobody expects a backtest of those.
        return []
    if backtest.comparison is None:
        line = " ".join(map(_text, (backtests.verdict(backtest), *backtests.assumed(backtest))))
        return [f"> ⚠️ {line}" if backtest.outcome == "failed" else line]
    lead, caution = f"**{markdown_text(backtests.verdict(backtest))}**", backtests.caution(backtest.comparison)
    return [lead, f"> ⚠️ **{_text(caution)}**"] if caution else [lead]


def _backtest_details(backtest: Backtest, comparison: Comparison) -> list[str]:
    """The table, the chart and what they rest on. The chart is a `diff` block, since hosts colour its lines."""
    rows = backtests.rows_of(comparison)
    columns = backtests.COLUMNS if any(row.cost for row in rows) else backtests.COLUMNS[:-1]
    cells = (
        [f"**{_text(row.queue)}**", *map(_text, row.figures), "<br>".join(map(_text, row.use)), _text(row.cost)]
        for row in rows
    )
    section = _Section("Backtest", columns, (each[: len(columns)] for each in cells), len(rows))
    parts = [_table(section, _KEPT_FOR_A_BACKTEST), _text(backtests.basis(comparison))]
    if chart := backtests.chart(comparison):
        lines = (f"{'-' if each.shift > 0 else '+' if each.shift else ' '} {each.text}" for each in chart)
        parts.append("\n".join(["```diff", f"  {backtests.CHART_TITLE}", *lines, "```"]))
    parts.append(_text(backtests.closeness(comparison)))
    if assumed := backtests.assumed(backtest):
        parts += ["Assumed:", "\n".join(f"- {_text(line)}" for line in assumed)]
    return parts


def _fitted(head: Sequence[str], sections: Sequence[_Section], tail: Sequence[str] = ()) -> str:
    """The head, the sections that have rows and the tail. Each section is cut so that the whole fits in a comment."""
    parts, waiting = list(head), [section for section in sections if section.size]
    while waiting:
        section = waiting.pop(0)
        taken = sum(len(part.encode()) + 2 for part in (*parts, *tail))
        bytes_left = _MOST_BYTES - taken - _KEPT_FOR_A_SECTION * len(waiting)
        parts.append(_table(section, bytes_left - _FRAME))
    return "\n\n".join([*parts, *tail])


def _table(section: _Section, bytes_left: int) -> str:
    """A section with as many rows as fit, and a note of how many were cut."""
    rows = []
    for cells in section.rows:
        bytes_left -= len(markdown_row(cells).encode()) + 1
        if bytes_left < 0:
            break
        rows.append(cells)
    parts = [markdown_table(section.columns, rows)] if rows else []
    if cut := section.size - len(rows):
        parts.append(f"_Cut to fit: {cut:,} of {count(section.size, 'row')}. `--format json` has them all._")
    if section.folded:
        return "\n\n".join([f"<details><summary>{section.title}</summary>", *parts, "</details>"])
    return "\n\n".join([f"### {section.title}", *parts])


def _text(text: str) -> str:
    """Text escaped for Markdown. Too long a text loses its middle, as the figures come last."""
    half = _LONGEST_TEXT // 2
    return markdown_text(text if len(text) <= _LONGEST_TEXT else f"{text[:half]} … {text[-half:]}")
