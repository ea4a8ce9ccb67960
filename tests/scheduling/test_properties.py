"""What holds of every pass, whatever the cluster, the queues and the jobs."""

from collections import Counter
from functools import cache
from itertools import islice
from random import Random

from reconciler.analysis.timeline import Timeline
from reconciler.model.phases import Reason
from reconciler.scheduling.backfill import UNKNOWN
from reconciler.scheduling.scheduler import SchedulingCycle, schedule
from reconciler.scheduling.types import Allocation, Upcoming
from tests.scheduling import oracle
from tests.scheduling.scenarios import all_seeds, flavor_scenario, gated_scenario, moments, scenario, user_scenario

SEEDS = sorted({*all_seeds(120), 153, 357})
"""The last two are among the few in which a further cycle at the same instant admits more."""


@cache
def schedules():
    """Each moment of each scenario, with the scheduler's result."""
    cases = [(seed, scenario(seed)) for seed in SEEDS] + [
        (f"gated {seed}", gated_scenario(seed)) for seed in all_seeds(80)
    ]
    cases += [(f"users {seed}", user_scenario(seed)) for seed in all_seeds(40)]
    cases += [(f"flavors {seed}", flavor_scenario(seed)) for seed in all_seeds(30)]
    return [(seed, case, *moment) for seed, case in cases for moment in islice(moments(case), 500)]


@cache
def passes():
    """The same moments, each with the result and the reservations of its first cycle."""
    found = []
    for seed, case, state, now, _ in schedules():
        cycle = SchedulingCycle(state, now)
        found.append((seed, case, state, now, cycle.run(), cycle.state.calendar.reservations()))
    return found


def started(result, now):
    return [admission.allocation(now) for admission in result.admissions]


def there_at(time, now, state, result):
    """The jobs that may still have pods at a time, if each takes its whole limit and its whole grace period."""
    victims = {victim.id for preemption in result.preemptions for victim in preemption.victims}
    jobs = [job for job in (*state.allocations, *started(result, now)) if job.id not in victims]
    return [job for job in jobs if job.end is None or job.end + job.grace > time]


def nominated(preemptions, now):
    return [preemption.admission.allocation(now) for preemption in preemptions]


def staying(state, preemptions=()):
    victims = {victim.id for preemption in preemptions for victim in preemption.victims}
    return [job for job in state.allocations if not job.terminating and job.id not in victims]


def is_gated(case, state, job, option, others, now):
    """Whether a gate keeps the job from starting in this queue beside the other allocations."""
    own = Allocation.of_pending(job, option, (), now)
    is_full = oracle.at_max_parallel(job, others) or oracle.over_per_user(case, job.user, option, others)
    return is_full or oracle.over_budget(case, state.past, own, others, now)


def test_no_node_or_queue_is_overcommitted_now_or_once_the_victims_are_gone():
    for seed, case, state, now, result in schedules():
        assert not oracle.overcommitted(case, [*state.allocations, *started(result, now)]), seed
    for seed, case, state, now, result, _ in passes():
        then = staying(state, result.preemptions) + started(result, now) + nominated(result.preemptions, now)
        assert not oracle.overcommitted(case, then), seed


def test_a_gang_is_placed_whole_on_nodes_that_it_may_use():
    for seed, case, _, _, result, _ in passes():
        nodes = {node.name: node for node in case.nodes}
        for _, option, assignments, *_ in (*result.admissions, *(each.admission for each in result.preemptions)):
            for demand in option.gang.demands:
                own = [assignment for assignment in assignments if assignment.role == demand.role]
                assert sum(assignment.pods for assignment in own) == demand.count, seed
                assert all(oracle.allows(nodes[assignment.node], demand.rules) for assignment in own), seed
            assert (
                len(
                    {
                        nodes[assignment.node].labels.get(option.gang.topology and option.gang.topology.required)
                        for assignment in assignments
                    }
                )
                == 1
            ), seed


def test_a_job_that_is_not_preemptible_never_borrows():
    checked = 0
    for seed, case, state, now, result, _ in passes():
        others = staying(state, result.preemptions)
        for job in started(result, now):
            names = oracle.lineage(case, job.queue)
            assert job.preemptible or oracle.guaranteed(case, names, job, others), seed
            others.append(job)
            checked += not job.preemptible
    assert checked > 10


def test_every_job_starts_once_or_waits_with_a_reason():
    for seed, _, state, _, result in schedules():
        told = [admission.job.id for admission in result.admissions] + list(result.waits)
        assert sorted(told) == sorted(job.id for job in state.pending), seed


def test_no_job_starts_or_preempts_past_a_gate():
    checked = Counter()
    for seed, case, state, now, result in schedules():
        chosen = [*result.admissions, *(each.admission for each in result.preemptions)]
        for job, option, *_ in chosen:
            others = [*state.allocations, *(each.allocation(now) for each in chosen if each.job is not job)]
            assert not is_gated(case, state, job, option, others, now), seed
            checked.update(budget=bool(oracle.budgeted(case, option)), matrix=bool(job.max_parallel))
            checked.update(user=bool(job.user and case.queues[option.queue].per_user))
    assert min(checked["budget"], checked["matrix"], checked["user"]) > len(SEEDS)


def test_a_job_that_waits_at_a_gate_reserves_nothing_and_blocks_nobody():
    checked = 0
    for (seed, case, state, now, result), (*_, reservations) in zip(schedules(), passes(), strict=True):
        in_the_way = {wait.behind for wait in result.waits.values()}
        in_the_way |= {each.job.id for each in reservations}
        for job in state.pending:
            if all(is_gated(case, state, job, option, state.allocations, now) for option in job.options):
                assert job.id not in in_the_way, seed
                checked += 1
    assert checked > 100


def test_a_wait_names_a_gate_exactly_when_that_keeps_the_job_out():
    checked = Counter()
    for seed, case, state, now, result in schedules():
        # A job that is nominated counts at the gates, and the result does not say where an earlier nominee will run.
        if any(wait.reason is Reason.AWAITING_EVICTION for wait in result.waits.values()):
            continue
        others = [*state.allocations, *started(result, now)]
        for job in state.pending:
            wait, option = result.waits.get(job.id), job.options[0]
            if wait and oracle.is_uniform(job) and oracle.fits_on_nodes(case, option, []):
                over = oracle.over_budget(case, state.past, Allocation.of_pending(job, option, (), now), others, now)
                full = not over and oracle.at_max_parallel(job, others)
                assert (wait.reason is Reason.BUDGET_EXCEEDED, "maxParallel" in wait.message) == (over, full), seed
                limited = oracle.over_per_user(case, job.user, option, others)
                assert (wait.reason is Reason.QUOTA_EXCEEDED and f"user {job.user} " in wait.message) == limited, seed
                checked.update(budget=over, matrix=full, user=limited)
    assert min(checked["budget"], checked["matrix"], checked["user"]) > 100


def test_every_victim_is_one_that_the_rules_allow():
    checked = Counter()
    for seed, case, state, now, result, reservations in passes():
        # The result does not say which admissions came first, so each side gets the benefit of the doubt.
        most = staying(state) + started(result, now) + [each.job for each in reservations if each.time == now]
        for index, ((job, option, *_), victims) in enumerate(result.preemptions):
            least, ours = staying(state, result.preemptions[: index + 1]), oracle.lineage(case, option.queue)
            for victim in victims:
                most.remove(victim)
                queue, theirs = case.queues[victim.queue], oracle.lineage(case, victim.queue)
                assert job.may_preempt and victim.preemptible and now >= victim.start + queue.min_runtime, seed
                checked[victim.queue == option.queue] += 1
                if victim.queue == option.queue:
                    assert queue.preempt_lower_priority and victim.priority < job.priority, seed
                else:
                    assert oracle.guaranteed(case, set(ours) - set(theirs), option, least), seed
                    assert not oracle.guaranteed(case, set(theirs) - set(ours), victim, most), seed
    assert min(checked[True], checked[False]) > 10


def test_no_victim_could_be_spared():
    checked = 0
    for seed, case, state, now, result, reservations in passes():
        for index, ((job, option, *_), victims) in enumerate(result.preemptions):
            others = staying(state, result.preemptions[: index + 1]) + started(result, now)
            others += [each.job for each in reservations if each.job.id != job.id]
            for victim in victims if oracle.is_uniform(job) else ():
                assert not oracle.fits(case, job, option, [*others, victim]), seed
                checked += 1
    assert checked > 10


def test_what_is_reserved_is_still_there_at_its_time_whatever_the_pass_starts():
    for seed, case, state, now, result, reservations in passes():
        is_preempting = result.preemptions or any(job.has_preempted for job in state.pending)
        for time in {each.time for each in reservations if each.time < UNKNOWN}:
            # A preemptor's nodes are reserved from now on, but it takes them only once its victims are gone.
            then = [job for job in there_at(time, now, state, result) if not (job.terminating and is_preempting)]
            then += [each.job for each in reservations if each.booking.start <= time < each.booking.end]
            assert not oracle.overcommitted(case, then), seed


def test_no_job_starts_that_would_leave_a_reservation_too_little_of_its_users_limit():
    checked = 0
    for seed, case, state, now, result, reservations in passes():
        is_preempting = result.preemptions or any(job.has_preempted for job in state.pending)
        for each in reservations:
            if each.time < UNKNOWN and each.job.user and not is_preempting:
                options = next(job.options for job in state.pending if job.id == each.job.id)
                option = next(option for option in options if option.queue == each.job.queue)
                then = there_at(each.time, now, state, result)
                assert not oracle.over_per_user(case, each.job.user, option, then), seed
                checked += 1
    assert checked > 100


def test_the_first_reservation_is_for_the_earliest_time_at_which_the_job_fits():
    checked = 0
    for seed, case, state, now, result, reservations in passes():
        if not reservations or result.preemptions or any(job.has_preempted for job in state.pending):
            continue
        reserved = reservations[0].job
        job = next(job for job in state.pending if job.id == reserved.id)
        option = next(option for option in job.options if option.line == (reserved.queue, reserved.flavor))
        if oracle.is_uniform(job):
            running = there_at(now, now, state, result)
            times = sorted({now, *(each.end + each.grace for each in running if each.end is not None)})
            left = {time: there_at(time, now, state, result) for time in times}
            earliest = next((time for time in times if oracle.fits(case, job, option, left[time])), UNKNOWN)
            assert min(reservations[0].time, UNKNOWN) == earliest, seed
            checked += 1
    assert checked > 100


def test_a_job_that_fits_waits_only_for_a_reservation_or_a_blocked_queue():
    checked = 0
    for seed, case, state, now, result, reservations in passes():
        running = [*state.allocations, *started(result, now)]
        for job in state.pending if not reservations else ():
            if oracle.is_uniform(job) and job.id not in {each.id for each in running}:
                options = [option for option in job.options if case.queues[option.queue].backfill != "none"]
                options = [option for option in options if not is_gated(case, state, job, option, running, now)]
                assert not any(oracle.fits(case, job, option, running) for option in options), seed
                checked += len(options)
    assert checked > 100


def test_a_job_starts_in_a_later_flavor_only_if_no_earlier_one_would_have_taken_it():
    checked = 0
    for seed, case, state, now, result, reservations in passes():
        if reservations or any(queue.backfill == "none" for queue in case.queues.values()):
            continue
        running = list(state.allocations)
        for admission in result.admissions:
            job, chosen = admission.job, admission.option
            if chosen.flavor and oracle.is_uniform(job) and not job.has_preempted:
                for earlier in job.options[: job.options.index(chosen)]:
                    is_open = not is_gated(case, state, job, earlier, running, now)
                    assert not (is_open and oracle.fits(case, job, earlier, running)), seed
                    checked += 1
            running.append(admission.allocation(now))
    assert checked > 10


def test_no_job_holds_two_reservations_and_no_line_more_than_one():
    for seed, _, _, _, _, reservations in passes():
        lines = [(each.job.queue, each.job.flavor) for each in reservations if each.entitlement != "preemptor"]
        assert (len({each.job.id for each in reservations}), len(set(lines))) == (len(reservations), len(lines)), seed


def test_a_plan_leaves_nothing_for_the_same_instant_to_start():
    for seed, case, state, now, result in schedules():
        if result.admissions and not result.preemptions:
            waiting = [job for job in state.pending if job.id in result.waits]
            again = schedule(case.state([*state.allocations, *started(result, now)], waiting, state.past), now)
            assert again.preemptions or not again.admissions, seed


def test_a_fixed_set_of_jobs_settles_even_if_none_ever_ends():
    # Budgets are left out: a job that ran past its limit for ever would make each new day worth a pass.
    for seed, case in (
        *((each, scenario(each)) for each in SEEDS),
        *((each, user_scenario(each)) for each in all_seeds(40)),
        *((each, flavor_scenario(each, budgets=False)) for each in all_seeds(30)),
    ):
        timeline = Timeline(case.state([], []), 0, [Upcoming(j, j.first_seen) for j in case.jobs], lambda _: None)
        assert len(list(islice(timeline, 1000))) < 1000, seed


def test_the_order_of_nodes_queues_and_jobs_changes_nothing():
    for seed, case, state, now, result in schedules()[::3]:
        nodes, queues, running, waiting = (
            Random(seed).sample(each, len(each))
            for each in (case.nodes, list(case.queues.items()), state.allocations, state.pending)
        )
        shuffled = case._replace(nodes=nodes, queues=dict(queues)).state(running, waiting, state.past)
        assert schedule(shuffled, now) == result, seed
