"""A matrix is told of as a whole: once when its first trial starts, and once when its last one has ended."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from reconciler.model.notifications import Event, Message, OpenMatrix
from reconciler.model.records import Record, Records
from reconciler.reports.notifications import matrix_started, matrix_summary
from reconciler.service.notifications.events import Happening, audience_of, outcome_of, was_evicted


class Addressed(NamedTuple):
    """A message and its receivers."""

    to: tuple[str, ...]
    message: Message


class MatrixNews(NamedTuple):
    messages: list[Addressed]
    still_open: OpenMatrix | None


def matrix_news(
    matrix_id: str,
    known: OpenMatrix,
    declared: Sequence[str],
    news: Mapping[str, list[Happening]],
    before: Records,
    after: Records,
) -> MatrixNews:
    """What is to be told of one matrix in one push. `news` has the events of each trial whose record has changed.

    `declared` is empty while the matrix's file is broken, and once it is removed.
    """
    # A trial that was taken out of the matrix counts for as long as it is left to finish.
    others = (key for key in (*known.trials, *news) if not declared or key in after.live or key in news)
    trials = tuple(sorted({*declared, *others}))
    is_over = not any(key in after.live for key in trials)
    records = [record for key in trials if (record := after.find(key))] if is_over else []
    first = next((each.record for some in news.values() for each in some if each.event == "started"), None)
    messages = []
    if first and not known.has_started:
        audience = audience_of(first, after.queues, before.queues)
        if "started" in audience.events:
            messages.append(Addressed(audience.to, matrix_started(matrix_id, len(trials), first)))
    if not is_over:
        return MatrixNews(messages, OpenMatrix(trials, known.has_started or first is not None))
    if records:
        # The record that changed last has the matrix's present `notify`.
        latest = max(records, key=lambda each: (each.id in news, _ended_at(each)))
        outcomes = {each.id: outcome_of(each) for each in records}
        events: Counter[Event | None] = Counter([*outcomes.values(), *_evictions(records)])
        to = audience_of(latest, after.queues, before.queues).of_end(set(events))
        messages.append(Addressed(to, matrix_summary(matrix_id, records, outcomes, events["evicted"], latest)))
    return MatrixNews(messages, None)


def _ended_at(trial: Record) -> int:
    return max((each.end or 0 for each in trial.attempts), default=trial.first_seen)


def _evictions(trials: Sequence[Record]) -> Iterator[Event]:
    return ("evicted" for trial in trials for each in trial.attempts if each.run == trial.run and was_evicted(each))
