"""The rules, worked out the slow and plain way. It shares no logic with the scheduler, so it cannot share a mistake.

A holder is anything with a `queue`, a `flavor`, `requests` and `assignments`.
"""

from collections import Counter

from reconciler.model.times import DAY, HOUR
from tests.support.site import GPU


def lineage(case, name):
    return [name, *lineage(case, case.queues[name].parent)] if name else []


def use(case, name, holders, flavor=""):
    counted = (each for each in holders if name in lineage(case, each.queue) and flavor in ("", each.flavor))
    return sum((Counter(each.requests) for each in counted), Counter())


def terms(case, name, flavor):
    """What a queue states for a job of this flavor: each with a `min`, `max` and `budget`, by the flavor it counts."""
    queue = case.queues[name]
    return {"": queue} | {each.name: each for each in queue.flavors if each.name == flavor}


def free(case, holders):
    left = {node.name: Counter(node.allocatable) for node in case.nodes}
    for name, used in case.foreign.items():
        left[name].subtract(used)
    for assignment in (assignment for each in holders for assignment in each.assignments):
        left[assignment.node].subtract(
            {name: amount * assignment.pods for name, amount in (*assignment.cost, ("pods", 1000))}
        )
    return left


def overcommitted(case, holders):
    """The nodes and queues that hold more than they may."""
    nodes = [name for name, left in free(case, holders).items() if min(left.values()) < 0]
    limits = [(name, "", queue.max) for name, queue in case.queues.items()]
    limits += [(name, each.name, each.max) for name, queue in case.queues.items() for each in queue.flavors]
    used = [(name, use(case, name, holders, flavor), most) for name, flavor, most in limits if most]
    return nodes + [name for name, amounts, most in used if any(amounts[r] > most[r] for r in most)]


def guaranteed(case, among, job, others):
    """A job that asks for an accelerator named in `min` is judged by accelerators alone, and any other by its requests.

    The GPU is the only accelerator of these clusters.
    """
    for name in among:
        queue, verdicts = case.queues[name], []
        by_gpus = GPU in job.requests and any(GPU in each.min for each in (queue, *queue.flavors))
        for flavor, stated in terms(case, name, job.flavor).items():
            judged = [r for r in job.requests if r in stated.min and (r == GPU or not by_gpus)]
            with_job = use(case, name, [*others, job], flavor) if judged else {}
            verdicts += [with_job[resource] <= stated.min[resource] for resource in judged]
        if verdicts and all(verdicts):
            return True
    return False


def allows(node, rules):
    selected = all(node.labels[key] == value for key, value in rules.selector)
    return node.usable and selected and (not node.taints or bool(rules.tolerations))


def fits(case, job, option, holders):
    """For a gang of equal pods, where counting is enough."""
    requests, names = option.gang.requests, lineage(case, option.queue)
    for name in names:
        for flavor, stated in terms(case, name, option.flavor).items():
            used = use(case, name, holders, flavor)
            if any(r in requests and used[r] + requests[r] > most for r, most in stated.max.items()):
                return False
    if not job.preemptible and not guaranteed(case, names, option, holders):
        return False
    return fits_on_nodes(case, option, holders)


def fits_on_nodes(case, option, holders):
    (demand,) = option.gang.demands
    left, pods = free(case, holders), Counter()
    for node in (node for node in case.nodes if allows(node, demand.rules)):
        count = min(left[node.name][name] // amount for name, amount in (*demand.cost, ("pods", 1000)))
        pods[node.labels.get(option.gang.topology and option.gang.topology.required)] += max(0, count)
    return any(count >= demand.count for count in pods.values())


def budgeted(case, job):
    """Each budget that a holder draws on, with its queue and the flavor that it counts."""
    found = ((name, *each) for name in lineage(case, job.queue) for each in terms(case, name, job.flavor).items())
    return [(name, flavor, stated.budget) for name, flavor, stated in found if stated.budget]


def over_budget(case, past, job, others, now):
    """Whether a job that starts now would overspend a budget on some day. The scenarios' budgets are all daily.

    The job and the others are allocations. Each runs to its time limit, unless it is terminating or past that.
    """

    def cost(each, resource, midnight):
        end = now if each.terminating else max(now, each.end)
        return each.requests.get(resource, 0) * len(range(max(each.start, midnight), min(end, midnight + DAY)))

    for name, flavor, budget in budgeted(case, job):
        below = [each for each in others if name in lineage(case, each.queue) and flavor in ("", each.flavor)]
        uses = [past[queue] for queue in past if name in lineage(case, queue)]
        uses = [each.flavors[flavor] for each in uses if flavor in each.flavors] if flavor else uses
        days = [each.spent["day"] for each in uses]
        for midnight in range(now - now % DAY, job.end, DAY):
            for resource, hours in budget.hours.items():
                spent = sum(day.amounts.get(resource, 0) for day in days if day.since == midnight)
                spent += sum(cost(each, resource, midnight) for each in (job, *below))
                if cost(job, resource, midnight) and spent > hours * HOUR:
                    return True
    return False


def at_max_parallel(job, others):
    return job.max_parallel is not None and [each.parent for each in others].count(job.parent) >= job.max_parallel


def over_per_user(case, user, option, others):
    """Whether a further job would take its user over a limit of its queue, or of one above."""
    for name in lineage(case, option.queue) if user else ():
        limit = case.queues[name].per_user
        own = [each for each in others if each.user.lower() == user.lower() and name in lineage(case, each.queue)]
        used = use(case, name, own) + Counter(option.gang.requests)
        if limit and limit.max_jobs is not None and len(own) + 1 > limit.max_jobs:
            return True
        if limit and any(used[r] > most for r, most in limit.max.items() if r in option.gang.requests):
            return True
    return False


def is_uniform(job):
    return len(job.options[0].gang.demands) == 1
