"""The rule by which run times are predicted, and the bounds on what is kept."""

from dataclasses import replace

import pytest

from reconciler.model.ended_attempts import new_run_times
from reconciler.model.phases import Cause, Phase
from reconciler.model.records import Attempt, Record
from reconciler.model.run_times import MAX_KEPT, MAX_KEPT_ALIKE, Predictor, RunTime, RunTimes, Traits
from tests.support.site import GPU

JOB = Traits("a", "first", "", 1000, 8000)


def took(*seconds, **traits):
    return [RunTime(each, JOB._replace(**traits)) for each in seconds]


def predicted(ended, age=0, **traits):
    return Predictor(RunTimes().after(ended)).seconds(JOB._replace(**traits), age)


def test_it_takes_three_attempts_and_goes_by_the_median_of_the_latest_five():
    assert predicted(took(10, 20)) is None
    assert predicted(took(10, 900, 20)) == 20
    assert predicted(took(900, 900, 900, 900, 900, 10, 30, 20)) == 30


def test_a_running_job_is_compared_only_with_attempts_that_lasted_longer():
    ended = took(500, 600, 700, 10, 20, 30)
    assert [predicted(ended, age) for age in (5, 30, 500)] == [30, 600, None]


def test_the_narrowest_group_with_enough_attempts_counts():
    groups = [
        took(1, 1, 1, series="ml/sweep"),
        took(*[2] * 5),
        took(*[3] * 5, size=1000),
        took(*[8] * 5, time_limit=2000),
        took(*[5] * 5, user="second"),
    ]
    found = [predicted([each for group in groups[first:] for each in group], series="ml/sweep") for first in range(5)]
    assert found == [1, 2, 3, 4, 5]


def test_nothing_is_guessed_from_others_jobs_in_another_queue_or_under_another_limit():
    assert predicted(took(5, 5, 5, user="second", queue="b")) is None
    assert predicted(took(5, 5, 5, user="second", time_limit=60)) is None
    assert predicted(took(5, 5, 5, user="", queue="b"), user="") is None


def test_without_a_limit_on_either_side_run_times_count_as_they_are():
    assert predicted(took(5, 6, 7), time_limit=None) == predicted(took(5, 6, 7, time_limit=None)) == 6


def test_what_is_kept_is_bounded_and_one_matrix_does_not_push_out_the_rest():
    known = RunTimes().after(took(1, 2, 3, user="second")).after(took(*range(5000), series="ml/sweep"))
    assert [each.seconds for each in known.attempts] == [1, 2, 3, *range(5000 - MAX_KEPT_ALIKE, 5000)]
    known = known.after(RunTime(n, JOB._replace(time_limit=n)) for n in range(3000))
    assert [each.seconds for each in known.attempts] == list(range(3000 - MAX_KEPT, 3000))


def test_the_times_of_a_schedule_are_one_series():
    ids = ("ml/nightly-20270115-0200", "ml/nightly-20270116-0200")
    assert {Traits.of(each, "", "a", "", None, {}).series for each in ids} == {"ml/nightly"}


ENDED = Attempt(1, 1, "a", 100, end=160, outcome=Phase.SUCCEEDED, time_limit=1000, requests={GPU: 8000, "cpu": 1})
RECORD = Record("ml/job", Phase.SUCCEEDED, 1, "a", 0, user="First", attempts=(ENDED,))


def test_an_attempt_is_learnt_from_once():
    running = replace(RECORD, attempts=(replace(ENDED, end=None, outcome=None),))
    assert new_run_times([(None, running), (running, RECORD), (RECORD, RECORD)]) == took(60)


@pytest.mark.parametrize(
    ("fields", "is_learnt"),
    [
        ({"outcome": Phase.FAILED, "reason": "OOMKilled"}, True),
        ({"outcome": Phase.FAILED, "reason": Cause.TIME_LIMIT}, True),
        *(({"reason": each}, False) for each in (Cause.EVICTED, Cause.DISRUPTED, Cause.STOPPED, Cause.PAUSED)),
        ({"outcome": Phase.LOST}, False),
        ({"unstarted": True}, False),
        ({"adopted": True}, False),
    ],
)
def test_only_an_attempt_that_ran_its_course_is_learnt_from(fields, is_learnt):
    assert bool(new_run_times([(None, replace(RECORD, attempts=(replace(ENDED, **fields),)))])) == is_learnt


def test_a_session_is_not_learnt_from():
    assert not new_run_times([(None, replace(RECORD, session=True))])


def test_a_run_time_or_a_limit_that_cannot_be_true_is_not_learnt():
    traits = Traits("a", "first", "", None, 1000)
    sound = RunTime(60, traits)
    damaged = [RunTime(-1, traits), RunTime(10**400, traits), RunTime(60, traits._replace(time_limit=-5))]
    assert RunTimes().after([sound, *damaged]).attempts == (sound,)
