"""What the jobs of a plan may cost in money, at today's prices, and what the work that it ends has cost."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from functools import cached_property

from reconciler.analysis.schedule_changes import templates_of
from reconciler.model.jobs import Job
from reconciler.model.matching import admits
from reconciler.model.money import Cost, PriceList, cost_of, total_cost
from reconciler.model.phases import Action
from reconciler.model.plan import JobPlan, Plan, Start
from reconciler.model.quantities import Resources, is_accelerator, times
from reconciler.model.records import Record
from reconciler.model.snapshot import Node
from reconciler.model.views import JobChange, Review, ScheduleChange
from reconciler.planning.accounts.flavors import contradicts
from reconciler.planning.context import Context
from reconciler.planning.lifecycle.checks import options_of
from reconciler.planning.policy import Policy
from reconciler.planning.prices import has_prices, prices_in_force
from reconciler.scheduling.types import Allocation, Option


def with_prices(review: Review, context: Context, record_of: Callable[[str], Record | None]) -> Review:
    """The review with money beside its resource-hours. It stays as it is if nothing states a price."""
    if not has_prices(context.policy):
        return review
    pricing = _Pricing(review.plan, context)

    def priced(job: JobChange) -> JobChange:
        spec = context.specs.jobs.get(job.row.id)
        price = pricing.at_most(spec, job.row, job.cost) if spec and job.cost is not None else None
        lost = _of_lost(record_of(job.row.id), job.lost) if job.lost else None
        return replace(job, price=price, lost_price=lost) if price or lost else job

    def priced_schedule(change: ScheduleChange) -> ScheduleChange:
        if change.row.cost is None or change.change == "removed":
            return change
        return replace(change, price=pricing.of_one_time(templates_of(change.row.id, context.specs)))

    jobs, schedules = list(map(priced, review.jobs)), list(map(priced_schedule, review.schedules))
    return replace(review, jobs=jobs, schedules=schedules, has_prices=True)


def price_of(attempt: Allocation, context: Context) -> Cost | None:
    """The most that a foreseen attempt can cost, at today's prices. None with no prices, or with no time limit."""
    if attempt.end is None or not has_prices(context.policy):
        return None
    hours = times(attempt.requests, attempt.end - attempt.start)
    names = {each.node for each in attempt.assignments}
    possible = _flavors_of([node for node in context.snapshot.nodes if node.name in names], context.policy)
    return _dearest(hours, attempt.queue, attempt.flavor, possible, context.policy)


def _of_lost(record: Record | None, hours: Resources) -> Cost:
    """What these hours of a running job come to, at the prices that its attempt started with."""
    attempt = record.attempts[-1] if record and record.attempts else None
    return cost_of(hours, attempt.prices.of(attempt.flavor)) if attempt and attempt.prices else Cost()


class _Pricing:
    """Answers for one plan. Jobs that are alike share an answer, since a matrix may have thousands of them."""

    def __init__(self, plan: Plan, context: Context) -> None:
        self._plan, self._context, self._policy = plan, context, context.policy
        self._known: dict[tuple[Option, ...], Cost | None] = {}

    def at_most(self, job: Job, row: JobPlan, hours: Resources) -> Cost | None:
        """The most that a job's next attempt can cost, given the most that it can use in its row's queue."""
        if row.action is Action.WAIT and job.id not in self._context.adoptions:
            return self._of_waiting(job, self._context.records.find(job.id))
        start = self._starts.get(job.id)
        if start is None:
            return _dearest(hours, row.queue, row.flavor, self._policy.flavors, self._policy)
        names = {name for places in start.stamp.placement.values() for name in places}
        possible = _flavors_of([self._nodes[name] for name in names if name in self._nodes], self._policy)
        return _dearest(hours, row.queue, row.flavor, possible, self._policy)

    def of_one_time(self, templates: Iterable[Job]) -> Cost:
        """The most that one attempt of each job of a schedule's time can cost."""
        return total_cost(self._of_waiting(job, None) or Cost() for job in templates if job.state != "stopped")

    def _of_waiting(self, job: Job, record: Record | None) -> Cost | None:
        """The cost in the dearest of the job's queues and flavors. None if one of those sets it no time limit."""
        options = options_of(job, record, self._policy).usable
        if options not in self._known:
            is_bounded = options and all(option.time_limit for option in options)
            self._known[options] = _highest([self._of_option(each) for each in options]) if is_bounded else None
        return self._known[options]

    def _of_option(self, option: Option) -> Cost:
        possible = [name for name, each in self._policy.flavors.items() if not contradicts(each, option.gang.demands)]
        if not option.flavor and self._may_run_in_no_flavor(option):
            possible.append("")
        hours = times(option.requests, option.time_limit or 0)
        return _dearest(hours, option.queue, option.flavor, possible, self._policy)

    def _may_run_in_no_flavor(self, option: Option) -> bool:
        """Whether the job could get its accelerators on a node that no flavor selects, at its cluster's prices."""
        return any(
            is_accelerator(name) and node.allocatable.get(name) and admits(node, demand.rules)
            for demand in option.gang.demands
            for name, _ in demand.cost
            for node in self._nodes_of_no_flavor
        )

    @cached_property
    def _nodes_of_no_flavor(self) -> list[Node]:
        flavors, nodes = self._policy.flavors.values(), self._context.snapshot.nodes
        with_accelerators = (node for node in nodes if flavors and any(map(is_accelerator, node.allocatable)))
        return [node for node in with_accelerators if not any(each.selects(node.labels) for each in flavors)]

    @cached_property
    def _starts(self) -> dict[str, Start]:
        return {step.stamp.id: step for step in self._plan.steps if isinstance(step, Start)}

    @cached_property
    def _nodes(self) -> dict[str, Node]:
        return {node.name: node for node in self._context.snapshot.nodes}


def _flavors_of(nodes: Collection[Node], policy: Policy) -> list[str]:
    """The flavors that select one of the nodes, or all if no node is known."""
    flavors = policy.flavors.values()
    return [each.name for each in flavors if not nodes or any(each.selects(node.labels) for node in nodes)]


def _dearest(hours: Resources, queue: str, flavor: str, possible: Collection[str], policy: Policy) -> Cost:
    """The cost in a flavor. A job with none pays for that of its nodes, which is one of the `possible` ones."""
    prices = prices_in_force(policy, policy.queues[queue].cluster, flavor, hours) or PriceList()
    names = possible if possible and prices.flavors else [flavor]
    return _highest([cost_of(hours, prices.of(name)) for name in names])


def _highest(costs: list[Cost]) -> Cost:
    amounts = [each.amount for each in costs if each.amount is not None]
    return Cost(max(amounts, default=None), all(each.is_whole for each in costs))
