"""`simulate --score-estimates` on small traces whose answers can be worked out, and on a made-up workload."""

from random import Random

import pytest

from reconciler.analysis.replay import scoring
from reconciler.analysis.replay.engine import replay
from reconciler.commands.simulate.trace import QUEUE, one_pod, one_pool, one_queue
from reconciler.model.replays import RealAttempt, ReplayJob, Request, Scenario
from reconciler.model.scores import EstimateScore, StartError
from tests.support.site import call

EARLIER = [(0, 100), (200, 100), (400, 100)]


def simulated(folder, rows, *flags, processors=1):
    """Each row has a submit time and a run time, and may have a size, a time limit and a user."""
    lines = [f"; MaxProcs: {processors}"]
    for number, row in enumerate(rows, 1):
        submit, seconds, size, limit, user = *row, *(1, 1000, 7)[len(row) - 2 :]
        lines.append(f"{number} {submit} 0 {seconds} {size} -1 -1 {size} {limit} -1 1 {user} 1 1 1 1 -1 -1")
    (folder / "log.swf").write_text("\n".join(lines))
    return call("simulate", "--trace", folder / "log.swf", *flags)


def errors(folder, rows, *flags, **options):
    done = simulated(folder, rows, "--score-estimates", "--format", "json", *flags, **options)
    return done.json["summary"]["medianStartError"]


def test_the_estimates_at_submission_are_compared_with_the_true_start(tmp_path):
    rows = [*EARLIER, (1000, 130), (1010, 5)]
    assert errors(tmp_path, rows) == {"expected": 870, "likely": 30}
    assert "expected start 14m30s, likely start 30s" in simulated(tmp_path, rows, "--score-estimates").out


def test_only_the_jobs_that_have_ended_by_then_are_learnt_from(tmp_path):
    rows = [*EARLIER[:2], (1000, 100), (1010, 100), *((time, 100) for time in range(2000, 4000, 200))]
    assert errors(tmp_path, rows) == {"expected": 900, "likely": None}


def test_a_job_that_has_yet_to_be_submitted_is_not_foreseen(tmp_path):
    rows = [*EARLIER, (1000, 100), (1010, 5), (1100, 20, 1, 20)]
    assert errors(tmp_path, rows, "--sort-policy", "shortest") == {"expected": 880, "likely": 20}


def test_the_users_of_a_trace_are_told_apart(tmp_path):
    others = [(time, 10, 1, 1000, 8) for time in (600, 700, 800)]
    assert errors(tmp_path, [*EARLIER, *others, (1000, 100), (1010, 5)])["likely"] == 0


def test_where_no_job_waits_there_is_no_score(tmp_path):
    assert errors(tmp_path, EARLIER) == {"expected": None, "likely": None}
    assert "No job waited" in simulated(tmp_path, EARLIER, "--score-estimates").out


def test_the_declared_jobs_of_a_repository_cannot_be_scored(tmp_path):
    done = call("simulate", tmp_path, "--score-estimates")
    assert (done.status, "goes with --trace or --history" in done.err) == (2, True)


def scored(*jobs, limit=1000):
    """The score of jobs that each take the whole machine, after three that took 100 seconds."""
    request, scorer = Request((QUEUE,), one_pod({"cpu": 1000}), time_limit=limit), scoring.Scorer()
    rows = [*((f"old-{submit}", submit, seconds, {}) for submit, seconds in EARLIER), *jobs]
    played = [ReplayJob(name, submit, request, (RealAttempt(seconds),), **more) for name, submit, seconds, more in rows]
    replay(Scenario(played, 0), one_queue("fifo", "safe"), one_pool({"cpu": 1000}, 9), on_pass=scorer)
    return scorer.score()


def test_a_job_that_runs_after_another_is_scored_as_of_its_submission():
    score = scored(("first", 1000, 150, {}), ("second", 1010, 5, {"after": (frozenset({"first"}),)}))
    assert score == EstimateScore(1, 1, StartError(1, 850), StartError(1, 50))


def test_behind_a_job_with_no_limit_only_the_likely_start_is_scored():
    score = scored(("first", 1000, 150, {}), ("second", 1010, 5, {}), limit=None)
    assert score == EstimateScore(1, 1, StartError(0, None), StartError(1, 50))


def test_of_many_jobs_an_even_sample_is_scored(monkeypatch):
    monkeypatch.setattr(scoring, "MAX_SAMPLE", 10)
    assert scored(*((f"job-{n:02}", 1000, 100, {}) for n in range(27))).jobs == 8


def test_a_long_backlog_thins_the_whole_sample(monkeypatch):
    jobs = [(f"job-{n:02}", 1001 + n, 100, {}) for n in range(21)]
    assert scored(*jobs).jobs == 20
    monkeypatch.setattr(scoring, "MAX_PLAYED", 150)
    score = scored(*jobs)
    assert (score.jobs, score.expected.jobs, score.likely.median) == (10, 10, 0)


def made_up(jobs, seed):
    """Users who keep to one kind of job for a while, with run times that scatter, early failures and round limits."""
    random, habits, time = Random(seed), {}, 0
    for _ in range(jobs):
        user, time = random.randrange(8), time + round(random.expovariate(1 / 1500))
        if user not in habits or random.random() < 0.05:
            usual = random.uniform(600, 7200)
            habits[user] = usual, 2 ** random.randrange(5), 3600 * (1 + int(usual * random.uniform(1, 5)) // 3600)
        usual, size, limit = habits[user]
        seconds = 30 if random.random() < 0.1 else usual * random.lognormvariate(0, 0.4)
        yield time, min(limit, round(seconds)), size, limit, user


@pytest.mark.parametrize("policy", ["fifo", pytest.param("shortest", marks=pytest.mark.long)])
def test_on_a_made_up_workload_likely_starts_are_closer_and_scoring_changes_no_start(tmp_path, policy):
    rows, flags = list(made_up(200, 1)), ("--format", "json", "--sort-policy", policy)
    result = simulated(tmp_path, rows, "--score-estimates", *flags, processors=32).json
    error, _ = result["summary"].pop("medianStartError"), result["summary"].pop("scoredJobs")
    assert error["likely"] < 0.55 * error["expected"]
    assert result == simulated(tmp_path, rows, *flags, processors=32).json
