"""The stored snapshot tells of jobs that wind down or skipped the line as the cluster does."""

from reconciler.analysis.forecast import forecast
from reconciler.cluster.simulated.api import SimulatedApi
from reconciler.model.objects import BATCH_JOB
from reconciler.model.times import DAY, MINUTE
from tests.support.statuses import end_role, tasks
from tests.support.submissions import batch


def assert_offline_is_live(world):
    offline, live = forecast(world.offline().decision), world.plan()
    assert (offline.jobs, offline.estimates, offline.queues) == (live.jobs, live.estimates, live.queues)


def test_a_job_that_waits_for_roles_to_finish_is_expected_when_their_time_is_over(world):
    world.queue("a", max=8).running("a", "train", framework="tensorflow", tasks=tasks(chief=1, worker=1, ps=1))
    decided = end_role(world, "chief").clock.now
    world.waiting("a", "next", gpus=8).advance(MINUTE)
    assert world.plan().estimates["ml/next"].start == decided + 10 * MINUTE
    assert_offline_is_live(world)


def test_jobs_that_skipped_the_line_count_offline_and_make_no_commit_once_they_are_recorded(world):
    world.queue("a").finished("a", "train").advance(DAY)
    for name in ("mine", "train"):
        SimulatedApi.create(world.api, BATCH_JOB, batch(name, suspend=False))
    assert_offline_is_live(world.waiting("a", "next").advance(MINUTE))
    tip = world.advance(DAY).tip()
    assert_offline_is_live(world.restart().advance(DAY))
    assert world.tip() == tip
