"""What holds of every pass on a cluster with reservations, some of which are added while jobs already run."""

from collections import Counter
from dataclasses import replace
from functools import cache
from random import Random
from typing import NamedTuple

from reconciler.model.phases import Reason
from reconciler.model.reservations import FOREVER, Window
from reconciler.scheduling.reservations.displacement import displacements, next_review, with_evictions
from reconciler.scheduling.scheduler import SchedulingCycle, schedule
from reconciler.scheduling.types import Allocation, NodeAssignment
from tests.scheduling import oracle
from tests.scheduling.scenarios import all_seeds, scenario
from tests.support.reservations import reserve, starts
from tests.support.site import GPU
from tests.support.world import START, World

LAST = 5000
"""Every window that has an end is over by then, and so is every job that can start."""


class Moment(NamedTuple):
    seed: int
    case: object
    now: int
    before: list
    """The allocations as they were before the reservations evicted any."""
    evicted: list
    state: object
    result: object


def windows_of(case, random):
    """Each window with the time at which it is declared. No queue is in two that reserve resources."""
    leaves = sorted(case.queues.keys() - {queue.parent for queue in case.queues.values()})
    names, found = [node.name for node in case.nodes], []
    gpus = sum(node.allocatable.get(GPU, 0) for node in case.nodes) // 1000
    for index in range(random.randint(1, 3)):
        start, declared = random.randrange(200), random.choice([0, random.randrange(200)])
        end = FOREVER if random.random() < 0.1 else start + random.randint(10, 200)
        window = Window(f"w{index}", start, end, frozenset(), evict=random.random() < 0.85)
        if gpus and random.random() < 0.5:
            queues = [leaves.pop()] if leaves and random.random() < 0.8 else []
            nodes = [node.name for node in case.nodes if node.allocatable.get(GPU)]
            window = window._replace(resources=((GPU, 1000 * random.randint(1, gpus)),))
        else:
            queues, nodes = random.sample(leaves, min(len(leaves), random.randrange(2))), random.sample(names, 1)
        window = window._replace(nodes=frozenset(nodes), queues=frozenset(queues), heeded_from=max(start, declared))
        found.append((declared, window))
    return found


def play(seed):
    """The moments of one scenario. Jobs end at any time within their limits, and take their whole grace periods."""
    random, case = Random(f"windows {seed}"), scenario(seed)
    declared, jobs = windows_of(case, random), {job.id: job for job in case.jobs}
    now, running, waiting, ends, due = 0, {}, {}, {}, {job.id: job.first_seen for job in case.jobs}
    while now < LAST:
        for job in [job for job in running.values() if ends[job.id] <= now]:
            del running[job.id], ends[job.id]
            if job.terminating:
                waiting[job.id] = jobs[job.id]._replace(may_preempt=False)
        waiting |= {name: jobs[name] for name, time in due.items() if time == now}
        before, windows = list(running.values()), [each for time, each in declared if time <= now < each.end]
        state = replace(case.state(before, list(waiting.values())), windows=windows)
        found = displacements(state, now)
        state, evicted = with_evictions(state, found, now), [each for each in found if each.at == now]
        result = schedule(state, now)
        yield Moment(seed, case, now, before, evicted, state, result)
        for admission in result.admissions:
            job = waiting.pop(admission.job.id)
            running[job.id] = admission.allocation(now)
            ends[job.id] = now + random.randint(1, admission.option.time_limit or 200)
        waiting |= {job.id: job for job in result.nominated}
        for victim in (*(each.job for each in evicted), *(job for _, some in result.preemptions for job in some)):
            running[victim.id], ends[victim.id] = victim.stopped(now), now + victim.grace
        times = [*due.values(), *(time for time, _ in declared), result.wake_at, next_review(windows, found, now)]
        # The loop looks again at what a pass has started.
        times.append(now + 1 if result.admissions else LAST)
        now = min([*ends.values(), *(time for time in times if time and time > now)])


@cache
def moments():
    return [moment for seed in all_seeds(30) for moment in play(seed)]


def nodes_of(job):
    return {each.node for each in job.assignments}


def is_there(job, time):
    return job.end is None or time < job.end + job.grace


def lacking(case, windows, jobs, time, usable_only=True):
    """By how many GPUs the jobs and the unused parts of the open reservations exceed what the nodes have."""
    open_now = [each for each in windows if each.start <= time < each.end]
    taken = {node for each in open_now if not each.resources for node in each.nodes}
    pool = {node.name: node for node in case.nodes if node.name not in taken and (node.usable or not usable_only)}
    used = Counter()
    for job in jobs:
        used[job.queue] += sum(dict(a.cost).get(GPU, 0) * a.pods for a in job.assignments if a.node in pool)
    unused = sum(max(0, w.resources[0][1] - sum(used[q] for q in w.queues)) for w in open_now if w.resources)
    return max(0, used.total() + unused - sum(node.allocatable.get(GPU, 0) for node in pool.values()))


def trespasses(case, windows, job, others, now):
    """Whether a job that starts now would take reserved nodes or GPUs at some time before its pods are gone."""
    times = [time for time in {now, *(each.start for each in windows)} if now <= time and is_there(job, time)]
    for time in times:
        barring = (w for w in windows if w.start <= time < w.end and not w.resources and job.queue not in w.queues)
        if any(window.nodes & nodes_of(job) for window in barring):
            return True
        then = [each for each in others if is_there(each, time)]
        if lacking(case, windows, [*then, job], time) > lacking(case, windows, then, time):
            return True
    return False


def test_no_job_starts_where_it_could_overlap_a_window_of_others():
    checked = 0
    for seed, case, now, _, _, state, result in moments():
        others = list(state.allocations)
        for job in (admission.allocation(now) for admission in result.admissions):
            assert not trespasses(case, state.windows, job, others, now), (seed, now, job.id)
            others.append(job)
            checked += bool(state.windows)
        assert not oracle.overcommitted(case, others), (seed, now)
    assert checked > len(all_seeds(30))


def test_a_job_that_evicts_others_may_still_start_once_their_pods_are_gone():
    for seed, case, now, _, _, state, result in moments():
        gone = {victim.id for _, victims in result.preemptions for victim in victims}
        others = [job for job in state.allocations if not job.terminating and job.id not in gone]
        for admission, victims in result.preemptions:
            start = now + max(victim.grace for victim in victims)
            assert not trespasses(case, state.windows, admission.allocation(start), others, start), (seed, now)


def test_no_outsider_that_can_be_evicted_is_left_in_an_open_window():
    checked = 0
    for seed, case, now, _, _, state, _ in moments():
        working = [job for job in state.allocations if not job.terminating]
        evicting = [each for each in state.windows if each.evict or not each.resources]
        for window in (each for each in state.windows if each.evict and each.start <= now):
            outsiders = [job for job in working if job.queue not in window.queues]
            evictable = [job for job in outsiders if job.preemptible and now + job.grace < window.end]
            if not window.resources:
                assert not [job for job in evictable if nodes_of(job) & window.nodes], (seed, now)
            elif now == window.start and not any(job.queue in window.queues for job in working):
                short = lacking(case, evicting, working, now)
                for job in (job for job in evictable if job.start < window.heeded_from):
                    assert lacking(case, evicting, [j for j in working if j is not job], now) == short, (seed, now)
            checked += 1
    assert checked > len(all_seeds(30))


def test_a_window_evicts_only_outsiders_that_it_needs_gone_and_no_sooner_than_it_must():
    checked, times = Counter(), Counter()
    for seed, case, now, _, evicted, state, _ in moments():
        for job, window, _ in evicted:
            assert window.evict and job.preemptible and job.queue not in window.queues, (seed, now)
            assert window.start <= now + job.grace < window.end, (seed, now)
            assert job.end is None or job.end > window.start, (seed, now)
            if window.resources:
                # It is needed at this window's start, or at that of one which takes nodes from under it.
                staying = [each for each in state.allocations if not each.terminating]
                later = {now, *(each.start for each in state.windows if now < each.start <= now + job.grace)}
                assert any(lacking(case, state.windows, [*staying, job], time) for time in later), (seed, now)
            else:
                assert nodes_of(job) & window.nodes, (seed, now)
            times[seed, job.id, window.name] += 1
            checked[bool(window.resources)] += 1
    assert max(times.values()) == 1
    assert min(checked[True], checked[False]) > 0


def test_no_other_queue_evicts_a_job_from_its_own_reserved_nodes():
    for seed, _, now, _, _, state, result in moments():
        for admission, victims in result.preemptions:
            for job in (job for job in victims if job.queue != admission.option.queue):
                own = (w for w in state.windows if w.start <= now and not w.resources and job.queue in w.queues)
                assert not any(nodes_of(job) <= window.nodes for window in own), (seed, now)


def test_a_job_of_one_pod_that_the_windows_let_start_waits_only_behind_another_job():
    checked = 0
    for seed, case, now, _, _, state, result in moments()[::3]:
        if result.admissions or result.nominated or not state.windows:
            continue
        cycle = SchedulingCycle(state, now)
        cycle.run()
        for job in state.pending if not cycle.state.calendar.reservations() else ():
            for option in (each for each in job.options if case.queues[each.queue].backfill != "none"):
                demand, *others = option.gang.demands
                if others or demand.count > 1 or not oracle.fits(case, job, option, state.allocations):
                    continue
                for node in case.nodes:
                    place = Allocation.of_pending(job, option, (assignment(node.name, demand),), now)
                    if oracle.allows(node, demand.rules) and not oracle.overcommitted(
                        case, [*state.allocations, place]
                    ):
                        assert trespasses(case, state.windows, place, state.allocations, now), (seed, now, job.id)
                        checked += 1
    assert checked > 0


def assignment(node, demand):
    return NodeAssignment(node, demand.cost, 1, demand.role)


def test_a_wait_for_a_reservation_names_the_window_or_the_job():
    for seed, _, now, _, _, state, result in moments():
        for wait in (wait for wait in result.waits.values() if wait.reason is Reason.RESERVED):
            assert wait.behind or any(f"reservation {w.name}" in wait.message for w in state.windows), (seed, now, wait)


def test_the_forecast_gives_the_starts_of_the_real_loop():
    checked = 0
    for seed in all_seeds(8):
        random, world = Random(seed), World([8, 8, 4]).queue("a").queue("b", max=12).queue("c")
        for index in range(10):
            minutes, grace = random.choice([10, 30, 60, 120]), random.choice([0, 0, 300])
            task = {"podTemplate": {"spec": {"terminationGracePeriodSeconds": grace}}} if grace else {}
            job = {"gpus": random.choice([1, 2, 4, 8]), "timeLimit": f"{minutes}m", "task": task}
            # A job that is stopped with no grace period takes the loop two passes to see gone, and the forecast one.
            runtime = "30d" if grace else f"{minutes}m"
            world.waiting(random.choice("abc"), f"j{index}", runtime=runtime, **job).advance(1)
        for name in ("first", "second"):
            takes = random.choice([{"nodes": ["n0"]}, {"nodes": ["n1", "n2"]}, {"gpus": 6}, {"gpus": 10}])
            start = 60 * random.randrange(90)
            end, queues = start + 60 * random.randint(10, 90), random.sample("abc", random.randrange(2))
            reserve(world, name, start, end, queues=queues, **takes)
        plan, now = world.plan(), world.clock.now - START
        world.advance(86400)
        for job_id, estimate in plan.estimates.items():
            actual = next(start for start in starts(world, job_id.removeprefix("ml/")) if start >= now)
            assert estimate.start - START == actual, (seed, job_id)
            checked += 1
    assert checked > len(all_seeds(8))
