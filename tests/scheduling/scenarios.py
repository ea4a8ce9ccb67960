"""Random clusters, queue trees and job streams, each fixed by its seed.

SCHEDULING_SEEDS multiplies the number of seeds, for a quick run or for a longer search.
"""

import math
import os
from dataclasses import replace
from random import Random
from typing import NamedTuple

from reconciler.model.pods import Demand, NodeRules, Toleration, amounts
from reconciler.model.queues import Budget, FlavorQuota, PerUser, PolicyChoice, Queue
from reconciler.model.records import PastUse
from reconciler.model.snapshot import Node, Taint
from reconciler.model.times import DAY
from reconciler.model.topology import Topology
from reconciler.scheduling.ordering.fair_share import with_attempt
from reconciler.scheduling.placement.capacity import Capacity
from reconciler.scheduling.placement.nodes import NodeIndex
from reconciler.scheduling.quota import QuotaTree
from reconciler.scheduling.scheduler import schedule
from reconciler.scheduling.types import Gang, Option, PendingJob, SchedulerInput
from tests.scheduling import oracle
from tests.support.site import GPU

RULES = [NodeRules()] * 4 + [NodeRules(selector=(("rack", "r0"),)), NodeRules(tolerations=(Toleration("spot"),))]


def seeds(count):
    return range(math.ceil(count * float(os.environ.get("SCHEDULING_SEEDS", "1"))))


def all_seeds(count):
    """As `seeds`, but never fewer. It is for tests that require a rare case to come up."""
    return max(seeds(count), range(count), key=len)


def units(gpus=0, **others):
    return {name: amount * 1000 for name, amount in {GPU: gpus, **others}.items() if amount}


class Scenario(NamedTuple):
    nodes: list
    foreign: dict
    queues: dict
    jobs: list

    def state(self, running, waiting, past=()):
        node_index = NodeIndex(self.nodes, self.foreign, [GPU, "cpu", "memory"])
        return SchedulerInput(QuotaTree(self.queues), Capacity(node_index), running, waiting, dict(past))


def scenario(seed):
    random = Random(seed)
    nodes = [_node(random, f"n{i}") for i in range(random.randint(1, 5))]
    foreign = {node.name: units(cpu=random.randint(1, 6)) for node in nodes if random.random() < 0.2}
    queues = _queues(random)
    leaves = sorted(queues.keys() - {queue.parent for queue in queues.values()})
    jobs = [_job(random, f"j{i:02}", leaves) for i in range(random.randint(5, 25))]
    return Scenario(nodes, foreign, queues, jobs)


def gated_scenario(seed):
    """The seed's scenario with matrices and daily budgets. Its jobs arrive just before midnight, so runs cross it."""
    random, case = Random(f"gates {seed}"), scenario(seed)
    for name, queue in case.queues.items():
        if random.random() < 0.4:
            # A thousandth of an hour is 3.6 seconds, so these pay for a few jobs.
            hours = random.choice([{GPU: 60}, {GPU: 250}, {GPU: 600}, {GPU: 400, "cpu": 500}])
            case.queues[name] = replace(queue, budget=Budget("day", hours))
    limits, jobs = {"m1": 1, "m2": 2, "m3": None}, []
    for job in case.jobs:
        # Equal jobs share their options, as they do in the product, whether or not they are of one matrix.
        options = random.choice(jobs).options if jobs and random.random() < 0.4 else _with_limits(case, job.options)
        parent = random.choice(["", "", *limits])
        first_seen = job.first_seen + DAY - 150
        jobs.append(
            job._replace(options=options, parent=parent, max_parallel=limits.get(parent), first_seen=first_seen)
        )
    return case._replace(jobs=jobs)


def user_scenario(seed):
    """The seed's scenario with `perUser` and `user-share`. One user has two spellings, and some jobs have none."""
    random, case = Random(f"users {seed}"), scenario(seed)
    for name, queue in case.queues.items():
        limits = [None, PerUser(units(24), 2), PerUser(max_jobs=1), PerUser(units(8)), PerUser(units(8, cpu=24))]
        policies = list(queue.sort_policies)
        if random.random() < 0.7:
            policies.insert(random.randint(0, len(policies) - 1), PolicyChoice("user-share"))
        case.queues[name] = replace(queue, per_user=random.choice(limits), sort_policies=tuple(policies))
    jobs = []
    for job in case.jobs:
        # Equal jobs share their options, as they do in the product, whoever their users are.
        options = random.choice(jobs).options if jobs and random.random() < 0.5 else job.options
        job = job._replace(options=options, user=random.choice(["first", "First", "second", "third", ""]))
        # A job that alone is over a limit is an error, and never reaches the scheduler.
        if not any(oracle.over_per_user(case, "anyone", each, []) for each in options):
            jobs.append(job)
    return case._replace(jobs=jobs)


FLAVORS = {"h100": ("gpu", "h100"), "a100": ("gpu", "a100"), "near": ("rack", "r0")}
"""The label of each flavor's nodes. The last overlaps the others."""


def flavor_scenario(seed, *, budgets=True):
    """The seed's scenario on more nodes, of two types, with quota and daily budgets by flavor in most queues."""
    random, case = Random(f"flavors {seed}"), scenario(seed)
    nodes = [*case.nodes, _node(random, "n5"), _node(random, "n6")]
    nodes = [replace(node, labels=node.labels | {"gpu": ["h100", "a100"][i % 2]}) for i, node in enumerate(nodes)]
    for name, queue in case.queues.items():
        if random.random() < 0.75:
            quotas = (
                _flavor_quota(random, each, budgets) for each in random.sample(list(FLAVORS), random.randint(1, 3))
            )
            least = {resource: amount for resource, amount in queue.min.items() if resource != GPU}
            case.queues[name] = replace(queue, flavors=tuple(quotas), min=least)
    jobs = []
    for job in case.jobs:
        options = tuple(each for option in job.options for each in _in_flavors(random, case, option))
        # Equal jobs share their options, as they do in the product.
        options = random.choice(jobs).options if jobs and random.random() < 0.3 else _with_limits(case, options)
        jobs.append(job._replace(options=options))
    return case._replace(nodes=nodes, jobs=jobs)


def _flavor_quota(random, name, budgets):
    budget = Budget("day", {GPU: random.choice([250, 600])}) if budgets and random.random() < 0.15 else None
    return FlavorQuota(name, units(random.choice([0, 2, 4, 8])), units(random.choice([0, 0, 8])), budget)


def _in_flavors(random, case, option):
    """The option once for each flavor that the job accepts, which is mostly all that its queue has."""
    stated = (case.queues[name].flavors for name in oracle.lineage(case, option.queue))
    names = [each.name for each in next(filter(None, stated), ())]
    has_gpus, names_some = GPU in option.requests, random.random() < 0.3
    if not names or not (has_gpus or names_some):
        return [option]

    def bound(demand, name):
        if has_gpus and GPU not in dict(demand.cost):
            return demand
        return replace(demand, rules=replace(demand.rules, selector=(*demand.rules.selector, FLAVORS[name])))

    accepted = random.sample(names, random.randint(1, len(names))) if names_some else names
    gangs = (Gang(tuple(bound(each, name) for each in option.gang.demands), option.gang.topology) for name in accepted)
    return [option._replace(gang=gang, flavor=name) for gang, name in zip(gangs, accepted, strict=True)]


def _with_limits(case, options):
    """A job below a budget must have a time limit."""
    if any(oracle.budgeted(case, option) for option in options):
        return tuple(option._replace(time_limit=option.time_limit or 150) for option in options)
    return options


def moments(case):
    """Each input, time and result of the scheduler while the jobs arrive, end early or late, and are slow to stop."""
    random, now, running, waiting, ends = Random(0), 0, {}, {}, {}
    jobs = {job.id: job for job in case.jobs}
    has_budgets, past = QuotaTree(case.queues).has_budgets, {}
    arrivals = sorted(case.jobs, key=lambda job: -job.first_seen)
    while True:
        for job in [job for job in running.values() if ends[job.id] <= now]:
            del running[job.id], ends[job.id]
            if has_budgets or job.user or job.flavor:
                use = past.get(job.queue, PastUse())
                past[job.queue] = with_attempt(use, job.requests, job.start, now, job.flavor, job.user)
            if job.terminating:
                waiting[job.id] = jobs[job.id]._replace(may_preempt=False)
            else:
                waiting = {name: each._replace(may_preempt=True) for name, each in waiting.items()}
        while arrivals and arrivals[-1].first_seen <= now:
            job = arrivals.pop()
            waiting[job.id] = job
        state = case.state(list(running.values()), list(waiting.values()), past)
        result = schedule(state, now)
        yield state, now, result
        for admission in result.admissions:
            job = waiting.pop(admission.job.id)
            running[job.id] = admission.allocation(now)
            ends[job.id] = now + random.randint(1, admission.option.time_limit or 200)
        waiting |= {job.id: job for job in result.nominated}
        for _, victims in result.preemptions:
            for victim in victims:
                running[victim.id], ends[victim.id] = victim.stopped(now), now + random.randint(1, victim.grace or 5)
        times = [*ends.values(), *(job.first_seen for job in arrivals)]
        if has_budgets and result.wake_at and result.wake_at < DAY + 1000:
            times.append(result.wake_at)
        if not times:
            return
        now = min(times)


def _node(random, name):
    size = units(random.choice([0, 4, 8, 8]), cpu=random.choice([16, 32]), memory=64, pods=random.choice([4, 110]))
    taints = (Taint("spot", "NoSchedule"),) if random.random() < 0.1 else ()
    return Node(name, size, {"rack": f"r{random.randrange(2)}"}, taints, usable=random.random() < 0.95)


def _queues(random):
    queues = {}
    for name in "abcdef"[: random.randint(1, 6)]:
        least = units(random.choice([0, 2, 4, 8]), cpu=random.choice([0, 0, 0, 16]))
        most = units(random.choice([0, 0, 8, 12]), memory=random.choice([0, 0, 96]))
        queues[name] = Queue(
            name,
            "ml",
            parent=random.choice([None, None, None, *queues]),
            min=least,
            max=most,
            weight=random.choice([1, 1, 3]),
            priority=random.choice([0, 0, 0, 1]),
            backfill=random.choice(["safe", "safe", "safe", "none", "any"]),
            preempt_lower_priority=random.random() < 0.3,
            min_runtime=random.choice([0, 0, 20]),
        )
        if random.random() < 0.3:
            queues[name] = replace(queues[name], sort_policies=(PolicyChoice("shortest", {"aging": "1m"}),))
    return queues


def _job(random, name, leaves):
    demands = []
    for role in ["worker", "head"][: random.choice([1, 1, 1, 2])]:
        cost = units(random.choice([0, 1, 1, 2, 4, 8]), cpu=random.choice([1, 2, 8]), memory=random.choice([0, 8, 32]))
        demands.append(Demand(role, random.choice([1, 1, 1, 2, 3]), amounts(cost), random.choice(RULES)))
    gang = Gang(tuple(demands), random.choice([None, None, None, Topology("rack")]))
    limit = random.choice([None, 10, 30, 60, 100, 200])
    grace = Random(f"{name} {limit} {len(leaves)}").choice([0, 0, 5, 40])
    queues = random.sample(leaves, min(len(leaves), random.choice([1, 1, 1, 2, 3])))
    options = tuple(Option(queue, gang, limit, grace) for queue in queues)
    return PendingJob(name, options, random.choice([50, 100, 100, 1000]), random.randrange(80), random.random() < 0.85)
