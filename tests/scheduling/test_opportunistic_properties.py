"""What holds of opportunistic backfill, whatever the cluster, the queues and the jobs."""

from collections import Counter
from dataclasses import replace
from functools import cache
from itertools import islice
from random import Random

from reconciler.analysis.timeline import Timeline
from reconciler.model.pods import Demand, NodeRules, amounts
from reconciler.model.queues import Queue
from reconciler.scheduling.scheduler import SchedulingCycle
from reconciler.scheduling.types import UNKNOWN, Gang, Option, PendingJob, Upcoming
from tests.scheduling import oracle
from tests.scheduling.scenarios import (
    all_seeds,
    flavor_scenario,
    gated_scenario,
    moments,
    scenario,
    units,
    user_scenario,
)

_SIZE = units(8, cpu=64, memory=256, pods=110)
_LONGEST_GRACE = 5


def opportunistic(case, seed):
    """The scenario on two or three full nodes, with most queues opportunistic and a few jobs that must not start so."""
    random = Random(f"opportunistic {seed}")
    queues = {
        name: replace(queue, backfill="opportunistic") if random.random() < 0.8 else queue
        for name, queue in case.queues.items()
    }
    nodes = [
        replace(node, allocatable=_SIZE, taints=(), usable=True) for node in case.nodes[-random.choice((2, 2, 3)) :]
    ]
    jobs = [job._replace(safe_only=random.random() < 0.1) for job in case.jobs]
    return case._replace(nodes=nodes, foreign={}, queues=queues, jobs=jobs)


def crowded(seed):
    """The seed's queues, with large jobs that wait behind small ones, and with small ones that are too long to pass."""
    random, case = Random(f"crowded {seed}"), scenario(seed)
    leaves, jobs = sorted({job.options[0].queue for job in case.jobs})[:2], []
    for index in range(16):
        pods, gpus = random.choice([(1, 1), (1, 2), (1, 3), (1, 4), (1, 8), (2, 8)])
        gang = Gang((Demand("worker", pods, amounts(units(gpus)), NodeRules()),))
        option = Option(
            random.choice(leaves), gang, random.choice([None, 20, 60, 200, 400]), random.choice([0, 0, _LONGEST_GRACE])
        )
        jobs.append(PendingJob(f"j{index:02}", (option,), 100, index * 5, random.random() < 0.9))
    return case._replace(jobs=jobs)


@cache
def schedules():
    """Each moment of each scenario, with the scheduler's result."""
    kinds = {crowded: 25, scenario: 8, gated_scenario: 4, user_scenario: 4, flavor_scenario: 4}
    cases = {(kind.__name__, n): opportunistic(kind(n), n) for kind, count in kinds.items() for n in all_seeds(count)}
    return [(seed, case, *moment) for seed, case in cases.items() for moment in islice(moments(case), 500)]


def protected(state):
    return [job for job in state.allocations if not job.opportunistic]


def test_no_node_queue_or_gate_is_overcommitted():
    for seed, case, state, now, result in schedules():
        started = [each.allocation(now) for each in result.admissions]
        assert not oracle.overcommitted(case, [*state.allocations, *started]), seed
        victims = {victim.id for each in result.preemptions for victim in each.victims}
        staying = [job for job in state.allocations if not job.terminating and job.id not in victims]
        nominated = [each.admission.allocation(now) for each in result.preemptions]
        assert not oracle.overcommitted(case, [*staying, *started, *nominated]), seed
        for admission, own in zip(result.admissions, started, strict=True):
            others = [*state.allocations, *(each for each in started if each is not own)]
            assert not oracle.at_max_parallel(admission.job, others), seed
            assert not oracle.over_per_user(case, own.user, admission.option, others), seed
            assert not oracle.over_budget(case, state.past, own, others, now), seed


def test_only_a_job_that_may_starts_so_and_only_past_an_opportunistic_queue():
    checked = 0
    for seed, case, state, _, result in schedules():
        queues_of = {job.id: {option.queue for option in job.options} for job in state.pending}
        for job, option, _, _, could_delay in result.admissions:
            if could_delay:
                assert job.preemptible and not job.safe_only, seed
                assert case.queues[option.queue].backfill == "opportunistic", seed
                assert "opportunistic" in {case.queues[name].backfill for name in queues_of[could_delay]}, seed
                checked += 1
    assert checked > 25


def test_the_first_job_that_safe_would_start_starts_or_is_nominated():
    """`safe` is the same pass with no opportunistic attempt. Gates count those, and grace periods may forbid a wait."""
    checked = Counter()
    for seed, _, state, now, _ in schedules():
        is_plain = seed[0] not in ("gated_scenario", "user_scenario") and not state.tree.has_budgets
        if is_plain and any(job.opportunistic for job in state.allocations):
            gone = [job._replace(grace=0) if job.opportunistic else job for job in state.allocations]
            pending = [job._replace(safe_only=True) for job in state.pending]
            safe = SchedulingCycle(replace(state, allocations=protected(state), pending=pending), now).run()
            real = SchedulingCycle(replace(state, allocations=gone, pending=pending), now).run()
            if not (safe.nominated or any(job.has_preempted for job in pending)):
                assert bool(safe.admissions) == bool(real.admissions or real.nominated), seed
                assert all(victim.opportunistic for each in real.preemptions[:1] for victim in each.victims), seed
                checked.update(evicts=bool(real.preemptions), waits=not safe.admissions)
    assert min(checked["evicts"], checked["waits"]) > 5


def test_a_reservation_is_for_the_time_that_it_would_have_without_those_attempts():
    def first_time(state, now):
        cycle = SchedulingCycle(replace(state, pending=[job._replace(safe_only=True) for job in state.pending]), now)
        result = cycle.run()
        is_quiet = not (result.admissions or result.nominated)
        return {each.job.id: min(each.time, UNKNOWN) for each in cycle.state.calendar.reservations()[:1] if is_quiet}

    checked = 0
    for seed, _, state, now, _ in schedules():
        if seed[0] in ("crowded", "scenario") and any(job.opportunistic for job in state.allocations):
            real, safe = first_time(state, now), first_time(replace(state, allocations=protected(state)), now)
            for job_id in real.keys() & safe.keys():
                assert real[job_id] == safe[job_id], seed
                checked += 1
    assert checked > 25


def played(case, runtimes):
    """The attempts of each job, when all run for as long as `runtimes` says."""
    upcoming, attempts = [Upcoming(job, job.first_seen) for job in case.jobs], {}
    timeline = Timeline(
        case.state([], []), 0, upcoming, lambda job: min(job.start + runtimes[job.id], job.end or UNKNOWN)
    )
    for started in islice(timeline, 5000):
        for job in started:
            attempts.setdefault(job.id, []).append(job)
    return attempts, timeline


def test_every_job_that_safe_would_finish_finishes_and_gives_way_at_most_once():
    checked = 0
    for seed in all_seeds(10):
        case, random = opportunistic(crowded(seed), seed), Random(seed)
        runtimes = {job.id: random.randint(1, 200) for job in case.jobs}
        attempts, timeline = played(case, runtimes)
        _, safe = played(case._replace(jobs=[job._replace(safe_only=True) for job in case.jobs]), runtimes)
        assert not timeline.running and timeline.pending.keys() == safe.pending.keys(), seed
        for own in attempts.values():
            assert sum(each.opportunistic for each in own) <= 1, seed
            checked += len(own) > 1 and own[0].opportunistic
    assert checked > 5


def test_the_job_that_is_first_passed_starts_no_later_than_under_safe_but_for_a_grace_period():
    """Up to that start the two histories are the same. There is one queue, and every job takes its whole limit."""
    checked = 0
    for seed in all_seeds(15):
        case = opportunistic(crowded(seed), seed)._replace(queues={"a": Queue("a", "ml", backfill="opportunistic")})
        limited = (job.options[0]._replace(queue="a", time_limit=job.options[0].time_limit or 300) for job in case.jobs)
        jobs = [job._replace(options=(each,), preemptible=True) for job, each in zip(case.jobs, limited, strict=True)]
        runtimes = dict.fromkeys((job.id for job in jobs), 400)
        attempts, _ = played(case._replace(jobs=jobs), runtimes)
        safe, _ = played(case._replace(jobs=[job._replace(safe_only=True) for job in jobs]), runtimes)
        if passes := [own[0].start for own in attempts.values() if own[0].opportunistic]:
            head = min(job_id for job_id, own in safe.items() if own[0].start > min(passes))
            assert attempts[head][0].start <= safe[head][0].start + _LONGEST_GRACE, seed
            checked += 1
    assert checked > 5
