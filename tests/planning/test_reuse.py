"""What one pass keeps for the next changes no plan, and does not grow as jobs come and go."""

import gc
from types import FunctionType, ModuleType

import pytest

from reconciler.model.objects import NODE, ref_of
from reconciler.model.times import MINUTE
from reconciler.planning.decide import decide
from tests.planning.histories import History
from tests.scheduling.scenarios import seeds
from tests.support.site import GPU
from tests.support.world import World, node


def objects_kept_by(root):
    seen, todo = set(), [root]
    while todo:
        each = todo.pop()
        if id(each) not in seen and not isinstance(each, type | ModuleType | FunctionType):
            seen.add(id(each))
            todo += gc.get_referents(each)
    return len(seen)


def most_kept(jobs, task_of):
    """The most that is kept for reuse in the first half of a run and in the second. Each job lands on other nodes."""
    world, reuse, sizes = World([]).queue("a", keepFinished={"succeeded": "0s"}), None, []
    for number in range(jobs):
        nodes = [world.api.create(NODE, node(f"n{number}-{index}", 8)) for index in range(2)]
        world.waiting("a", f"j{number}", runtime="1m", task=task_of(number))
        for seconds in (0, MINUTE):
            context = world.reconciler.decision().context
            reuse = decide(context.specs, context.snapshot, context.records, context.now, reuse=reuse).reuse
            world.advance(seconds)
        sizes.append(objects_kept_by(reuse))
        assert world.phase(f"j{number}") == "Succeeded"
        world.remove(f"j{number}")
        for each in nodes:
            world.api.delete(ref_of(NODE, each), "Background")
    return max(sizes[: jobs // 2]), max(sizes[jobs // 2 :])


@pytest.mark.parametrize(
    ("jobs", "task_of"),
    [
        (40, lambda _: {"replicas": 2, "resources": {GPU: 8}}),
        (160, lambda number: {"resources": {GPU: 1, "cpu": f"{number + 1}m"}}),
    ],
    ids=["equal jobs on other nodes", "jobs of ever new sizes"],
)
@pytest.mark.long
def test_what_is_kept_does_not_grow_with_the_jobs_that_have_run(jobs, task_of):
    early, late = most_kept(jobs, task_of)
    assert late < 1.1 * early


@pytest.mark.parametrize("seed", seeds(8))
def test_reuse_changes_no_plan_of_a_random_history(seed):
    history = History(seed)
    for _ in range(40):
        decision = history.step().reconciler.decision()
        specs, snapshot, records, now, *_ = decision.context
        assert decision.plan == decide(specs, snapshot, records, now).plan


def test_a_pass_in_which_nothing_has_changed_decides_about_no_job_again():
    world = World().queue("a").finished("a", "done").running("a", "runs", gpus=8, timeLimit="1h").waiting("a", "waits")
    first, second = world.settle().reconciler.decision(), world.advance(MINUTE).reconciler.decision()
    assert [job_id for job_id in second.jobs if second.jobs[job_id] is first.jobs[job_id]] == list(first.jobs)
    assert len(first.jobs) == 3


def test_a_pass_leaves_no_input_and_no_decision_to_the_garbage_collector():
    """`run` collects seldom, so a cycle would keep the snapshots of a thousand passes alive."""
    world = World().queue("a").running("a", "first", gpus=8).waiting("a", "next", after=["first"])
    specs, snapshot, records, now, *_ = world.waiting("a", "sweep", matrix={"x": [1, 2]}).reconciler.decision().context
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        decide(specs, snapshot, records, now)
        gc.collect()
        assert {"Context", "JobDecision"} & {type(each).__name__ for each in gc.garbage} == set()
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
