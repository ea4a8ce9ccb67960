"""`rerun`, `stop`, `hold`, `pause` and `release` have the effect that they name, on the jobs that they name only."""

import json

from reconciler.cluster.simulated.api import SimulatedApi
from reconciler.model.objects import BATCH_JOB, SIMULATE_RESULT, SIMULATE_RUNTIME
from reconciler.model.phases import Phase
from reconciler.model.times import MINUTE
from reconciler.specs.documents.matrix import short_name, trial_hash
from tests.support.site import job, native
from tests.support.submissions import batch

TRAIN = """\
# The baseline.
apiVersion: reconciler.gitops/v1
kind: Job
metadata: {name: train, annotations: {reconciler.gitops/simulate-runtime: 30d}}
spec:
    queue: 'a'   # ours
    tasks:
    -   image: train:1
""".replace("\n", "\r\n")


def trial(runtime, result="succeeded"):
    return short_name("sweep", trial_hash({"runtime": runtime, "result": result}))


def sweep(runtimes, results=("succeeded",), **spec):
    script = {"annotations": {SIMULATE_RUNTIME: "${{ matrix.runtime }}", SIMULATE_RESULT: "${{ matrix.result }}"}}
    return job("sweep", metadata=script, matrix={"runtime": runtimes, "result": list(results)}, **spec)


def spec_of(world, name):
    return json.loads(world.files[f"{name}.yaml"])["spec"]


def test_a_stop_is_asked_about_and_a_rerun_takes_it_back_with_one_line_changed(world):
    world.write("train", TRAIN).advance(MINUTE)
    assert "ml/train is running" in world.command("stop", "train", status=1).err
    assert world.files["train.yaml"] == TRAIN and world.phase("train") is Phase.RUNNING

    world.command("stop", "train", "--yes")
    assert world.phase("train") is Phase.TERMINATED
    assert world.command("stop", "ml/train", "--format", "json").json["commit"] is None

    world.command("rerun", "train")
    assert world.started == [("train", 1), ("train", 2)]
    assert world.files["train.yaml"] == TRAIN.replace("# ours\r\n", "# ours\r\n    run: 2\r\n")
    assert world.remote.subjects("main")[:2] == ["Rerun ml/train", "Stop ml/train"]


def test_a_pause_is_asked_about_and_covers_all_trials_until_each_is_released(world):
    first, second, stopped = (trial(each) for each in ("1d", "2d", "3d"))
    world.write("sweep", sweep(["1d", "2d", "3d"], trialStates={first: "active", stopped: "stopped"})).advance(MINUTE)
    assert f"ml/{first} is running, and would be paused" in world.command("pause", "sweep", status=1).err
    world.command("pause", "sweep", "--yes")
    assert (spec_of(world, "sweep")["state"], spec_of(world, "sweep")["trialStates"]) == (
        "paused",
        {stopped: "stopped"},
    )
    assert [world.record(each).reason for each in (first, second)] == ["JobPaused"] * 2
    assert world.command("hold", "sweep", "--format", "json").json["commit"] is None
    assert "has ended already" in world.command("pause", stopped).err

    world.command("release", first)
    assert world.started[2:] == [(first, 1)]
    world.command("release", "sweep")
    assert world.started[3:] == [(second, 1)]


def test_a_rerun_goes_above_the_recorded_run_and_above_every_trials(world):
    world.finished("a", "train", run=5).edit("train", run=1)
    world.write("sweep", sweep(["1s", "2s"], trialRuns={trial("2s"): 3})).advance(MINUTE)
    world.command("rerun", "train", trial("1s"), "sweep", "train")
    assert sorted(world.started[3:]) == sorted([("train", 6), (trial("1s"), 4), (trial("2s"), 4)])
    assert not world.messages("error")


def test_only_the_failed_trials_of_a_stopped_matrix_run_again(world):
    world.write("sweep", sweep(["1s", "30d"], ["failed", "succeeded"])).finished("a", "good")
    world.edit("sweep", state="stopped").advance(MINUTE)
    done = world.command("rerun", "sweep", "good", "--failed")
    assert world.started[5:] == [(trial("1s", "failed"), 2)]
    assert "2 Terminated" in done.err and "ml/good has no failed run" in done.err
    assert "state" not in spec_of(world, "sweep") and not world.messages("warning")

    world.command("rerun", "sweep")
    assert [run for _, run in world.started[6:]] == [3] * 4 and "trialStates" not in spec_of(world, "sweep")


def test_a_stop_that_is_not_yet_carried_out_stays_for_the_trials_that_are_not_run_again(world):
    world.write("sweep", sweep(["1s", "30d"])).advance(MINUTE).edit("sweep", state="stopped")
    world.command("rerun", trial("1s"))
    assert world.started[2:] == [(trial("1s"), 2)] and world.phase(trial("30d")) is Phase.TERMINATED


def test_single_trials_are_released_and_stopped_and_the_matrix_is_released_around_them(world):
    first, second, third = map(trial, ("1d", "2d", "3d"))
    world.write("sweep", sweep(["1d", "2d", "3d"], state="held")).settle()
    world.command("release", first)
    world.command("stop", second)
    assert world.started == [(first, 1)]
    world.command("release", "sweep")
    assert world.started == [(first, 1), (third, 1)]
    assert spec_of(world, "sweep")["trialStates"] == {second: "stopped"}


def test_a_native_manifest_is_steered_by_its_annotations_and_a_namesake_in_its_file_is_not(world):
    world.queue("b", namespace="other")
    both = [native("train", {"labels": {"reconciler.gitops/queue": queue}}) for queue in "ba"]
    world.write("both", {"apiVersion": "v1", "kind": "List", "items": both})
    assert "Give one of: ml/train, other/train" in world.command("hold", "train", "--dry-run", status=2).err
    world.command("hold", "ml/train")
    world.command("rerun", "ml/train", "--yes")
    assert (world.record("train").run, world.phase("train")) == (2, Phase.QUEUED)
    world.command("release", "ml/train")
    theirs, ours = json.loads(world.files["both.yaml"])["items"]
    assert theirs == both[0] and ours["metadata"]["annotations"] == {"reconciler.gitops/run": "2"}
    assert world.started[2:] == [("train", 2)]


def test_a_state_that_a_merge_key_supplies_is_overridden_and_its_anchor_is_never_edited(world):
    item = "- apiVersion: reconciler.gitops/v1\n  kind: Job\n  metadata: {name: %s}\n  spec: %s\n"
    shared = "&base {queue: a, state: held, tasks: [{image: x}]}"
    world.write("both", item % ("first", shared) + item % ("second", "*base")).settle()
    assert "both.yaml:4: the anchor &base" in world.command("release", "first", status=1).err
    world.command("release", "second")
    assert world.started == [("second", 1)]


def test_a_job_that_cannot_be_edited_is_refused_with_the_cause(world):
    world.running("a", "removed").finished("a", "gone").running("a", "broken")
    SimulatedApi.create(world.api, BATCH_JOB, batch("direct", gpus=1))
    world.remove("removed", "gone").edit("broken", retries="many").settle()
    for arguments, status, words in [
        (("stop", "brokne"), 2, "Did you mean ml/broken?"),
        (("stop", "broken"), 1, "broken.yaml:"),
        (("stop", "removed"), 1, "Put it back in removed.yaml"),
        (("stop", "direct"), 1, "submitted outside Git"),
        (("rerun", "gone"), 1, "It was in gone.yaml"),
    ]:
        assert words in world.command(*arguments, "--yes", status=status).err
    assert world.remote.subjects("main") == ["Change the specs"] * 2
