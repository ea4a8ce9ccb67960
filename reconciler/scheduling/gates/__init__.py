"""Gates: limits that keep a job from starting however much is free, such as a budget or a matrix's maxParallel.

A job that waits at a gate reserves nothing, blocks no other job, and has nobody preempted for it. To add a gate, write
a class that has the members of `Gate`, and list it in `GATES`.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from operator import attrgetter
from typing import ClassVar, Protocol

from reconciler.model.records import PastUse
from reconciler.scheduling.gates.budget import Budgets
from reconciler.scheduling.gates.max_parallel import MaxParallel
from reconciler.scheduling.gates.per_user import UserLimits
from reconciler.scheduling.gates.resource_quota import ResourceQuotas
from reconciler.scheduling.quota import QuotaTree
from reconciler.scheduling.types import Allocation, Option, PendingJob, Refusal, SchedulerInput


class Gate(Protocol):
    """One limit, with its counts for one scheduling cycle. Within a cycle, a gate that is shut must stay shut."""

    job_fields: ClassVar[tuple[str, ...]]
    """The fields of `PendingJob` by which the gate tells jobs apart. Jobs that differ in one never share a wait."""

    def __init__(self, tree: QuotaTree, allocations: Sequence[Allocation], past: Mapping[str, PastUse], now: int):
        """Count the jobs that hold resources at the start of the cycle."""

    def refusal(self, job: PendingJob, option: Option) -> Refusal | None:
        """Why the gate is shut to the job in this queue, or None if it is open."""

    def add(self, allocation: Allocation) -> None:
        """Count a job that the cycle has admitted, or has nominated to start when its victims are gone."""

    def opens_at(self) -> int | None:
        """The first time at which the clock alone may open the gate to a job that it has refused, if there is one."""

    def holders(self, job: PendingJob, reason: str) -> list[Allocation] | None:
        """The allocations that keep the gate shut to a job that waits with `reason`. None if it is not shut to it."""


GATES: list[type[Gate]] = [
    Budgets,
    MaxParallel,
    UserLimits,
    ResourceQuotas,
]
"""Every gate. A job that several of them refuse is told of the first."""


def gate_key() -> Callable[[PendingJob], Hashable]:
    """A function that gives two jobs equal keys only if every gate treats them alike in the same option.

    It is an `attrgetter` because it is called for every pending job in every pass.
    """
    return attrgetter(*(name for gate in GATES for name in gate.job_fields))


class Gates:
    """All the gates together. Admission, preemption, backfill and explanations ask this, and never a single gate."""

    def __init__(self, inputs: SchedulerInput, now: int) -> None:
        self._gates = [gate(inputs.tree, inputs.allocations, inputs.past, now) for gate in GATES]

    def refusal(self, job: PendingJob, option: Option) -> Refusal | None:
        """Why the first gate that is shut to the job refuses it, or None if all are open."""
        for gate in self._gates:
            if refusal := gate.refusal(job, option):
                return refusal
        return None

    def refuse_everybody(self, job: PendingJob, option: Option) -> bool:
        """Whether a gate that tells no jobs apart is shut in this option, and so to every job that has it."""
        return any(gate.refusal(job, option) for gate in self._gates if not gate.job_fields)

    def add(self, allocation: Allocation) -> None:
        """Count an admitted or nominated job at every gate."""
        for gate in self._gates:
            gate.add(allocation)

    def opening_times(self) -> list[int | None]:
        """For each gate, when the clock alone may open it."""
        return [gate.opens_at() for gate in self._gates]

    def holders(self, job: PendingJob, reason: str) -> list[Allocation] | None:
        """The allocations that keep a gate shut to a job that waits with `reason`. None if it waits at no gate."""
        answers = (gate.holders(job, reason) for gate in self._gates)
        return next((holders for holders in answers if holders is not None), None)
