"""What the jobs of a replay may ask of the scheduler, by the same admission checks as those of a pass."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from reconciler.model.jobs import Job, RenderedJob
from reconciler.model.objects import POD
from reconciler.model.phases import Reason
from reconciler.model.pods import PodSet
from reconciler.model.queues import Queue
from reconciler.model.records import PastUse, Records
from reconciler.model.replays import Request, Scenario, Underway
from reconciler.model.snapshot import Snapshot
from reconciler.model.specs import Specs
from reconciler.planning.context import context_of
from reconciler.planning.lifecycle.checks import options_of, queue_block, time_limit
from reconciler.planning.policy import policy_of
from reconciler.planning.reservations.windows import windows_of
from reconciler.scheduling.gates.budget import Budgets
from reconciler.scheduling.ordering.fair_share import together
from reconciler.scheduling.types import Option, SchedulerInput, Wait


class Terms(NamedTuple):
    """The options of the jobs with one request."""

    options: tuple[Option, ...]
    refusal: Wait | None = None
    """Why there are none."""


class Site:
    """The queues and the nodes of a replay, with no job on them."""

    def __init__(self, scenario: Scenario, specs: Specs, snapshot: Snapshot) -> None:
        specs, snapshot = Specs(queues=specs.queues, shared=specs.shared), _without_jobs(snapshot)
        self._policy = policy = policy_of(specs, snapshot, Records(), scenario.start)
        self._renames, self.queues = scenario.renames, policy.queues
        context = context_of(specs, snapshot, Records(), scenario.start, policy)
        checked = {request: self._checked(request) for request in dict.fromkeys(job.request for job in scenario.jobs)}
        self._running = {
            job.id: self._as_it_runs(job.request, job.underway, checked[job.request].options)
            for job in scenario.jobs
            if job.underway
        }
        # The capacity has a place only for the resources of the gangs that have been priced, so it comes after them.
        capacity = policy.costs.capacity(context.snapshot, policy.queues.values())
        windows, self.diagnostics = windows_of(context, ())
        self.nodes = context.snapshot.nodes
        past: dict[str, PastUse] = {}
        for name, use in scenario.past.items():
            # A queue that was renamed has use under each of its names.
            past[self.queue_name(name)] = together(past.get(self.queue_name(name), PastUse()), use)
        self.empty = SchedulerInput(policy.tree, capacity, [], [], past, windows)
        """The scheduler's input before any job is there."""
        self._start = scenario.start
        self.terms: Mapping[Request, Terms] = {request: self._possible(each) for request, each in checked.items()}

    def queue_name(self, name: str) -> str:
        """The name that a queue has here, if it has been renamed since a job named it."""
        return name if name in self.queues else self._renames.get(name, name)

    def running_option(self, job_id: str) -> Option:
        """The option of a job's attempt that is underway."""
        return self._running[job_id]

    def _checked(self, request: Request) -> Terms:
        """The options that pass the admission checks."""
        names = dict.fromkeys(map(self.queue_name, request.queues))
        queues, refusals = [], []
        for name in names:
            if refusal := self._refusal_of(name, request):
                refusals.append(refusal)
            else:
                queues.append(self.queues[name])
        if not queues:
            return Terms((), refusals[0] if refusals else Wait(Reason.INVALID_SPEC, "it names no queue"))
        usable, problems = options_of(_spec(request, queues), None, self._policy)
        return Terms(usable, None if usable else Wait(Reason.INVALID_SPEC, problems[0]))

    def _refusal_of(self, name: str, request: Request) -> Wait | None:
        """Why a queue takes no such job, for a cause that in a pass the compiler or a later stage would find."""
        queue = self.queues.get(name)
        if queue is None:
            return Wait(Reason.INVALID_SPEC, f"queue {name} is not declared")
        most = queue.permissions.max_priority
        if most is not None and request.priority > most:
            return Wait(Reason.INVALID_SPEC, f"priority {request.priority} is above the maxPriority of queue {name}")
        return queue_block(name, self._policy)

    def _possible(self, terms: Terms) -> Terms:
        """The terms with no options if the nodes or a budget could never take the job in any of them."""
        refusals = [self.empty.capacity.never_fits(each.gang) or self._over_budget(each) for each in terms.options]
        return Terms((), refusals[0]) if refusals and all(refusals) else terms

    def _over_budget(self, option: Option) -> Wait | None:
        """Why the option would not fit a budget at any time, even if nothing else were spent."""
        budgets = Budgets(self.empty.tree, (), {}, self._start)
        wait = budgets.explain(option)
        return wait if budgets.opens_at() is None else None

    def _as_it_runs(self, request: Request, underway: Underway, options: tuple[Option, ...]) -> Option:
        """The option in which a job runs already. One that its queue would now refuse holds its nodes all the same."""
        name = self.queue_name(underway.queue)
        if found := next((each for each in options if each.line == (name, underway.flavor)), None):
            return found
        queue = self.queues.get(name) or Queue(name, "")
        gang = self._policy.costs.gang(queue.cluster, queue.namespace, request.pod_sets, request.topology)
        limit = time_limit(_spec(request, [queue]), queue)
        return Option(name, gang, limit, request.grace, underway.flavor, resumes=request.total_time is not None)


def _without_jobs(snapshot: Snapshot) -> Snapshot:
    """The lasting parts of a snapshot: the nodes, and what decides the cost of a pod."""
    return Snapshot(
        nodes=snapshot.nodes,
        foreign=snapshot.foreign,
        default_requests=snapshot.default_requests,
        runtime_classes=snapshot.runtime_classes,
        resource_quotas=tuple(replace(each, unexplained={}) for each in snapshot.resource_quotas),
        devices=snapshot.devices,
        added_tolerations=snapshot.added_tolerations,
    )


def _spec(request: Request, queues: list[Queue]) -> Job:
    """A declared job that makes this request of these queues."""
    renderings = (
        RenderedJob(queue.name, POD, "", _confined(request.pod_sets, queue), grace=request.grace) for queue in queues
    )
    return Job(
        id=f"{queues[0].namespace}/",
        file="",
        line=1,
        renderings=tuple(renderings),
        priority=request.priority,
        time_limit=request.time_limit,
        deadline=request.deadline,
        total_time=request.total_time,
        preemptible=request.preemptible,
        topology=request.topology,
        flavors=request.flavors,
    )


def _confined(pod_sets: tuple[PodSet, ...], queue: Queue) -> tuple[PodSet, ...]:
    """The pod sets with the queue's node selector."""
    if not queue.node_selector:
        return pod_sets

    def confined(pod_set: PodSet) -> PodSet:
        own = pod_set.shape.rules
        rules = replace(own, selector=tuple(sorted({*own.selector, *queue.node_selector.items()})))
        return replace(pod_set, shape=replace(pod_set.shape, rules=rules))

    return tuple(map(confined, pod_sets))
