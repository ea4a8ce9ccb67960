"""A repository of the size that the pages are held to: 40 queues, 1,000 nodes and 50,000 records.

The finished records are written directly, and span four months. The real reconciler starts the running jobs, so that
the stored snapshot goes with them. `python -m benchmarks.large_site DIR` leaves one to look at.
"""

import json
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from random import Random

from reconciler.model.money import PriceList
from reconciler.model.phases import Phase
from reconciler.model.quantities import UNIT, in_hours
from reconciler.model.records import Attempt, PodRecord, Record
from reconciler.model.times import DAY, HOUR, MINUTE, format_instant
from tests.support import site
from tests.support.flavors import flavor, quota, typed_node
from tests.support.site import GPU
from tests.support.stories import Story

PRICES = {"h100": 2.5, "h200": 3.4, "a100": 1.2, "l4": 0.4}
RACK = "example.com/rack"
_FLAVORS = list(PRICES)
_SHAPES, _WEIGHTS = ((1, 1), (1, 2), (1, 4), (1, 8), (2, 8), (4, 8), (8, 8)), (22, 14, 16, 28, 11, 6, 3)
"""The number of pods and the GPUs of each, and how common each such shape is."""
_WORDS = ("pretrain", "finetune", "evaluate", "distill", "ablation", "embed")
_WAVES, _TRIALS = 4, 200


def make_large_site(path: Path, queues: int = 40, nodes: int = 1000, records: int = 50_000) -> None:
    """Make the repository in a new folder, as of now. Of the records, about 1.4 for each node are live."""
    now, dice = int(time.time()), Random(0)
    story = Story(path, [_node(number, nodes) for number in range(nodes)], now - _WAVES * HOUR)
    try:
        story.commit(_platform(queues, nodes, now))
        for wave in range(_WAVES):
            numbers = range(wave * nodes * 35 // 100, (wave + 1) * nodes * 35 // 100)
            story.commit(dict(_job(number, queues, dice) for number in numbers)).advance(HOUR)
        story.commit({"teams/team-00/grid.yaml": _grid()})
        prices = {each.flavor: each.prices for job in story.store.jobs.values() for each in job.attempts}
        count = records - len(story.store.jobs)
        story.publish(_history(count, queues, nodes, now, prices))
    finally:
        story.close()


def _node(number: int, nodes: int) -> dict:
    return typed_node(f"node-{number:04}", _FLAVORS[number * len(_FLAVORS) // nodes], **{RACK: f"r{number // 10:03}"})


def _team(number: int, queues: int) -> tuple[str, str]:
    """The name of a queue, and its flavor."""
    return f"team-{number % queues:02}", _FLAVORS[number % queues % len(_FLAVORS)]


def _platform(queues: int, nodes: int, now: int) -> dict[str, dict]:
    share = 8 * nodes // queues
    documents = [flavor(name, topologyLevels=[RACK], prices={GPU: price}) for name, price in PRICES.items()]
    for number in range(queues):
        name, own = _team(number, queues)
        budget = {"period": "month", "hours": {GPU: 1000 * share}}
        flavors = [quota(own, min=share * 3 // 4)]
        documents.append(site.queue(name, 2 * share, namespace=name, flavors=flavors, budget=budget))
    window = {"from": format_instant(now + 6 * HOUR), "until": format_instant(now + 9 * HOUR)}
    documents.append(site.document("Reservation", "firmware", nodeSelector={RACK: "r001"}, **window))
    return {f"platform/{each['metadata']['name']}.yaml": each for each in documents}


def _job(number: int, queues: int, dice: Random) -> tuple[str, str]:
    """A job that outlasts the story. The first queues get the most, and the last two get none."""
    queue, _ = _team(int(max(1, queues - 2) * dice.random() ** 1.3), queues)
    ((pods, gpus),), name = dice.choices(_SHAPES, _WEIGHTS), f"{dice.choice(_WORDS)}-{number}"
    spec = {
        "queue": queue,
        "timeLimit": dice.choice(("8h", "12h", "24h", "48h")),
        "user": f"user-{dice.randrange(120)}",
    }
    return f"teams/{queue}/{name}.yaml", json.dumps(
        site.job(name, gpus, {"replicas": pods}, site.scripted("9d"), **spec)
    )


def _grid() -> dict:
    matrix = {"lr": [0.001, 0.003, 0.01, 0.03], "seed": list(range(10))}
    return site.job("grid", 1, None, site.scripted("9d"), queue="team-00", timeLimit="2h", matrix=matrix)


def _history(count: int, queues: int, nodes: int, now: int, prices: dict[str, PriceList | None]) -> Iterator[Record]:
    """Finished records. Among each 5,000 are the trials of one matrix, with results."""
    for number in range(count):
        dice, is_trial = Random(number), number % 5000 < _TRIALS
        queue, own = _team(number // 5000 if is_trial else dice.randrange(queues), queues)
        ((pods, gpus),), seconds = dice.choices(_SHAPES, _WEIGHTS), int(dice.lognormvariate(8.8, 1)) + MINUTE
        end = now - (count - number) * 120 * DAY // count
        start, user, requests = end - seconds, f"user-{dice.randrange(120)}", {GPU: pods * gpus * UNIT}
        parent = f"sweep-{number // 5000}" if is_trial else ""
        name = f"{parent}-{dice.randbytes(4).hex()}" if parent else f"{dice.choice(_WORDS)}-old-{number}"
        phase = dice.choices((Phase.SUCCEEDED, Phase.FAILED, Phase.TERMINATED), (90, 7, 3))[0]
        reason = {Phase.FAILED: "BackoffLimitExceeded", Phase.TERMINATED: "Stopped"}.get(phase, "")
        places = (f"node-{dice.randrange(nodes):04}" for _ in range(pods))
        attempt = Attempt(1, 1, queue, start, dice.randbytes(16).hex(), end=end, outcome=phase, reason=reason)
        attempt = replace(
            attempt,
            time_limit=2 * HOUR * (1 + seconds // HOUR),
            flavor=own,
            prices=prices.get(own),
            user=user,
            requests=requests,
            resource_hours={GPU: in_hours(GPU, requests[GPU] * seconds)},
            result={"accuracy": round(dice.uniform(0.6, 0.95), 4), "loss": round(dice.random(), 4)} if parent else {},
            pods=tuple(PodRecord(f"{name}-{n}", "Succeeded", "worker", node) for n, node in enumerate(places)),
        )
        yield Record(
            f"{queue}/{name}",
            phase,
            1,
            queue,
            start - int(dice.expovariate(1 / (20 * MINUTE))),
            reason,
            file=f"teams/{queue}/{parent or name}.yaml",
            commit=dice.randbytes(20).hex(),
            author=user,
            user=user,
            digest=dice.randbytes(16).hex(),
            parent=f"{queue}/{parent}" if parent else "",
            attempts=(attempt,),
        )


if __name__ == "__main__":
    make_large_site(Path(sys.argv[1]))
