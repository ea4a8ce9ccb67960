"""`extend` gives a job in Git the time that was asked for, by a commit that restarts nothing, or says why not."""

import pytest

from reconciler.cluster.simulated.api import SimulatedApi
from reconciler.commands.changes.types import Base
from reconciler.commands.extend.declared import extend
from reconciler.commands.extend.locating import locate
from reconciler.git.status.snapshots import Dated
from reconciler.model.errors import ReconcilerError
from reconciler.model.objects import BATCH_JOB, NAMESPACE, PREFIX
from reconciler.model.phases import Phase
from reconciler.model.times import HOUR, MINUTE
from tests.support.reservations import reserve
from tests.support.schedules import cron_job
from tests.support.site import GPU, job, native, scripted
from tests.support.world import World

LONG = scripted("30d")


@pytest.fixture
def extended(monkeypatch):
    """A function that makes the command's change to a World's files, with no Git, and lets the reconciler act."""

    def run(world, name, more, *, settles=True):
        source, records, now = (
            (world.settle() if settles else world).reconciler.source,
            world.store.records(),
            world.clock.now,
        )
        dated = Dated(world.reconciler.fleet.snapshot(), now)
        monkeypatch.setattr("reconciler.commands.extend.declared.stored_snapshot", lambda _: dated)
        specs = source.specs(records)
        base = Base(None, "", source.tree(), specs, records, world.store, False, "someone", now, None)
        assert locate(name, more, base) is None
        change = extend(name, more, base)
        world.files.update({path: content.decode() for path, content in change.files.items()})
        assert not world.messages("error")
        if settles:
            world.settle()
        return change

    return run


def limit(world, name="train"):
    (attempt,) = world.record(name).attempts
    return attempt.time_limit / HOUR


def test_the_command_commits_a_longer_limit_within_the_queue_its_budget_and_a_drain(world):
    world.queue("a", maxTimeLimit="12h", budget={"period": "year", "hours": {GPU: 8}})
    world.running("a", "train", timeLimit="2h")
    assert "from 2h to 4h" in world.command("extend", "train", "2h").err
    assert (limit(world), world.started) == (4, [("train", 1)])
    assert "over the budget" in world.command("extend", "train", "5h", status=1).err
    reserve(world, "work", 0, nodes=["n0", "n1"], evict=False).settle()
    assert "in the way of reservation work" in world.command("extend", "train", "1h", status=1).err
    assert "adds nothing" in world.command("extend", "train", "0m", status=2).err
    assert limit(world) == 4 and "Extend ml/train by 2h" in world.remote.subjects("main")


@pytest.mark.parametrize(
    "document",
    [job("train", metadata=LONG), native("train", LONG), job("train", metadata=LONG, resume={"totalTime": "3h"})],
    ids=["default", "native", "resume"],
)
def test_it_adds_to_a_limit_that_the_job_does_not_state(extended, document):
    world = World().queue("a", defaultTimeLimit="3h").write("train", document).advance(HOUR)
    # The second comes before the reconciler has seen the first.
    extended(world, "train", HOUR, settles=False)
    extended(world, "train", HOUR, settles=False)
    assert (limit(world.advance(4 * HOUR - 1)), world.phase("train")) == (5, Phase.RUNNING)
    assert world.advance(MINUTE).phase("train") is Phase.FAILED


def test_it_adds_to_the_limit_in_force_and_not_to_a_default_that_has_changed_since(extended):
    world = World().queue("a", defaultTimeLimit="8h").running("a", "train").edit("a", defaultTimeLimit="1h")
    extended(world, "train", HOUR)
    assert limit(world) == 9


def test_it_overrides_the_limit_in_a_cron_jobs_template(extended):
    manifest = cron_job("night", "30d", schedule="0 9 * * *")
    manifest["spec"]["jobTemplate"]["metadata"] = {"annotations": {PREFIX + "time-limit": "2h"}}
    world = World().queue("a").write("night", manifest).advance(2 * HOUR)
    extended(world, "night", HOUR)
    assert [limit(world, name) for name, _ in world.started] == [3]


@pytest.mark.parametrize("most", ["4h", "9h"])
def test_the_last_attempt_of_a_job_that_resumes_gets_the_time_in_its_total_too(extended, most):
    world = World().queue("a", maxTimeLimit=most).running("a", "train", timeLimit="4h", resume={"totalTime": "5h"})
    extended(world.advance(4 * HOUR + 10 * MINUTE), "train", 2 * HOUR)
    assert [each.time_limit / HOUR for each in world.advance(9 * HOUR).record("train").attempts] == [4, 3]


def test_a_matrix_is_extended_as_a_whole_and_its_ended_trials_stay_ended(extended):
    metadata = scripted("${{ matrix.runtime }}")
    world = (
        World()
        .queue("a")
        .write("sweep", job("sweep", 8, metadata=metadata, matrix={"runtime": ["1m", "9d", "8d"]}, timeLimit="2h"))
    )
    name = world.advance(HOUR).started[-1][0]
    with pytest.raises(ReconcilerError, match="reconciler extend ml/sweep 1h"):
        extended(world, name, HOUR)
    extended(world, "sweep", HOUR)
    assert limit(world.advance(9 * HOUR), name) == 3 and len(world.started) == 3


def test_a_schedule_is_extended_with_its_running_time_after_a_question(extended):
    world = World().queue("a").waiting("a", "night", timeLimit="2h", schedule={"cron": "0 9 * * *"}).advance(2 * HOUR)
    ((name, _),) = world.started
    with pytest.raises(ReconcilerError, match="reconciler extend ml/night 1h"):
        extended(world, name, HOUR)
    assert "all its later times" in extended(world, "night", HOUR).questions[0]
    assert limit(world, name) == 3


def test_what_cannot_be_extended_is_refused_with_the_numbers(extended):
    world = World().queue("a").queue("b", maxTimeLimit="8h", budget={"period": "year", "hours": {GPU: 48}})
    world.running("a", "endless").running("b", "long", timeLimit="6h").finished("a", "done", timeLimit="1h")
    world.waiting("b", "waits", gpus=8, timeLimit="5h")
    fixed = native("fixed", {"annotations": LONG["annotations"] | {PREFIX + "time-limit": "1h"}})
    fixed["spec"]["activeDeadlineSeconds"] = 2 * HOUR
    refusals = {
        "endless": "has no time limit",
        "long": "With 3h more that is 9h, and the maxTimeLimit of queue b is 8h. At most 2h",
        "done": "too late to extend ml/done: it is Succeeded",
        "waits": "8h for ml/waits is over the budget: it needs 64",
        "fixed": "activeDeadlineSeconds ends it after 2h",
    }
    for name, why in refusals.items():
        with pytest.raises(ReconcilerError, match=why):
            extended(world.write("fixed", fixed), name, 3 * HOUR)


def test_a_limit_that_is_committed_and_was_refused_is_not_reported_as_granted(extended):
    world = reserve(World().queue("a").running("a", "train", timeLimit="2h"), "work", 0, nodes=["n0"], evict=False)
    with pytest.raises(ReconcilerError, match="asks for 3h already"):
        extended(world.edit("train", timeLimit="3h"), "train", HOUR)


def test_an_adopted_job_is_extended_from_the_limit_that_began_with_its_adoption(extended):
    world, manifest = World().queue("a"), native("train", LONG)
    world.api.create(NAMESPACE, {"metadata": {"name": "ml"}})
    SimulatedApi.create(world.api, BATCH_JOB, manifest | {"metadata": {"name": "train", "namespace": "ml"} | LONG})
    manifest["metadata"]["annotations"] = LONG["annotations"] | {PREFIX + "adopt": "true", PREFIX + "time-limit": "2h"}
    extended(world.advance(5 * HOUR).write("train", manifest), "train", HOUR)
    assert world.advance(3 * HOUR - 1).phase("train") is Phase.RUNNING
    assert world.advance(MINUTE).phase("train") is Phase.FAILED and not world.started
