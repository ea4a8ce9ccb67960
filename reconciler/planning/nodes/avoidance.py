"""Which nodes a run's next attempt should stay off, and how much it should give up for that.

One failure says little, so the attempt takes other nodes only if they are free. But a node that fails jobs is always
the one that is free. So after two failures, of the run or on the node, the attempt waits for other nodes.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from reconciler.model.node_health import NodeRecord
from reconciler.model.phases import NodeFault
from reconciler.model.records import Attempt, Record, failed_on
from reconciler.model.times import HOUR

PATIENCE = 2 * HOUR
"""For how long after its last attempt a job waits for other nodes, while those that it avoids could take it."""
_TELLING = 2
"""How many failures are more than chance."""
_RECENT = 4


def likeliest_culprit(attempts: Sequence[Attempt]) -> frozenset[str]:
    """The nodes that the run's last few failures speak against most, for an attempt that cannot avoid them all.

    A crash weighs least, since it may be the program's own. In a tie, the latest failure decides.
    """
    weights = Counter[tuple[str, ...]]()
    for blame in [attempt.blame for attempt in reversed(attempts) if attempt.blame][:_RECENT]:
        weights[blame.nodes] += 1 if blame.fault is NodeFault.CRASH else _TELLING
    return frozenset(max(weights, key=weights.__getitem__, default=()))


def suspicions(records: Iterable[Record], nodes: Mapping[str, NodeRecord], now: int) -> Counter[str]:
    """How many recent failures speak against each node, proven or not.

    `records` are those of the jobs that go on. A run that has failed on several nodes more likely has a fault of its
    own, and counts against none.
    """
    counts = Counter({name: len(each.failures) + _TELLING * each.offences for name, each in nodes.items()})
    proven = {(failure.job, failure.run, failure.attempt) for each in nodes.values() for failure in each.failures}
    for record in records:
        blamed = [each for each in record.attempts if each.blame and each.run == record.run]
        if len(its_nodes := failed_on(blamed)) == 1:
            for attempt in blamed:
                if now < (attempt.end or now) + PATIENCE and (record.id, attempt.run, attempt.number) not in proven:
                    counts.update(its_nodes)
    return counts


def avoided_nodes(attempts: Sequence[Attempt], suspected: Mapping[str, int]) -> frozenset[str]:
    """The nodes that the next attempt of a run takes only if it has to. A run that has not failed avoids none."""
    own = failed_on(attempts)
    return own.union(suspected) if own else own


def barred_nodes(attempts: Sequence[Attempt], avoided: frozenset[str], suspected: Mapping[str, int]) -> frozenset[str]:
    """Those of the avoided nodes that the next attempt does not take even if they are the only free ones."""
    if sum(attempt.blame is not None for attempt in attempts) >= _TELLING:
        return avoided
    return frozenset(node for node in avoided if suspected.get(node, 0) >= _TELLING)
