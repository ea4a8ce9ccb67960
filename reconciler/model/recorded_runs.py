"""What a record keeps of each run of its job, so that the run can be replayed. No decision reads any of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from reconciler.model.jobs import PRIORITIES
from reconciler.model.pod_traits import hashed
from reconciler.model.pods import Amounts, NodeRules, Requirement
from reconciler.model.times import Duration, Instant
from reconciler.model.topology import Topology


@dataclass(frozen=True, slots=True)
class RecordedPods:
    """The equal pods of one role. They are stored with the run."""

    requests: Amounts = ()
    """What each pod takes, with all that its cluster adds."""
    count: int = 1
    rules: NodeRules = field(default_factory=NodeRules)
    """Their own node rules, without the selector of their queue or flavor. A trial's are `concealed`."""
    role: str = ""
    pooled: bool = False
    topology: Topology | None = None


@dataclass(frozen=True, slots=True)
class Asked:
    """What a run last asked for. It is stored with the run. Fields that a `Job` has too mean the same."""

    queues: tuple[str, ...]
    pods: tuple[RecordedPods, ...]
    topology: Topology | None = None
    flavors: tuple[str, ...] = ()
    priority: int = PRIORITIES["normal"]
    preemptible: bool = True
    time_limit: Duration | None = None
    deadline: Duration | None = None
    total_time: Duration | None = None
    max_parallel: int | None = None
    grace: Duration = 0


@dataclass(frozen=True, slots=True)
class Hold:
    """A time in which a run was held or paused, or its session unattended. It is stored with the run."""

    since: Instant
    until: Instant | None = None


@dataclass(frozen=True, slots=True)
class RecordedRun:
    """One run of a job. It is stored in the job's record, whose attempts have the run's user and flavor."""

    run: int
    submit: Instant
    """When it was first seen."""
    asked: Asked | None = None
    """None if it asked for the same as the run before it."""
    after: tuple[str, ...] = ()
    """The names of the jobs and matrices that it was to run after."""
    not_before: Instant = 0
    holds: tuple[Hold, ...] = ()
    withdrawn: Instant | None = None
    """When it was stopped, removed, replaced or skipped while it waited."""
    unqueued: bool = False
    """Its first attempt never waited in a queue, because it was adopted or was not suspended."""


def asked_in(runs: Sequence[RecordedRun], run: int) -> Asked | None:
    """What a run asked for, which is stored with it or with an earlier one."""
    for each in reversed(runs):
        if each.run <= run and each.asked:
            return each.asked
    return None


def concealed(text: str) -> str:
    """The form in which a trial's record keeps a word of its node constraints, since that may be a matrix value.

    No label has a `#`, so the result matches a node only once a replay has found the word among the nodes' own.
    """
    return text and f"#{hashed(text)}"


def reworded(rules: NodeRules, word: Callable[[str], str]) -> NodeRules:
    """The rules with each key and value passed through a function."""

    def requirement(each: Requirement) -> Requirement:
        return replace(each, key=word(each.key), values=tuple(map(word, each.values)))

    def pairs(selector: tuple[tuple[str, str], ...]) -> tuple[tuple[str, str], ...]:
        return tuple(sorted((word(key), word(value)) for key, value in selector))

    return NodeRules(
        selector=pairs(rules.selector),
        affinity=tuple(tuple(map(requirement, term)) for term in rules.affinity),
        tolerations=tuple(replace(each, key=word(each.key), value=word(each.value)) for each in rules.tolerations),
        exclusive=rules.exclusive and replace(rules.exclusive, label=word(rules.exclusive.label)),
        step_selector=rules.step_selector and pairs(rules.step_selector),
    )


def reworded_topology(topology: Topology | None, word: Callable[[str], str]) -> Topology | None:
    """The topology with each label passed through a function."""
    if topology is None:
        return None
    return replace(topology, required=word(topology.required), preferred=tuple(map(word, topology.preferred)))
