"""No job starts on a guess about its pods, and finding out costs few requests and holds up no other job."""

import threading

import pytest

from reconciler.cluster.api import Rejected
from reconciler.cluster.background import Background
from reconciler.cluster.execute.pod_probe import MUTATING_WEBHOOKS
from reconciler.cluster.simulated.admission import admitted_spec
from reconciler.cluster.simulated.api import SimulatedApi
from reconciler.model.errors import Unreachable
from reconciler.model.objects import BATCH_JOB, LIMIT_RANGE, NAMESPACE, POD, Ref, dig
from reconciler.model.phases import Action, Cause, Phase, Reason
from reconciler.model.quantities import UNIT
from reconciler.model.times import HOUR, MINUTE
from reconciler.service.dry_runs.rounds import PodDryRuns
from tests.support.site import GPU, native
from tests.support.stored_world import StoredWorld
from tests.support.world import World, node, pass_time

pytestmark = pytest.mark.usefixtures("reuse_checked")

ONE_CPU = {"resources": {"cpu": 1, GPU: 1}}
DENIED = Rejected(400, 'admission webhook "policy" denied the request; the rest is withheld')
DOWN = Unreachable('The cluster at 10.0.0.1 failed (500): failed calling webhook "mesh"')
NO_RIGHT = Rejected(403, 'User "ci" cannot create resource "pods" in API group "" in the namespace "ml"')


def sidecar(spec, cpu=2):
    container = {"name": "proxy", "image": "proxy", "resources": {"requests": {"cpu": str(cpu)}}}
    return spec | {"containers": [*spec["containers"], container]}


def raising(error):
    def fail(*_):
        raise error

    return fail


class Meshed:
    """Makes a World try its pods. `webhook` changes the spec of each pod in `ml`, and `on_dry_run` sees each sample."""

    writes, patience = True, 60

    def install(self, monkeypatch, webhook=lambda spec: spec):
        self.webhook, self.on_dry_run, self.dry_runs = webhook, lambda _: None, []

        def admitted(store, namespace, spec):
            return admitted_spec(store, namespace, self.webhook(spec) if namespace == "ml" else spec)

        def create(kind, manifest, *, dry_run=False, plain=self.api.create):
            if kind == POD and dry_run and "generateName" in manifest["metadata"]:
                self.dry_runs.append(manifest)
                self.on_dry_run(manifest)
            return plain(kind, manifest, dry_run=dry_run)

        for module in ("api", "workload_controller"):
            monkeypatch.setattr(f"reconciler.cluster.simulated.{module}.admitted_spec", admitted)
        monkeypatch.setattr(self.api, "create", create)
        return self.configure("mesh")

    def configure(self, name):
        self.api.create(
            MUTATING_WEBHOOKS, {"metadata": {"name": name}, "webhooks": [{"rules": [{"resources": ["pods"]}]}]}
        )
        return self

    def sleep_on(self, seconds):
        """Let time pass with no pass meanwhile, and with no restart."""
        pass_time(self.api, self.clock, seconds)
        return self.settle()

    def running_jobs(self):
        return sorted(each.id for each in self.store.records().live.values() if each.phase is Phase.RUNNING)

    def _connect(self):
        super()._connect()
        self.reconciler.dry_runs = PodDryRuns(self.clock, Background(None, self.patience), writes=self.writes)


class MeshedWorld(Meshed, World):
    pass


class MeshedStoredWorld(Meshed, StoredWorld):
    pass


@pytest.fixture
def world(monkeypatch):
    return MeshedWorld().install(monkeypatch).queue("a", max={"cpu": 7})


def test_the_first_jobs_of_a_namespace_that_is_yet_to_be_made_stay_within_the_max(world):
    world.webhook = sidecar
    world.waiting("a", count=6, task=ONE_CPU).settle()
    assert len(world.running_jobs()) == len(world.started) == 2


def test_a_held_job_gets_no_namespace(world):
    world.waiting("a", "later", state="held").settle()
    assert world.api.get(Ref(NAMESPACE, "", "ml")) is None


def test_jobs_that_differ_in_names_arguments_and_env_values_share_one_dry_run(world):
    for index in range(60):
        task = ONE_CPU | {"args": [str(index)], "env": {"SEED": str(index)}, "image": f"train:{index % 2}"}
        world.waiting("a", f"job-{index}", task=task)
    world.settle().advance(30 * MINUTE)
    assert len(world.dry_runs) == 2


def test_only_the_jobs_that_ask_for_a_sidecar_are_charged_for_it(world):
    def inject(pod):
        world.webhook = sidecar if dig(pod, "metadata", "annotations", "inject") else lambda spec: spec

    world.on_dry_run = inject
    world.api.create(NAMESPACE, {"metadata": {"name": "ml"}})
    world.waiting(
        "a", "meshed", task=ONE_CPU | {"podTemplate": {"metadata": {"annotations": {"inject": "true"}}}}
    ).plan()
    rows = world.waiting("a", "plain", task=ONE_CPU).plan().jobs
    assert (rows["ml/meshed"].requests["cpu"], rows["ml/plain"].requests["cpu"]) == (3 * UNIT, UNIT)


@pytest.mark.parametrize("is_seen_in_the_api", [True, False])
def test_a_changed_webhook_is_asked_again_before_the_next_start(world, is_seen_in_the_api):
    world.running("a", "first", task=ONE_CPU).webhook = sidecar
    world.configure("another") if is_seen_in_the_api else world.advance(MINUTE)
    world.waiting("a", count=6, task=ONE_CPU).settle()
    assert len(world.started) == 3


def test_a_job_that_a_sidecar_makes_too_large_is_told_so_and_starts_once_that_is_gone(world):
    world.webhook = lambda spec: sidecar(spec, cpu=8)
    [error] = world.waiting("a", "train", task=ONE_CPU).settle().messages("error")
    assert "9 cpu with the 8 that the cluster adds to its pods" in error
    world.webhook = lambda spec: spec
    assert world.configure("another").settle().phase("train") is Phase.RUNNING


def required(*values):
    terms = [{"matchExpressions": [{"key": "pool", "operator": "In", "values": list(values)}]}]
    return {
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}
    }


@pytest.mark.parametrize(
    ("stated", "made"),
    [
        ({}, {"nodeSelector": {"pool": "b"}}),
        ({}, required("b")),
        ({"nodeSelector": {"pool": "a"}}, {"nodeSelector": {"pool": "b"}}),
        (required("a"), required("b")),
    ],
)
def test_a_job_is_placed_by_the_rules_that_its_pods_are_given(monkeypatch, stated, made):
    nodes = [node(name, 8) for name in "ab"]
    for each in nodes:
        each["metadata"]["labels"] = {"pool": each["metadata"]["name"]}
    world = MeshedWorld(nodes).install(monkeypatch, lambda spec: spec | made).queue("a")
    world.api.create(NAMESPACE, {"metadata": {"name": "ml"}})
    assert world.waiting("a", "train", task={"podTemplate": {"spec": stated}}).plan().jobs["ml/train"].message == "on b"


def test_a_toleration_that_a_webhook_adds_opens_its_nodes(monkeypatch):
    tainted = node("n0", 8) | {"spec": {"taints": [{"key": "team", "effect": "NoSchedule"}]}}
    added = {"tolerations": [{"key": "team", "operator": "Exists"}]}
    world = MeshedWorld([tainted]).install(monkeypatch, lambda spec: spec | added).queue("a")
    world.running("a", "train")
    assert world.nodes_of("train") == ["n0"]


def test_the_room_of_a_sidecar_is_kept_until_its_pod_exists(monkeypatch):
    world = MeshedWorld().install(monkeypatch, lambda spec: sidecar(spec, cpu=40)).queue("a")
    world.waiting("a", count=2, task=ONE_CPU)
    for _ in range(2):
        world.reconciler.reconcile()
    assert len(world.started) == 1


def test_submitted_jobs_are_tried_too(world):
    world.webhook = sidecar
    world.settle().api.create(NAMESPACE, {"metadata": {"name": "ml"}})
    for index in range(5):
        SimulatedApi.create(world.api, BATCH_JOB, native(f"submitted-{index}", {"namespace": "ml"}, suspend=True))
    assert (len(world.settle().running_jobs()), len(world.dry_runs)) == (3, 1)


def test_a_job_that_is_denied_for_its_env_takes_no_job_of_its_shape_with_it(world):
    world.on_dry_run = lambda pod: "forbidden" in str(pod) and raising(DENIED)()
    world.waiting("a", "bad", task={"env": {"MODE": "forbidden"}}).waiting("a", "good", task={"env": {"MODE": "fine"}})
    world.settle().advance(10 * MINUTE)
    assert (world.started, world.record("bad").reason) == ([("good", 1)], Reason.REFUSED)
    assert world.waiting("a", "bad", task={"env": {"MODE": "fixed"}}).settle().phase("bad") is Phase.RUNNING


def test_many_denied_jobs_cost_few_requests(world):
    world.on_dry_run = raising(DENIED)
    world.waiting("a", count=100).settle()
    assert (world.started, world.messages("error")) == ([], [])
    assert len(world.dry_runs) < 40


@pytest.mark.parametrize("needs_an_owner", [True, False])
def test_a_policy_about_the_owners_of_pods_keeps_no_job_out(world, needs_an_owner):
    world.on_dry_run = lambda pod: ("ownerReferences" in pod["metadata"]) != needs_an_owner and raising(DENIED)()
    assert world.waiting("a", "train").settle().phase("train") is Phase.RUNNING


def test_jobs_behind_a_webhook_that_is_down_reserve_nothing_and_start_when_it_is_back(world):
    world.on_dry_run = lambda pod: pod["metadata"]["namespace"] == "ml" and raising(DOWN)()
    world.waiting("a", "meshed", gpus=8, priority="high").queue("b", namespace="other").running(
        "b", "plain", runtime="5m"
    )
    record = world.advance(10 * MINUTE).record("meshed")
    assert (record.reason, "10.0.0.1" in record.message) == (Reason.AWAITING_DRY_RUN, False)
    world.on_dry_run = lambda _: None
    assert world.advance(MINUTE).phase("meshed") is Phase.RUNNING


def test_a_pass_goes_on_without_a_dry_run_that_hangs(world):
    answers = threading.Event()
    world.on_dry_run = lambda pod: pod["metadata"]["namespace"] == "ml" and answers.wait(60)
    world.patience = 0.01
    world.restart().queue("b", namespace="other").waiting("b", "plain")
    for index in range(20):
        world.waiting("a", f"meshed-{index}", gpus=0, task={"image": f"train:{index}"})
    while not world.started:
        world.reconciler.reconcile()
    assert world.started == [("plain", 1)]
    answers.set()
    assert len(world.settle().started) == 21


def test_an_attempt_whose_pods_turn_out_to_be_refused_gives_up_its_place_and_uses_no_retry(world):
    world.finished("a", "first", gpus=8).webhook = raising(DENIED)
    world.reconciler.dry_runs.answers.known[next(iter(world.reconciler.dry_runs.answers.known))].fresh_until += HOUR
    world.waiting("a", "train", gpus=8).settle().queue("b", namespace="other").running(
        "b", "plain", gpus=8, runtime="1h"
    )
    record = world.advance(2 * HOUR).record("train")
    assert ([each.reason for each in record.attempts], record.reason) == ([Cause.PODS_REFUSED], Reason.REFUSED)
    world.webhook = lambda spec: spec
    assert world.advance(MINUTE).phase("train") is Phase.RUNNING


def test_a_running_job_is_left_alone_when_new_pods_of_its_shape_are_refused(world):
    world.running("a", "train").webhook = raising(DENIED)
    world.configure("another").waiting("a", "next").advance(15 * MINUTE)
    assert (world.running_jobs(), world.started) == (["ml/train"], [("train", 1)])


def test_a_pilot_is_not_needed_without_a_max(world):
    world.on_dry_run = raising(Rejected(400, 'admission webhook "mesh" does not support dry runs'))
    world.queue("a").waiting("a", count=4).reconciler.reconcile()
    assert len(world.started) == 4


def test_jobs_of_several_untold_shapes_start_one_at_a_time_until_each_is_known(world):
    world.webhook = sidecar
    world.on_dry_run = raising(Rejected(400, 'admission webhook "mesh" does not support dry runs'))
    for index in range(6):
        world.waiting("a", f"job-{index}", task=ONE_CPU | {"image": f"train:{index % 3}"})
    assert len(world.advance(HOUR).running_jobs()) == len(world.started) == 2


def test_without_the_right_jobs_start_as_before_and_a_warning_names_the_rule(world):
    world.on_dry_run = raising(NO_RIGHT)
    [warning] = world.running("a", count=3).messages("warning")
    assert warning.endswith('{apiGroups: [""], resources: [pods], verbs: [create]}')
    assert len(world.dry_runs) == 1


def test_a_cluster_can_turn_dry_runs_off(world):
    world.on_dry_run = raising(DENIED)
    world.waiting("a", "train").settle().cluster("main", podDryRuns=False).settle()
    assert world.phase("train") is Phase.RUNNING


def test_a_webhook_that_mends_what_a_limit_range_would_refuse_has_the_last_word(world):
    world.api.create(NAMESPACE, {"metadata": {"name": "ml"}})
    limits = [{"type": "Container", "default": {"cpu": "500m"}}]
    world.api.create(LIMIT_RANGE, {"metadata": {"name": "defaults", "namespace": "ml"}, "spec": {"limits": limits}})
    assert world.waiting("a", "train", task=ONE_CPU).settle().phase("train") is Phase.RUNNING


def test_plans_that_cannot_ask_agree_with_run_after_all_jobs_of_the_shape_have_gone(tmp_path, monkeypatch):
    world = MeshedStoredWorld(tmp_path, [8]).install(monkeypatch, sidecar).queue("a", max={"cpu": 7})
    world.finished("a", "old", task=ONE_CPU).remove("old").settle().restart().advance(MINUTE)
    world.waiting("a", count=4, task=ONE_CPU)
    world.on_dry_run, world.writes = raising(NO_RIGHT), False
    for plan in (world.restart().plan(), world.offline().decision.plan):
        assert (sum(row.action is Action.START for row in plan.jobs.values()), plan.diagnostics) == (2, [])
    world.close()


def test_a_lost_dry_run_leaves_the_waiting_jobs_as_they_are(world):
    world.running("a", "first", gpus=8).waiting("a", "second").settle()
    world.on_dry_run = raising(Unreachable("The cluster did not answer in time."))
    assert world.sleep_on(HOUR + 1).record("second").reason == Reason.NO_CAPACITY
    assert world.sleep_on(HOUR).record("second").reason == Reason.AWAITING_DRY_RUN


def test_an_answer_from_before_a_new_webhook_does_not_serve_while_a_full_quota_hides_the_new_one(world):
    world.running("a", "first", task=ONE_CPU).webhook = sidecar
    world.on_dry_run = raising(Rejected(403, "exceeded quota: compute, requested: cpu=3, used: cpu=9, limited: cpu=9"))
    world.configure("another").waiting("a", count=6, task=ONE_CPU).advance(MINUTE)
    assert len(world.started) == 3


def test_a_policy_that_mutates_the_workload_as_well_as_its_pods_is_charged_once(world, monkeypatch):
    def create(kind, manifest, *, dry_run=False, plain=world.api.create):
        if kind == BATCH_JOB:
            manifest["spec"]["template"]["spec"] = sidecar(manifest["spec"]["template"]["spec"])
        return plain(kind, manifest, dry_run=dry_run)

    monkeypatch.setattr(world.api, "create", create)
    world.webhook = lambda spec: spec if len(spec["containers"]) > 1 else sidecar(spec)
    assert world.running("a", "train", task=ONE_CPU).plan().jobs["ml/train"].requests["cpu"] == 3 * UNIT
