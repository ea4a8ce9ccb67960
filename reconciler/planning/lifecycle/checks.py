"""Admission checks: which of a job's queues and flavors could ever start it, and with what time limit.

A failed check is an error only for a job that has yet to run. That is why these are not the compiler's: lowering a
quota or closing a queue must not turn the specs of finished jobs into errors.
"""

from collections.abc import Sequence
from typing import NamedTuple

from reconciler.model.jobs import Job, RenderedJob
from reconciler.model.phases import FINAL, Reason
from reconciler.model.pods import Demand, PodSet
from reconciler.model.quantities import Resources, describe, format_quantity, is_accelerator
from reconciler.model.queues import Queue
from reconciler.model.records import Record
from reconciler.model.times import format_duration
from reconciler.planning.accounts.flavors import bound_roles, bound_to, contradicts
from reconciler.planning.accounts.namespace_use import Objects
from reconciler.planning.lifecycle.attempts.resuming import time_used
from reconciler.planning.lifecycle.attempts.runs import attempts_of_run
from reconciler.planning.lifecycle.runtimes import lacks_its_runtime
from reconciler.planning.policy import Policy
from reconciler.scheduling.quota import Account, QuotaUsage, excess
from reconciler.scheduling.reservations.insiders import is_within
from reconciler.scheduling.types import Option, Wait


class Options(NamedTuple):
    """The result of checking a job against each of its queues."""

    usable: tuple[Option, ...]
    problems: Sequence[str] = ()
    """Why each of the other queues could never start it."""


def time_left(spec: Job, record: Record | None) -> int | None:
    """What the ended attempts of the run that a job asks for have left of its total time. None unless it resumes."""
    if spec.total_time is None:
        return None
    return spec.total_time - (time_used(attempts_of_run(record)) if record and record.run >= spec.run else 0)


def time_limit(spec: Job, queue: Queue, record: Record | None = None) -> int | None:
    """A job's limit in a queue: its own, else its manifest's deadline, else the queue's default, else its maximum.

    For a job that resumes, what is left of its total time stands in for the default, and no limit is above that.
    """
    deadline = spec.deadline and min(spec.deadline, queue.max_time_limit or spec.deadline)
    if (left := time_left(spec, record)) is not None:
        return max(1, min(left, spec.time_limit or deadline or queue.max_time_limit or left))
    return spec.time_limit or deadline or queue.default_time_limit or queue.max_time_limit


def options_of(spec: Job, record: Record | None, policy: Policy) -> Options:
    """The job as it would run in each queue and flavor that could start it, in its order of preference."""
    shapes = tuple([(each.queue, policy.pod_sets(spec, each), each.grace) for each in spec.renderings])
    objects = _objects(spec, policy) if policy.costs.resource_quotas else {}
    limits = spec.time_limit, spec.deadline, time_left(spec, record)
    key = shapes, limits, spec.topology, spec.preemptible, spec.flavors, *objects.values()
    # The pods of a TrainJob with no runtime are only presumed, so what is found for it holds for no other job.
    is_presumed = spec.renderings[0].runtime is not None and any(map(lacks_its_runtime, spec.renderings))
    if not is_presumed and (known := policy.known_options.get(key)):
        return Options(known)
    usable: list[Option] = []
    problems: list[str] = []
    for rendered, (_, pod_sets, _) in zip(spec.renderings, shapes, strict=True):
        chain = policy.tree.chain(rendered.queue)
        own_objects = objects.get(rendered.queue, ())
        gang = policy.costs.gang(chain[0].cluster, spec.namespace, pod_sets, spec.topology, own_objects)
        limit = time_limit(spec, chain[0], record)
        if rendered.runtime and not rendered.runtime.is_applied:
            problems += rendered.runtime.errors
            usable += [] if rendered.runtime.errors else [Option(rendered.queue, gang, limit)]
            continue
        problem = (
            _not_a_leaf(chain[0], policy)
            or _too_large(chain, gang.requests, pod_sets)
            or _too_large_for_one_user(chain, gang.requests)
            or _too_long(spec, chain[0])
            or _too_slow_to_stop(spec, rendered, chain[0])
            or _unbounded(policy.tree.accounts(rendered.queue, ""), limit)
        )
        option = Option(rendered.queue, gang, limit, rendered.grace, resumes=spec.total_time is not None)
        found = Options((), [problem]) if problem else _in_flavors(spec, option, pod_sets, own_objects, policy)
        if found.usable and (closed := _closed_to(spec, record, chain)):
            found = Options((), [closed])
        usable += found.usable
        problems += found.problems
    # Whether a closed queue takes a job depends on the job's record, so that answer holds for no other job.
    if (
        problems
        or is_presumed
        or any(queue.state == "closed" for option in usable for queue in policy.tree.chain(option.queue))
    ):
        return Options(tuple(usable), problems)
    return Options(policy.known_options.setdefault(key, tuple(usable)))


def _in_flavors(spec: Job, plain: Option, pod_sets: tuple[PodSet, ...], objects: Objects, policy: Policy) -> Options:
    """A job's options in one queue: one for each flavor that could ever hold it, or `plain` if it takes no flavor.

    A flavor that could not is a problem only if no other is left.
    """
    offered = policy.tree.flavors_of(plain.queue)
    if not spec.flavors and not (offered and any(map(is_accelerator, plain.requests))):
        problem = _never_guaranteed(spec, plain, policy)
        return Options((), [problem]) if problem else Options((plain,))
    cluster = policy.queues[plain.queue].cluster
    demands = policy.costs.demands_in(cluster, spec.namespace, pod_sets)
    usable, problems = [], []
    for name in spec.flavors or offered:
        option = plain._replace(flavor=name)
        if problem := _flavor_problem(spec, option, demands, policy):
            problems.append(problem)
            continue
        flavor = policy.flavors[name]
        bound = bound_to(flavor, pod_sets, bound_roles(demands))
        gang = policy.costs.gang(cluster, spec.namespace, bound, spec.topology, objects, flavor.topology_levels)
        usable.append(option._replace(gang=gang))
    return Options(tuple(usable), [] if usable else problems)


def _flavor_problem(spec: Job, option: Option, demands: Sequence[Demand], policy: Policy) -> str | None:
    """Why a queue could never start the job in the option's flavor. A queue with no flavors may use any."""
    queue, name = option.line
    offered, accounts = policy.tree.flavors_of(queue), policy.tree.accounts(queue, name)
    if offered and name not in offered:
        return f"flavor {name} is not among those of queue {queue}. Use one of: {', '.join(offered)}"
    if name not in policy.flavors:
        return f"it cannot use flavor {name} until that Flavor has no errors"
    if contradicts(policy.flavors[name], demands):
        return (
            f"its nodeSelector or node affinity, or that of queue {queue}, rules out the nodes of flavor {name}. "
            "Remove that rule, or name another flavor"
        )
    if full := QuotaUsage(policy.tree).over_max(option):
        resource = excess(full.max, {}, option.requests) or ""
        return (
            f"the job needs {describe(resource, option.requests[resource])}, and the max of {full} is "
            f"{format_quantity(resource, full.max[resource])}. Make the job smaller, or use another flavor"
        )
    return _unbounded(accounts, option.time_limit) or _never_guaranteed(spec, option, policy)


def limit_problem(spec: Job, limit: int | None, queue: Queue, policy: Policy, flavor: str = "") -> str | None:
    """Why a running job may not have this new time limit, whatever is left of the budget."""
    return _too_long(spec, queue) or _unbounded(policy.tree.accounts(queue.name, flavor), limit)


def why_not_taken_in(spec: Job, record: Record | None, name: str, policy: Policy) -> str | None:
    """Why a queue does not take a job whose workload exists already. Its size is no reason: it runs either way."""
    chain = policy.tree.chain(name)
    if record and record.reason in (Reason.AWAITING_ADOPTION, Reason.ADOPTION_REFUSED, Reason.INVALID_SPEC):
        # It has never been in line, so a closed queue owes it nothing.
        record = None
    return _not_a_leaf(chain[0], policy) or _too_long(spec, chain[0]) or _closed_to(spec, record, chain)


def queue_block(name: str, policy: Policy) -> Wait | None:
    """Why a queue starts nothing for now. A former name can still be in force, beside a file that cannot be read."""
    if name in policy.renames:
        return Wait(Reason.INVALID_SPEC, f"queue {name} has been renamed. Name {policy.renames[name]}")
    held = next((queue.name for queue in policy.tree.chain(name) if queue.state == "held"), None)
    return Wait(Reason.QUEUE_HELD, f"queue {held} is held") if held else None


def _objects(spec: Job, policy: Policy) -> dict[str, Objects]:
    """The job's objects that a ResourceQuota counts, in each of its queues."""
    return {
        each.queue: policy.costs.objects(policy.queues[each.queue].cluster, spec.namespace, each)
        for each in spec.renderings
    }


def _not_a_leaf(queue: Queue, policy: Policy) -> str | None:
    if queue.name in policy.parents:
        return f"queue {queue.name} has queues below it, and takes no jobs. Use one of those"
    return None


def _too_large(chain: Sequence[Queue], requests: Resources, pod_sets: Sequence[PodSet]) -> str | None:
    for queue in chain:
        if resource := excess(queue.max, {}, requests):
            added = sum(each.count * dict(each.shape.added_requests).get(resource, 0) for each in pod_sets)
            part = (
                f" with the {format_quantity(resource, added)} that the cluster adds to its pods" if added > 0 else ""
            )
            return (
                f"the job needs {describe(resource, requests[resource])}{part}, and the max of queue {queue.name} is "
                f"{format_quantity(resource, queue.max[resource])}. Make the job smaller, or use another queue"
            )
    return None


def _too_large_for_one_user(chain: Sequence[Queue], requests: Resources) -> str | None:
    """This holds for a job with no known user too, so a job that has yet to be committed gets the same answer."""
    for queue in chain:
        if queue.per_user and (resource := excess(queue.per_user.max, {}, requests)):
            return (
                f"the job needs {describe(resource, requests[resource])}, and the perUser max of queue {queue.name} is "
                f"{format_quantity(resource, queue.per_user.max[resource])}. Make the job smaller, or use another queue"
            )
    return None


def _too_long(spec: Job, queue: Queue) -> str | None:
    if spec.time_limit and queue.max_time_limit and spec.time_limit > queue.max_time_limit:
        limit, most = format_duration(spec.time_limit), format_duration(queue.max_time_limit)
        return f"timeLimit {limit} is above the {most} that queue {queue.name} allows. Lower it"
    return None


def _too_slow_to_stop(spec: Job, rendered: RenderedJob, queue: Queue) -> str | None:
    """A job that is never preempted keeps nobody waiting for its pods to stop, so it may take as long as it likes."""
    if spec.preemptible and rendered.grace > queue.max_grace_period:
        grace, most = format_duration(rendered.grace), format_duration(queue.max_grace_period)
        return (
            f"terminationGracePeriodSeconds is {rendered.grace} ({grace}), and the maxGracePeriod "
            f"of queue {queue.name} is {most}. Lower it, or have maxGracePeriod raised"
        )
    return None


def _unbounded(accounts: Sequence[Account], limit: int | None) -> str | None:
    budgeted = next((account for account in accounts if account.budget), None) if limit is None else None
    return f"{budgeted} has a budget, so its jobs need a time limit. Add timeLimit" if budgeted else None


def _never_guaranteed(spec: Job, option: Option, policy: Policy) -> str | None:
    if spec.preemptible or QuotaUsage(policy.tree).guaranteed(option):
        return None
    for reservation in policy.reservations:
        holds_it = not reservation.resources or is_within(reservation.resources, option.requests)
        is_in_its_flavor = not (reservation.flavor and option.flavor) or reservation.flavor == option.flavor
        if holds_it and is_in_its_flavor and policy.may_use(option.queue, reservation):
            return None
    where = f" in flavor {option.flavor}" if option.flavor else ""
    return (
        f"a job with preemptible: false starts only within a guarantee, and it fits no min of queue {option.queue} "
        f"or above{where}. Make it preemptible or smaller"
    )


def _closed_to(spec: Job, record: Record | None, chain: Sequence[Queue]) -> str | None:
    """A closed queue still starts the jobs that were already waiting in it."""
    closed = next((queue for queue in chain if queue.state == "closed"), None)
    is_new = record is None or record.phase in FINAL or spec.run > record.run or record.queue != chain[0].name
    return f"queue {closed.name} is closed and takes no new jobs. Use another queue" if closed and is_new else None
