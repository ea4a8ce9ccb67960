"""The choice of domains on small random clusters, against oracles that try every choice."""

from collections import Counter
from itertools import combinations, product
from random import Random

from reconciler.model.pods import Demand, amounts
from reconciler.model.quantities import UNIT
from reconciler.model.snapshot import Node
from reconciler.model.topology import Topology
from reconciler.scheduling.placement.bin_packing import FreeResources
from reconciler.scheduling.placement.nodes import NodeIndex
from reconciler.scheduling.types import Gang, NodeAssignment
from tests.support.site import GPU

LEVELS = ("rack", "block", "zone")
SEEDS = range(300)


def gpus(number):
    return amounts({GPU: number * UNIT})


class Cluster:
    """Nodes whose racks and blocks repeat their names, and that are partly in use."""

    def __init__(self, random, unlabelled=0.0):
        self.labels = {
            f"n{index}": {
                level: f"{level[0]}{random.randrange(values)}"
                for level, values in zip(LEVELS, (3, 2, random.choice([1, 2])), strict=True)
                if random.random() >= unlabelled
            }
            for index in range(random.randint(3, 10))
        }
        nodes = [Node(name, {GPU: 8 * UNIT, "pods": 110 * UNIT}, labels) for name, labels in self.labels.items()]
        self.index = NodeIndex(nodes, {}, ())
        self.idle = {name: random.choice([0, 2, 4, 4, 8, 8]) for name in self.labels}
        used = [NodeAssignment(name, gpus(8 - idle), 1) for name, idle in self.idle.items() if idle < 8]
        self.free = FreeResources(self.index, self.index.sizes, used)

    def path(self, node, level):
        return tuple(self.labels[node].get(label) for label in LEVELS[LEVELS.index(level) :])

    def room(self, level, size, within=None):
        """How many pods of this size each domain holds."""
        room = Counter()
        for node in within or self.labels:
            if level in self.labels[node]:
                room[self.path(node, level)] += self.idle[node] // size
        return room

    def domains(self, level, assignments, role=None):
        return {self.path(each.node, level) for each in assignments if role in (None, each.role)}

    def nodes_in(self, level, paths):
        return [node for node in self.labels if self.path(node, level) in paths]

    def holds(self, gang, assignments):
        """Whether the assignments are all the gang's pods, and overfill no node."""
        used, pods = Counter(), Counter()
        for each in assignments:
            used[each.node] += each.pods * dict(each.cost)[GPU] // UNIT
            pods[each.role] += each.pods
        is_whole = pods == {demand.role: demand.count for demand in gang.demands}
        return is_whole and all(used[node] <= self.idle[node] for node in used)


def fewest(room, pods):
    """How many domains it takes, by trying every set of them."""
    sizes = range(1, len(room) + 1)
    return next((n for n in sizes if any(sum(some) >= pods for some in combinations(room.values(), n))), None)


def test_a_gang_takes_the_tightest_domain_of_the_first_level_that_holds_it_and_few_finer_ones():
    reached = Counter()
    for seed in SEEDS:
        random = Random(seed)
        cluster, size, pods = Cluster(random), random.choice([2, 4, 8]), random.randint(1, 7)
        gang = Gang((Demand("w", pods, gpus(size)),), Topology(preferred=LEVELS))
        placed = cluster.free.place(gang)
        assert bool(placed) == (cluster.room("zone", size).total() >= pods), seed
        if not placed:
            continue
        assert cluster.holds(gang, placed), seed
        level = next((each for each in LEVELS if max(cluster.room(each, size).values()) >= pods), None)
        reached[level] += 1
        if level:
            (domain,), room = cluster.domains(level, placed), cluster.room(level, size)
            assert room[domain] == min(each for each in room.values() if each >= pods), seed
        within = None
        for each in reversed(LEVELS[: LEVELS.index(level) + 1] if level else LEVELS):
            taken = cluster.domains(each, placed)
            assert len(taken) == fewest(cluster.room(each, size, within), pods), seed
            within = cluster.nodes_in(each, taken)
    assert min(reached[level] for level in (*LEVELS, None)) >= 5


def test_within_a_required_level_a_gang_takes_the_domain_in_which_it_needs_the_fewest_racks():
    spread = 0
    for seed in SEEDS:
        random = Random(seed)
        cluster, size, pods = Cluster(random), random.choice([2, 4]), random.randint(2, 8)
        gang = Gang((Demand("w", pods, gpus(size)),), Topology("block", ("rack",)), levels=LEVELS)
        blocks = (cluster.nodes_in("block", [path]) for path in cluster.room("block", size))
        best = min(filter(None, (fewest(cluster.room("rack", size, nodes), pods) for nodes in blocks)), default=0)
        placed = cluster.free.place(gang) or ()
        assert len(cluster.domains("rack", placed)) == best, seed
        assert len(cluster.domains("block", placed)) == min(best, 1), seed
        spread += best > 1
    assert spread >= 20


def test_roles_that_each_require_a_level_fit_if_any_choice_of_domains_holds_them():
    outcomes = Counter()
    for seed in SEEDS:
        random = Random(seed)
        cluster, size = Cluster(random, unlabelled=0.1), random.choice([4, 8])
        level = random.choice(LEVELS[:2])
        roles = [
            Demand(role, random.randint(1, 3), gpus(size), topology=Topology(level))
            for role in "abc"[: random.randint(2, 3)]
        ]
        gang, room = Gang(tuple(roles), levels=LEVELS), cluster.room(level, size)

        def holds(choice, roles=roles, room=room):
            needs = Counter()
            for demand, path in zip(roles, choice, strict=True):
                needs[path] += demand.count
            return needs <= room

        placed = cluster.free.place(gang)
        assert bool(placed) == any(map(holds, product(room, repeat=len(roles)))), seed
        if placed:
            assert cluster.holds(gang, placed), seed
            assert all(level in cluster.labels[each.node] for each in placed), seed
            assert all(len(cluster.domains(level, placed, demand.role)) == 1 for demand in roles), seed
            is_together = len(cluster.domains(level, placed)) == 1
            assert is_together == (max(room.values()) >= sum(demand.count for demand in roles)), seed
        outcomes[placed and is_together] += 1
    assert min(outcomes[each] for each in (None, True, False)) >= 20


def test_no_preference_changes_whether_a_gang_fits_or_breaks_a_required_level():
    fitted = 0
    for seed in SEEDS:
        random = Random(seed)
        cluster, required = Cluster(random, unlabelled=0.2), random.choice(["", "", "block", "zone"])
        roles = [
            (role, random.randint(1, 3), gpus(random.choice([1, 2, 4, 8]))) for role in "abc"[: random.randint(1, 3)]
        ]
        wishes = [None, Topology(preferred=("rack",), climbs=True), Topology(preferred=("absent",))]
        wishing = tuple(Demand(*each, topology=random.choice(wishes)) for each in roles)
        gang = Gang(wishing, Topology(required, ("rack", "block")), levels=LEVELS)
        plain = Gang(tuple(Demand(*each) for each in roles), Topology(required) if required else None, levels=LEVELS)
        closed = dict.fromkeys(random.sample(sorted(cluster.labels), 1), cluster.index.nothing)
        placed = cluster.free.place(gang, closed)
        assert bool(placed) == bool(cluster.free.place(plain, closed)), seed
        if placed:
            fitted += 1
            assert cluster.holds(gang, placed), seed
            assert cluster.free.holds(gang, placed), seed
            assert closed.keys().isdisjoint(each.node for each in placed), seed
            assert not required or len(cluster.domains(required, placed)) == 1, seed
            assert not required or all(required in cluster.labels[each.node] for each in placed), seed
    assert fitted >= 60


def test_the_room_that_is_kept_as_pods_come_and_go_gives_the_places_of_a_fresh_count():
    for seed in SEEDS[:40]:
        random = Random(seed)
        free, running = Cluster(random, unlabelled=0.1).free, []
        for _ in range(20):
            topology = Topology(random.choice(["", "block"]), ("rack",))
            gang = Gang((Demand("w", random.randint(1, 3), gpus(random.choice([1, 2, 4]))),), topology, levels=LEVELS)
            placed = free.place(gang)
            assert placed == free.copy().place(gang), seed
            if placed:
                free.take(placed)
                running.append(placed)
            if running and random.random() < 0.4:
                free.take(running.pop(random.randrange(len(running))), -1)
