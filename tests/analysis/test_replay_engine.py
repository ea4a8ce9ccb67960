"""The engine that plays jobs with known arrivals and run times."""

from random import Random

import pytest

from reconciler.analysis.replay.engine import replay
from reconciler.model.phases import Cause, Phase
from reconciler.model.pods import PodSet, PodShape, amounts
from reconciler.model.quantities import UNIT
from reconciler.model.queues import Queue
from reconciler.model.replays import RealAttempt, ReplayJob, Request, Scenario, Underway
from reconciler.model.snapshot import Node, Snapshot
from reconciler.model.specs import Specs
from tests.support.site import GPU

ZERO = 1_800_000_000
QUEUES = (Queue("a", "a"), Queue("b", "b", min={GPU: 8 * UNIT}))
EVICTED = RealAttempt(40, Phase.TERMINATED, Cause.EVICTED)


def request(gpus=8, pods=1, queue="a", **fields):
    return Request((queue,), (PodSet("w", pods, PodShape(pod_requests=amounts({GPU: gpus * UNIT}))),), **fields)


def job(name, submit, *attempts, asks=None, **fields):
    real = tuple(RealAttempt(each) if isinstance(each, int) else each for each in attempts)
    return ReplayJob(name, ZERO + submit, asks or request(), real, **fields)


def play(*jobs, queues=QUEUES, nodes=1, **fields):
    snapshot = Snapshot(nodes=tuple(Node(f"n{i}", {GPU: 8 * UNIT, "pods": 99 * UNIT}) for i in range(nodes)))
    return replay(Scenario(jobs, ZERO, **fields), Specs(queues={queue.name: queue for queue in queues}), snapshot)


def spans(history):
    return [[(span.start, span.end) for span in each.attempts] for each in history.jobs]


@pytest.mark.parametrize(("total_time", "second"), [(None, (90, 190)), (1000, (90, 160))])
def test_an_evicted_job_starts_over_unless_it_resumes(total_time, second):
    history = play(job("x", 0, 100, asks=request(total_time=total_time)), job("y", 30, 60, asks=request(queue="b")))
    assert spans(history) == [[(0, 30), second], [(30, 90)]]
    assert [span.evicted for span in history.jobs[0].attempts] == [True, False]


def test_a_victim_holds_its_node_for_its_grace_period():
    history = play(job("x", 0, 100, asks=request(grace=20)), job("y", 30, 60, asks=request(queue="b")))
    assert spans(history) == [[(0, 50), (110, 210)], [(50, 110)]]


@pytest.mark.parametrize(("total_time", "end"), [(None, 100), (1000, 140)])
def test_a_real_eviction_is_not_played_and_its_time_is_work_only_for_a_job_that_resumes(total_time, end):
    assert spans(play(job("x", 0, EVICTED, 100, asks=request(total_time=total_time)))) == [[(0, end)]]


def test_a_failure_that_was_retried_is_played_and_the_last_attempt_gives_the_phase():
    history = play(job("x", 0, RealAttempt(10, Phase.FAILED), RealAttempt(20, Phase.FAILED, "OOMKilled")))
    assert (spans(history), history.jobs[0].phase, history.jobs[0].reason) == (
        [[(0, 10), (10, 30)]],
        "Failed",
        "OOMKilled",
    )


def test_the_default_limit_of_the_queue_cuts_a_job_off_and_gives_one_that_resumes_turns():
    queues = [Queue("a", "a", max_time_limit=60)]
    cut, turns = (play(job("x", 0, 100, asks=request(total_time=total)), queues=queues) for total in (None, 500))
    assert (spans(cut), cut.jobs[0].reason) == ([[(0, 60)]], Cause.TIME_LIMIT)
    assert (spans(turns), turns.jobs[0].phase) == ([[(0, 60), (60, 100)]], Phase.SUCCEEDED)


def test_dependencies_and_max_parallel_hold():
    trials = [job(f"t{i}", 0, 10, asks=request(1), parent="t", max_parallel=2) for i in range(3)]
    last = job("z", 0, 5, asks=request(1), after=(frozenset({"t0", "t1", "t2", "unknown"}),))
    assert spans(play(*trials, last)) == [[(0, 10)], [(0, 10)], [(10, 20)], [(20, 25)]]


@pytest.mark.parametrize(
    ("kept_back", "order"), [({"holds": ((ZERO, ZERO + 50),)}, "xyz"), ({"not_before": ZERO + 50}, "xzy")]
)
def test_a_held_job_keeps_its_place_in_line_and_one_with_a_later_time_does_not(kept_back, order):
    history = play(job("x", 0, 100), job("y", 1, 10, **kept_back), job("z", 2, 10))
    assert "".join(each.id for each in sorted(history.jobs, key=lambda each: each.attempts[0].start)) == order


def test_a_job_that_is_withdrawn_ends_then_whether_it_runs_or_waits():
    history = play(job("x", 0, withdrawn=ZERO + 70), job("y", 1, withdrawn=ZERO + 20), job("z", 2, 10))
    assert spans(history) == [[(0, 70)], [], [(70, 80)]]
    assert [each.phase for each in history.jobs] == [Phase.TERMINATED, Phase.TERMINATED, Phase.SUCCEEDED]


def test_a_job_that_is_underway_keeps_its_node_even_if_its_queue_is_gone():
    running = job("x", -60, 100, asks=request(queue="gone"), underway=Underway(ZERO - 50, "gone", "", {"w": {"n1": 1}}))
    history = play(running, job("y", 0, 10, asks=request(pods=2)), nodes=2)
    assert (spans(history), history.jobs[0].attempts[0].nodes) == ([[(-50, 50)], [(50, 60)]], ("n1",))


@pytest.mark.parametrize(
    ("asks", "cause"), [(request(queue="gone"), "queue gone is not declared"), (request(9), "9 nvidia")]
)
def test_a_job_that_can_never_start_gets_a_warning_and_keeps_nobody_waiting(asks, cause):
    history = play(job("x", 0, 10, asks=asks), job("y", 5, 10, after=(frozenset({"x"}),)))
    assert (spans(history), history.jobs[0].phase) == ([[], [(5, 15)]], Phase.QUEUED)
    assert [cause in each.message for each in history.diagnostics] == [True]


def test_jobs_follow_a_queue_that_was_renamed():
    assert play(job("x", 0, 10, asks=request(queue="old")), renames={"old": "a"}).jobs[0].attempts[0].queue == "a"


def test_a_replay_that_is_cut_off_says_what_runs_and_why_the_rest_waits():
    history = play(job("x", 0, RealAttempt(10, None)), job("y", 1, 10), until=ZERO + 50)
    assert spans(history) == [[(0, 50)], []]
    assert [(each.phase, each.reason) for each in history.jobs] == [("Running", ""), ("Queued", "NoCapacity")]


def random_job(random, number):
    submit = random.randrange(600)
    asks = request(
        random.choice((1, 4, 8, 9)),
        random.choice((1, 1, 2)),
        random.choice("ab"),
        time_limit=random.choice((None, 70, 300)),
        total_time=random.choice((None, None, 400)),
        grace=random.choice((0, 15)),
    )
    earlier = random.choices(
        (EVICTED, RealAttempt(20, Phase.FAILED), RealAttempt(5, Phase.TERMINATED, Cause.DISRUPTED)),
        k=random.randrange(3),
    )
    hold = ZERO + submit + random.randrange(100)
    return job(
        f"j{number}",
        submit,
        *earlier,
        random.randrange(150),
        asks=asks,
        after=(frozenset({f"j{random.randrange(number)}"}),) if number and random.random() < 0.3 else (),
        withdrawn=ZERO + submit + random.randrange(400) if random.random() < 0.2 else None,
        holds=((hold, random.choice((hold + 50, hold + 50, None))),) if random.random() < 0.2 else (),
    )


@pytest.mark.parametrize("seed", range(10))
def test_no_mix_of_jobs_overfills_the_nodes_or_runs_out_of_turn(seed):
    random = Random(seed)
    jobs = [random_job(random, number) for number in range(20)]
    history = play(*jobs, nodes=2)
    results = {each.id: each for each in history.jobs}
    every = [span for each in history.jobs for span in each.attempts]
    assert len(every) > 5
    for time in {span.start for span in every}:
        assert sum(span.requests[GPU] for span in every if span.start <= time < span.end) <= 16 * UNIT
    for given, result in zip(jobs, history.jobs, strict=True):
        times = [result.submit, *(time for span in result.attempts for time in (span.start, span.end))]
        assert times == sorted(times)
        assert given.withdrawn is None or times[-1] <= given.withdrawn - ZERO
        assert result.phase is not Phase.QUEUED or result.reason
        for start in (ZERO + span.start for span in result.attempts):
            assert not any(since <= start and (until is None or start < until) for since, until in given.holds)
            awaited = (span for names in given.after for name in names for span in results[name].attempts)
            assert all(ZERO + span.end <= start for span in awaited)
