"""One job can be decided on by itself, from values alone."""

from dataclasses import replace

from reconciler.model.phases import Cause
from reconciler.model.plan import Stop
from reconciler.model.times import HOUR
from reconciler.planning.lifecycle.decide_job import decide_job
from tests.support.world import START, World


def state_of(world, name):
    decision = world.reconciler.decision()
    return decision.jobs[f"ml/{name}"].job, decision.context.policy


def test_the_time_alone_turns_a_running_job_into_one_that_is_stopped():
    job, policy = state_of(World().queue("a").running("a", "x", timeLimit="1h"), "x")
    before, after = decide_job(job, policy, START + HOUR - 1), decide_job(job, policy, START + HOUR)
    assert (before.steps, before.wake_at, before.allocations[0].terminating) == ((), START + HOUR, False)
    (step,) = after.steps
    assert (type(step), step.mark.reason, after.allocations[0].terminating) == (Stop, Cause.TIME_LIMIT, True)
    assert decide_job(job, policy, START + HOUR - 1) == before


def test_a_new_job_only_asks_and_leaves_its_start_to_the_scheduler():
    job, policy = state_of(World().queue("a").waiting("a", "x"), "x")
    decision = decide_job(job, policy, START)
    assert (decision.pending.id, decision.steps, decision.row) == ("ml/x", (), None)
    held = decide_job(job._replace(spec=replace(job.spec, state="held")), policy, START)
    assert (held.pending, held.row.reason) == (None, "JobHeld")
