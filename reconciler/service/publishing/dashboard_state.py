"""Recent outcomes and use over time, carried forward by each commit so that no finished record is read for them."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from reconciler.model.phases import FINAL
from reconciler.model.quantities import is_accelerator
from reconciler.model.records import Attempt, Changes, Record, Records
from reconciler.model.times import DAY
from reconciler.model.views.dashboard import Ending, Sample

MAX_ENDINGS, MAX_ENDINGS_PER_QUEUE = 200, 20
MAX_SAMPLES, MAX_QUEUES_PER_SAMPLE, SPAN = 120, 24, 7 * DAY


def with_endings(endings: Iterable[Ending], before: Records, changes: Changes, now: int) -> tuple[Ending, ...]:
    new = [_ending(job, now) for job in changes.jobs.values() if job and job.phase in FINAL and _is_news(job, before)]
    folded: dict[object, Ending] = {}
    for each in (*sorted(new, key=lambda ending: (-ending.at, ending.id)), *endings):
        key = (each.parent, each.queue, each.phase) if each.parent else each
        folded[key] = replace(folded[key], count=folded[key].count + each.count) if key in folded else each
    kept, seen = [], Counter[str]()
    for each in folded.values():
        seen[each.queue] += 1
        if seen[each.queue] <= MAX_ENDINGS_PER_QUEUE:
            kept.append(each)
    return tuple(kept[:MAX_ENDINGS])


def with_sample(samples: Sequence[Sample], running: Iterable[Attempt], now: int) -> tuple[Sample, ...]:
    accelerators, cpu = Counter[str](), Counter[str]()
    for attempt in running:
        accelerators[attempt.queue] += sum(n for name, n in attempt.requests.items() if is_accelerator(name))
        cpu[attempt.queue] += attempt.requests.get("cpu", 0)
    new, kept = Sample(now, _largest(accelerators), _largest(cpu)), [each for each in samples if each.at < now]
    if not kept or replace(kept[-1], at=now) != new:
        kept.append(new)
    while len(kept) > 1 and kept[1].at <= now - SPAN:
        del kept[0]
    kept[0] = replace(kept[0], at=max(kept[0].at, now - SPAN))
    while len(kept) > MAX_SAMPLES:
        index = min(range(len(kept) - 2), key=lambda i: kept[i + 2].at - kept[i].at)
        kept[index : index + 2] = [_mean(kept[index], kept[index + 1], kept[index + 2].at)]
    return tuple(kept)


def _is_news(job: Record, before: Records) -> bool:
    old = before.find(job.id)
    # A lower run is an earlier outcome that comes back, because the run after it was dropped.
    return old is None or (old.run <= job.run and (old.phase, old.run) != (job.phase, job.run))


def _ending(job: Record, now: int) -> Ending:
    end = job.attempts[-1].end if job.attempts and job.attempts[-1].run == job.run else None
    return Ending(job.id, job.queue, job.phase, end or now, job.reason, job.log_url, job.parent)


def _mean(first: Sample, second: Sample, end: int) -> Sample:
    share = (second.at - first.at) / (end - first.at)

    def mix(a: Mapping[str, int], b: Mapping[str, int]) -> dict[str, int]:
        return _largest({name: round(a.get(name, 0) * share + b.get(name, 0) * (1 - share)) for name in {*a, *b}})

    return Sample(first.at, mix(first.accelerators, second.accelerators), mix(first.cpu, second.cpu))


def _largest(amounts: Mapping[str, int]) -> dict[str, int]:
    """The smaller queues are summed under the empty name."""
    names = sorted((name for name in amounts if name and amounts[name]), key=lambda name: (-amounts[name], name))
    kept = {name: amounts[name] for name in sorted(names[:MAX_QUEUES_PER_SAMPLE])}
    rest = sum(amounts.values()) - sum(kept.values())
    return kept | ({"": rest} if rest else {})
