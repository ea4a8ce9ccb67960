"""Which jobs `uninstall` lists, in the states that take too long to reach on a real cluster."""

from reconciler.cluster.simulated.api import SimulatedApi
from reconciler.commands.uninstall.consequences import consequences_of
from reconciler.commands.uninstall.kubectl import Kubectl
from reconciler.model.clusters import DeclaredCluster
from reconciler.model.objects import BATCH_JOB, KUBE_QUEUE_SUSPEND, Ref
from reconciler.model.times import HOUR, MINUTE
from reconciler.reports.uninstall import Uninstalled, uninstall_json, uninstall_text
from tests.support.site import native, scripted
from tests.support.submissions import batch
from tests.support.world import World


def found(world):
    return consequences_of(world.reconciler, world.reconciler.fleet.snapshot().owner, Kubectl(None, None, {}))


def names(rows):
    return [row.id.removeprefix("ml/") for row in rows]


def test_every_run_and_attempt_that_is_still_to_come_is_listed_and_no_other():
    world = (
        World().queue("a").finished("a", "done").finished("a", "again").running("a", "replaced").running("a", "runs")
    )
    world.waiting("a", "retry", runtime="1m", fails=True, retries=1).waiting("a", "held", state="held").settle()
    world.waiting("a", "stopped", state="stopped").waiting("a", "new").edit("again", run=2).edit("replaced", run=2)
    world.sleep(2 * MINUTE)
    assert names(found(world).waiting) == ["again", "held", "new", "replaced", "retry"]


def test_a_submitted_job_that_was_just_evicted_stays_suspended_and_anothers_is_left_out():
    world = World().queue("a").queue("b", min=8).finished("a")
    SimulatedApi.create(world.api, BATCH_JOB, batch("victim"))
    SimulatedApi.create(world.api, BATCH_JOB, batch("elsewhere", namespace="default", queue="theirs"))
    world.advance(HOUR // 2).waiting("b", "owner", gpus=8).reconciler.reconcile()
    lists = found(world)
    assert (names(lists.suspended), names(lists.waiting)) == (["victim"], ["owner"])


def test_a_longer_deadline_of_the_manifest_is_what_is_left_of_a_time_limit():
    limit = {"annotations": scripted("9d")["annotations"] | {"reconciler.gitops/time-limit": "1h"}}
    world = World().queue("a").write("x", native("x", limit, activeDeadlineSeconds=2 * HOUR)).running("a", "endless")
    (job,) = found(world).unlimited
    assert (job.id, job.own_deadline) == ("ml/x", 2 * HOUR)


def test_a_long_list_is_cut_in_the_text_alone():
    done = Uninstalled(found(World().queue("a").waiting("a", count=30)), 0, [], [], dry_run=True)
    assert "and 5 more" in uninstall_text(done) and len(uninstall_json(done)["neverStarts"]) == 30


def test_a_command_names_the_clusters_context_and_lifts_kube_queues_annotation():
    kubectl = Kubectl(None, "home", {"east": DeclaredCluster(context="east 1")})
    command = kubectl.start(Ref(BATCH_JOB, "ml", "x"), "east", annotated=True)
    assert command.startswith("kubectl --context 'east 1' --namespace ml patch jobs.batch x ")
    assert f'"{KUBE_QUEUE_SUSPEND}":null' in command
