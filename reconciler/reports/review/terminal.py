"""A review as text. A terminal gets wrapped lines and a screenful of each list, and a pipe one whole line per entry."""

import re
import textwrap
from collections.abc import Callable, Iterator, Sequence

from reconciler.model.backtests import Backtest, Comparison
from reconciler.model.diagnostics import Diagnostic
from reconciler.model.views import Review
from reconciler.reports.review import backtests
from reconciler.reports.review.costs import total_sentence
from reconciler.reports.review.effects import (
    BAR,
    DESTRUCTIVE,
    Effect,
    Entry,
    entries_by_effect,
    field_text,
    gauges,
    headline,
    provenance,
)
from reconciler.reports.review.flavors import changed_flavors, flavor_sentence
from reconciler.reports.review.reservations import change_word, reservation_sentences
from reconciler.reports.review.schedules import schedule_sentences
from reconciler.reports.text import paragraphs, plain, rolled_up, table

Paint = Callable[[str, str], str]
"""A function that gives text a style, which is named as rich spells it."""

_SCREENFUL = 50
_GUTTER = max(map(len, Effect)) + 2
_STYLES = {
    Effect.EVICTED: "bold red",
    Effect.STOPPED: "bold red",
    Effect.PAUSED: "bold red",
    Effect.EVICTED_LATER: "bold red",
    Effect.EVICTS: "red",
    Effect.NEVER: "red",
    Effect.STARTS: "green",
    Effect.ADOPTED: "green",
    Effect.UPDATED: "cyan",
    Effect.MOVES: "magenta",
    Effect.WAITS: "yellow",
}
_SHADES = {"█": "blue", "▓": "green", "▒": "red", "░": "dim"}


def review_text(review: Review, width: int | None = None, paint: Paint = lambda text, _: text) -> str:
    """The review as text. `width` is that of the terminal, or None for a pipe."""
    view = _View(width, paint)
    sync_steps = [(step.subject, step.verb, step.why) for step in review.sync_steps]
    inherited = [paint("Already in the base, and not counted against this change:", "bold")] if review.inherited else []
    object_rows = table(("OBJECT", "ACTION", "WHY"), sync_steps) if sync_steps else []
    return paragraphs(
        *(view.jobs(effect, found) for effect, found in entries_by_effect(review).items()),
        view.schedules(review),
        view.reservations(review),
        view.flavors(review),
        view.queues(review),
        (line for row in object_rows for line in view.wrap(row, "  ")),
        *(view.backtest(review.backtest) if review.backtest else ()),
        [*inherited, *view.problems(review.inherited)],
        view.problems(review.diagnostics),
        [
            *(paint(line, "bold") for line in view.wrap(headline(review))),
            *view.wrap(total_sentence(review)),
            *view.wrap(provenance(review)),
        ],
    )


class _View:
    """Makes the lines of each part of a review, for one width and one way to paint."""

    def __init__(self, width: int | None, paint: Paint) -> None:
        self._width, self._paint = width, paint

    def wrap(self, text: str, hang: str = "", indent: str = "") -> list[str]:
        """The text as escaped lines. `indent` goes before the first line, and `hang` before the others."""
        if self._width is None:
            return [indent + plain(text)] if text else []
        return textwrap.wrap(
            plain(text),
            self._width,
            initial_indent=indent,
            subsequent_indent=hang,
            break_on_hyphens=False,
            break_long_words=False,
        )

    def jobs(self, effect: Effect, entries: Sequence[Entry]) -> Iterator[str]:
        shown = entries if self._width is None or effect in DESTRUCTIVE else entries[:_SCREENFUL]
        label, gutter = self._paint(effect, _STYLES.get(effect, "dim")) + " " * (_GUTTER - len(effect)), " " * _GUTTER
        for entry in shown:
            name, requests = plain(entry.name), plain(entry.requests)
            title = label + self._paint(name, "bold")
            if self._width is None:
                yield "  ".join(filter(None, (title, requests, plain(entry.details))))
                continue
            if _GUTTER + len(name) + 2 + len(requests) <= self._width:
                yield f"{title}  {self._paint(requests, 'dim')}"
            else:
                yield title
                yield from (self._paint(line, "dim") for line in self.wrap(requests, gutter, gutter))
            yield from self.wrap(entry.details, gutter, gutter)
        if cut := len(entries) - len(shown):
            yield f"{label}and {cut:,} more. Pipe the output to see them all."

    def schedules(self, review: Review) -> Iterator[str]:
        changes = sorted(review.schedules, key=lambda change: change.change == "none")
        shown = changes if self._width is None else changes[:_SCREENFUL]
        for change in shown:
            word = "" if change.change == "none" else f"  {self._paint(change.change, 'cyan')}"
            yield f"schedule {self._paint(plain(change.row.id), 'bold')}{word}"
            yield from self.wrap(" ".join(schedule_sentences(change)), "  ", "  ")
        if cut := len(changes) - len(shown):
            yield f"and {cut:,} more. Pipe the output to see them all."

    def reservations(self, review: Review) -> Iterator[str]:
        for change in review.reservations:
            word = f"  {self._paint(change_word(change), 'cyan')}" if change_word(change) else ""
            yield f"reservation {self._paint(plain(change.row.reservation.name), 'bold')}{word}"
            yield from self.wrap(" ".join(reservation_sentences(change, review.now)), "  ", "  ")

    def flavors(self, review: Review) -> Iterator[str]:
        for change in changed_flavors(review):
            yield f"flavor {self._paint(plain(change.row.flavor.name), 'bold')}  {self._paint(change.action, 'cyan')}"
            for field in change.fields:
                yield from (self._paint(line, "cyan") for line in self.wrap(field_text(field), "    ", "  "))
            yield from self.wrap(flavor_sentence(change), "  ", "  ")

    def queues(self, review: Review) -> Iterator[str]:
        uses = [list(gauges(change.row)) for change in review.queues]
        longest = max((len(plain(use.resource)) for each in uses for use in each), default=0)
        for change, each in zip(review.queues, uses, strict=True):
            action = f"  {self._paint(change.row.action, 'cyan')}" if change.row.action != "none" else ""
            yield f"queue {self._paint(plain(change.row.queue.name), 'bold')}{action}"
            for field in change.fields:
                yield from (self._paint(line, "cyan") for line in self.wrap(field_text(field), "    ", "  "))
            for use in each:
                bar = re.sub(r"(.)\1*", lambda run: self._paint(run[0], _SHADES[run[1]]), use.bar) or " " * BAR
                yield f"  {plain(use.resource):{longest}}  {bar}  {use.figures}"

    def backtest(self, backtest: Backtest) -> Iterator[list[str]]:
        """The paragraphs of a backtest."""
        comparison = backtest.comparison
        assumed = [line for each in backtests.assumed(backtest) for line in self.wrap(each, "    ", "  ")]
        if comparison is None:
            yield [*self.wrap(backtests.verdict(backtest)), *assumed]
            return
        yield [
            *(self._paint(line, "bold") for line in self.wrap(backtests.verdict(backtest))),
            *(self._paint(line, "bold yellow") for line in self.wrap(backtests.caution(comparison))),
        ]
        yield from self._backtest_tables(comparison)
        if chart := backtests.chart(comparison):
            lines = (self._paint(text, "red" if shift > 0 else "green" if shift else "dim") for text, shift in chart)
            yield [backtests.CHART_TITLE, *lines]
        yield [*self.wrap(backtests.basis(comparison)), *self.wrap(backtests.closeness(comparison))]
        yield ["Assumed:", *assumed] if assumed else []

    def _backtest_tables(self, comparison: Comparison) -> Iterator[list[str]]:
        """The waits and the use. One table of both would be too wide for a terminal."""
        rows = backtests.rows_of(comparison)
        shown = rows if self._width is None else rows[:_SCREENFUL]
        queue, *figures, use, cost = map(str.upper, backtests.COLUMNS)
        yield table((queue, *figures), ((row.queue, *row.figures) for row in shown))
        uses = [
            (row.queue, each, row.cost) if index == 0 else ("", each, "")
            for row in shown
            for index, each in enumerate(row.use)
        ]
        if uses:
            yield table((queue, use, cost if any(row.cost for row in shown) else ""), uses)
        if cut := len(rows) - len(shown):
            yield [f"and {cut:,} more. Pipe the output to see them all."]

    def problems(self, diagnostics: Sequence[Diagnostic]) -> Iterator[str]:
        for diagnostic in rolled_up(diagnostics):
            style = "red" if diagnostic.severity == "error" else "yellow"
            yield from (self._paint(line, style) for line in self.wrap(str(diagnostic), "  "))
