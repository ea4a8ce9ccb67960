"""The stages of an attempt: what it held, and for whom, from each change of its size, labels, user or queue on.

Hours that are spent so never move to another size or owner.
"""

from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise

from reconciler.model.quantities import Resources, add_into
from reconciler.model.records import Attempt, Span, Stage, spans
from reconciler.model.stamps import Stamp

MAX_STAGES = 64
"""How many changes of an attempt's size are recorded before the shortest stages are merged."""


def stage_began(attempt: Attempt) -> int:
    """When the attempt's present stage began."""
    return attempt.earlier[-1].until if attempt.earlier else attempt.start


def with_present_stage(attempt: Attempt, stamp: Stamp, requests: Resources, now: int) -> Attempt:
    """The attempt of a running workload, with a new stage from now if its size or its owner has changed."""
    if attempt.requests == requests and _owner(attempt) == _owner(stamp):
        return attempt
    attempt = _with_stage_ended(attempt, now)
    return replace(attempt, queue=stamp.queue, requests=requests, labels=stamp.labels, user=stamp.user)


def with_shrinking(attempt: Attempt, sizes: Iterable[tuple[int, Resources]], until: int) -> Attempt:
    """The attempt with a stage from each time, up to `until`, at which pods that ended left it with a smaller size.

    The times are the cluster's own, so its hours do not depend on when a pass happened to look.
    """
    for time, size in sizes:
        is_smaller = size != attempt.requests and all(n <= attempt.requests.get(name, 0) for name, n in size.items())
        if is_smaller and stage_began(attempt) <= time <= until:
            attempt = replace(_with_stage_ended(attempt, time), requests=size)
    return attempt


def without_empty_stage(attempt: Attempt, end: int) -> Attempt:
    """The attempt that ends at this time, without a last change of size that came only with its end."""
    last = attempt.earlier[-1] if attempt.earlier else None
    if last is None or last.until < end or _owner(last) != _owner(attempt):
        return attempt
    return replace(attempt, requests=last.requests, earlier=attempt.earlier[:-1])


def _owner(holder: Attempt | Stage | Span | Stamp) -> tuple[object, ...]:
    """All that says whom hours are counted for."""
    return holder.queue, holder.labels, holder.user


def _with_stage_ended(attempt: Attempt, time: int) -> Attempt:
    """The attempt with its present stage among the earlier ones, unless that has lasted no time."""
    if time <= stage_began(attempt):
        return attempt
    stage = Stage(time, attempt.queue, attempt.requests, attempt.labels or {}, attempt.user)
    return _bounded(replace(attempt, earlier=(*attempt.earlier, stage)))


def _bounded(attempt: Attempt) -> Attempt:
    """The attempt with at most `MAX_STAGES` stages. The two shortest neighbours become one stage of their mean size."""
    if len(attempt.earlier) <= MAX_STAGES:
        return attempt
    stages, past = list(attempt.earlier), list(spans(attempt, attempt.start))[:-1]
    pairs = [
        (second.end - first.start, index)
        for index, (first, second) in enumerate(pairwise(past))
        if _owner(first) == _owner(second)
    ]
    if not pairs:
        return attempt
    seconds, index = min(pairs)
    amounts: dict[str, int] = {}
    for span in past[index : index + 2]:
        add_into(amounts, span.requests, span.end - span.start)
    mean = {resource: round(amount / seconds) for resource, amount in amounts.items()}
    stages[index : index + 2] = [replace(stages[index + 1], requests=mean)]
    return replace(attempt, earlier=tuple(stages))
