"""What flavors and topology levels add to the cost of a plan: the same jobs on the same nodes, with them and without.

Times are CPU seconds.
"""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from random import Random

from benchmarks.figures import QUEUES, Figure
from benchmarks.scale import _command
from tests.support import site
from tests.support.site import GPU
from tests.support.world import node, write_state

FLAVORS = ("h100", "h200", "a100", "l4")
LEVELS = ("example.com/rack", "example.com/block", "example.com/zone")
_NODES_IN = (5, 25, 125)
"""How many nodes a domain of each level has. The names of racks and blocks repeat."""
_SHAPES = ((1, 1), (1, 2), (1, 4), (1, 8), (2, 8), (4, 8), (8, 8), (16, 8))
_WEIGHTS = (30, 15, 15, 20, 10, 5, 3, 2)
"""How common each shape is. A shape is the number of pods, and the GPUs of each."""
_LIMITS = ("1h", "4h", "12h", "24h")


def plans(jobs: int = 10_000, nodes: int = 1000) -> Iterator[Figure]:
    """A cold `plan` on empty nodes, which admits as many jobs as fit and forecasts the rest."""
    for has_min, queues in ((False, "limits"), (True, "limits and guarantees")):
        with tempfile.TemporaryDirectory() as name:
            state = write_state(Path(name, "state.json"), [_node(number, nodes) for number in range(nodes)])
            plain, fleet = (
                _command("plan", _repository(Path(name, kind), jobs, nodes, has_min, kind == "fleet"), "--state", state)
                for kind in ("plain", "fleet")
            )
        what = (
            f"`plan` of {jobs:,} jobs on {nodes:,} nodes, with four flavors and three levels, in queues with {queues}"
        )
        yield Figure(what, fleet.seconds, "s", plain.seconds, "with no flavors or levels", 2)


def _node(number: int, nodes: int) -> dict:
    rack, block, zone = (number // size for size in _NODES_IN)
    labels = dict(zip(LEVELS, (f"r{rack % 5}", f"b{block % 5}", f"z{zone}"), strict=True))
    labels |= {"gpu": FLAVORS[number * len(FLAVORS) // nodes], "kubernetes.io/hostname": f"n{number}"}
    return node(f"n{number}", 8) | {"metadata": {"name": f"n{number}", "labels": labels}}


def _repository(folder: Path, jobs: int, nodes: int, has_min: bool, is_fleet: bool) -> Path:
    """Each queue may use twice an equal part of the GPUs. With `has_min`, it is guaranteed that part."""
    folder.mkdir()
    share, dice = 8 * nodes // QUEUES, Random(0)
    documents = [_queue(number, max(2 * share, 128), share * has_min, is_fleet=is_fleet) for number in range(QUEUES)]
    documents += [_job(number, dice, is_fleet=is_fleet) for number in range(jobs)]
    if is_fleet:
        documents += [site.document("Flavor", f, nodeSelector={"gpu": f}, topologyLevels=LEVELS) for f in FLAVORS]
    for document in documents:
        (folder / f"{document['metadata']['name']}.yaml").write_text(json.dumps(document, indent=1))
    return folder


def _queue(number: int, most: int, share: int, *, is_fleet: bool) -> dict:
    if not is_fleet:
        return site.queue(f"q{number}", most, min={GPU: share} if share else {})
    first = number % len(FLAVORS)
    least = {GPU: share // len(FLAVORS)} if share else {}
    flavors = [{"name": name, "min": least} for name in FLAVORS[first:] + FLAVORS[:first]]
    return site.queue(f"q{number}", most, flavors=flavors)


def _job(number: int, dice: Random, *, is_fleet: bool) -> dict:
    """In the fleet, every job accepts all four flavors, and every gang needs one zone and prefers the finer levels."""
    ((pods, gpus),), limit = dice.choices(_SHAPES, _WEIGHTS), dice.choice(_LIMITS)
    topology = {"topology": {"required": LEVELS[-1], "preferred": LEVELS[:-1]}} if is_fleet and pods > 1 else {}
    queue = f"q{number % QUEUES}"
    return site.job(f"job-{number}", gpus, {"replicas": pods}, queue=queue, timeLimit=limit, **topology)
