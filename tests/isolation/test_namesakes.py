"""One team's file cannot freeze, stop, rename or take the name of what is another team's."""

import pytest

from reconciler.cluster.simulated.api import SimulatedApi
from reconciler.model.objects import BATCH_JOB, QUEUE_LABEL
from reconciler.model.phases import Action, Cause, Phase, Reason
from tests.isolation.teams import declare, two_teams
from tests.support import adoption, site, submissions
from tests.support.trees import UNREADABLE, document, text_of
from tests.support.world import World

pytestmark = pytest.mark.usefixtures("reuse_checked")

BROKEN = {
    "unknown queue": site.job("x", queue="bb"),
    "no queue": site.job("x", queue=None),
    "unknown queue and a typo": site.job("x", queue="bb", priorty=1),
    "matrix": site.job("x", queue="bb", matrix={"n": [1, 2]}),
    "no label": site.native("x", {"labels": {}}),
    "unreadable": UNREADABLE,
}
COPIES = {
    "copy": site.job("x", queue="a", metadata=site.scripted("30d")),
    "stopped copy": site.job("x", queue="a", state="stopped"),
    "both queues": site.job("x", queue=["a", "b"]),
    "broken copy": site.job("x", queue="a", priorty=1),
    "template": site.job("x", queue="a", task={"image": "{{ .Values.image }}"}),
    "matrix copy": site.job("x", queue="a", matrix={"n": [1, 2]}),
}
NAMESAKES = pytest.mark.parametrize("namesake", (BROKEN | COPIES).values(), ids=(BROKEN | COPIES))


def files_with_errors(world):
    return {each.file for each in world.plan().diagnostics if each.severity == "error"}


@pytest.mark.parametrize("copy", COPIES.values(), ids=COPIES)
def test_a_copy_that_keeps_the_queue_does_not_freeze_the_original(copy):
    world = declare(two_teams(), "a", "x").write("teams/b/x", copy).settle()
    assert world.phase("x", "a") is Phase.RUNNING and files_with_errors(world) == {"teams/b/x.yaml"}
    world.move("teams/a/x", "teams/a/moved").edit("teams/a/moved", state="stopped").advance(60)
    assert world.record("x", "a").reason == Cause.STOPPED


@NAMESAKES
def test_a_namesake_does_not_hold_back_a_removal(namesake):
    world = declare(two_teams(onRemove="stop"), "a", "x").write("teams/b/x", namesake).settle()
    assert world.remove("teams/a/x").advance(60).record("x", "a").reason == Cause.REMOVED


@pytest.mark.parametrize("namesake", BROKEN.values(), ids=BROKEN)
def test_a_file_that_breaks_in_the_same_commit_does_not_hold_back_a_removal(namesake):
    world = declare(two_teams(onRemove="stop"), "a", "x").settle()
    world.remove("teams/a/x").write("teams/b/x", namesake).advance(60)
    assert world.record("x", "a").reason == Cause.REMOVED


@pytest.mark.parametrize(
    ("folder", "moved"), [("teams/b", COPIES["copy"]), *((f, b) for f in ("teams/a", "misc") for b in BROKEN.values())]
)
def test_a_job_that_may_have_moved_is_still_frozen(folder, moved):
    world = declare(two_teams(onRemove="stop"), "a", "x").settle()
    world.remove("teams/a/x").write(f"{folder}/moved", moved).advance(60).restart().advance(60)
    assert world.phase("x", "a") is Phase.RUNNING


@NAMESAKES
def test_a_namesake_does_not_hold_back_a_dependency_on_an_archived_job(namesake):
    world = declare(two_teams(), "a", "x", runtime="1m").advance(60).remove("teams/a/x").write("teams/b/x", namesake)
    assert declare(world, "a", "next", after=["x"]).plan().jobs["a/next"].action is Action.START


@NAMESAKES
def test_a_namesake_does_not_hold_back_a_dependency_on_a_matrix(namesake):
    world = declare(two_teams(), "a", "x", runtime="1m", matrix={"m": [1]}).write("teams/b/x", namesake)
    assert declare(world, "a", "next", after=["x"]).advance(60).phase("next", "a") is Phase.RUNNING


@pytest.mark.parametrize(("run", "action"), [(1, Action.START), (2, Action.WAIT)])
def test_with_no_folders_only_a_further_run_holds_back_a_dependency(run, action):
    world = World().queue("a").finished("a", "x").remove("x").write("other", site.job("x", queue="bb", run=run))
    assert world.waiting("a", "next", after=["x"]).plan().jobs["ml/next"].action is action


def test_with_no_folders_a_job_that_breaks_is_known_by_its_record():
    world = World().queue("a", onRemove="stop").queue("b", namespace="b").running("a", "x")
    world.write("theirs", site.job("x", queue="b")).settle().edit("theirs", queue="bb").remove("x").advance(60)
    assert (world.record("x").reason, world.phase("x", "b")) == (Cause.REMOVED, Phase.RUNNING)


@NAMESAKES
def test_a_namesake_does_not_hold_back_a_submitted_job(namesake):
    world = declare(two_teams(), "a", "first").write("teams/b/x", namesake).settle()
    SimulatedApi.create(world.api, BATCH_JOB, submissions.batch("x", gpus=1, namespace="a"))
    assert world.settle().phase("x", "a") is Phase.RUNNING


@pytest.mark.parametrize("recorded", [True, False])
@pytest.mark.parametrize("suspend", [True, False])
@pytest.mark.parametrize("by_uid", [True, False])
def test_a_job_that_was_submitted_to_another_teams_queue_is_not_adopted(by_uid, suspend, recorded):
    world = two_teams(namespace="ml").settle()
    manifest = submissions.batch("x", gpus=1, suspend=suspend)
    uid = adoption.create(world.api, manifest)["metadata"]["uid"]
    if recorded:
        world.settle()
    theirs = adoption.exported(manifest, "b") if by_uid else adoption.annotated(manifest, "b")
    theirs["metadata"] |= {"uid": uid} if by_uid else {}
    theirs["spec"]["suspend"] = False
    pods = adoption.live_pods(world.api)
    world.write("teams/b/x", theirs).advance(60)
    theirs["metadata"]["annotations"]["reconciler.gitops/state"] = "stopped"
    world.advance(60)
    assert world.workload("x")["metadata"]["labels"][QUEUE_LABEL] == "a" and adoption.live_pods(world.api) == pods
    assert any(each.file == "teams/b/x.yaml" and "queue" in each.message for each in world.plan().diagnostics)


def test_a_team_adopts_what_was_submitted_to_its_own_queue():
    world = two_teams(namespace="ml").settle()
    manifest = submissions.batch("x", gpus=1, suspend=False)
    adoption.create(world.api, manifest)
    world.settle().write("teams/a/x", adoption.annotated(manifest, "a"))
    assert world.plan().jobs["ml/x"].action is Action.ADOPT


def test_a_waiting_submission_keeps_its_name_and_its_place():
    world = declare(two_teams(namespace="ml"), "a", "first", 8, runtime="1h").settle()
    adoption.create(world.api, submissions.batch("x"))
    declare(world.settle(), "b", "x", state="stopped").advance(3600)
    assert (world.phase("x"), world.record("x").queue) == (Phase.RUNNING, "a")


@pytest.mark.parametrize("wish", [{"state": "stopped"}, {"run": 2}, {"timeLimit": "1s"}])
@pytest.mark.parametrize("first", [True, False])
def test_a_job_that_is_left_to_finish_is_not_taken_over_in_a_shared_namespace(wish, first):
    world = declare(two_teams(namespace="ml"), "a", "x").settle()
    if first:
        declare(world, "b", "x", **wish).settle()
    declare(world.remove("teams/a/x").settle(), "b", "x", **wish).advance(60).restart().advance(60)
    assert (world.phase("x"), world.started) == (Phase.RUNNING, [("x", 1)])
    assert files_with_errors(world) == {"teams/b/x.yaml"}


def test_a_job_is_handed_to_another_team_by_moving_its_file():
    world = declare(two_teams(namespace="ml", onRemove="stop"), "a", "x").settle()
    world.move("teams/a/x", "teams/b/x").edit("teams/b/x", queue="b").advance(60)
    assert world.phase("x") is Phase.RUNNING and not files_with_errors(world)
    assert world.edit("teams/b/x", run=2).advance(60).record("x").queue == "b"


@pytest.mark.parametrize("spec", [{}, {"matrix": {"other": [1]}}, {"matrix": {"other": [1]}, "priorty": 1}])
def test_a_matrix_keeps_its_name_in_a_shared_namespace(spec):
    world = declare(two_teams(namespace="ml"), "a", "x", runtime="1h", matrix={"n": [1, 2]})
    declare(world, "a", "next", after=["x"]).settle()
    assert declare(world, "b", "x", **spec).advance(3600).phase("next") is Phase.RUNNING


def test_a_copy_of_a_teams_size_does_not_freeze_its_jobs():
    size = document("Size", "big", resources={site.GPU: 1})
    world = two_teams().remove(".reconciler").write("teams/a/size", size).settle().write("teams/b/size", size)
    world.write("teams/a/x", document("Job", "x", queue="a", tasks=[{"image": "x", "size": "big"}]))
    assert world.plan().jobs["a/x"].action is Action.START and files_with_errors(world) == {"teams/b/size.yaml"}


def test_a_queue_in_a_teams_folder_does_not_freeze_one_that_is_removed():
    world = two_teams().write("platform/c", site.queue("c")).settle().write("teams/b/q", site.queue("mine"))
    assert "c" not in world.remove("platform/c").settle().store.records().queues


def test_a_job_for_a_queue_that_its_file_may_not_use_is_still_listed():
    row = two_teams().write("teams/b/x", COPIES["copy"]).plan().jobs["a/x"]
    assert (row.action, row.reason) == (Action.WAIT, Reason.INVALID_SPEC)


def test_one_teams_many_errors_do_not_crowd_anothers_out_of_the_records():
    world = two_teams().write("teams/b/x", BROKEN["unknown queue"])
    world.write("teams/a/x", "\n---\n".join(text_of(site.job(f"x{n}", queue="aa")) for n in range(250)))
    recorded = world.settle().store.records().summary.diagnostics
    assert len(recorded) == 200 and recorded[-1].file == "teams/b/x.yaml"
