"""A queue's `blockDrains`: which jobs have a PodDisruptionBudget, over which pods, and for how long."""

import pytest

from reconciler.cluster.api import Query, Rejected
from reconciler.model.objects import DISRUPTION_BUDGET, JOB_LABEL, OWNER_LABEL, POD, PREFIX, ref_of
from reconciler.model.phases import Action, Phase
from reconciler.model.times import HOUR
from tests.support import adoption, kinds, submissions
from tests.support.repos import Remote, git, write_files
from tests.support.site import GPU, call, job, queue, scripted
from tests.support.world import World, node, write_state


@pytest.fixture
def world():
    return World().queue("a", min=4, blockDrains=True)


def budgets(api):
    return {each["metadata"]["name"]: each for each in api.list(Query(DISRUPTION_BUDGET)).items}


def covered(api):
    """For each running pod, by name, how many budgets select it."""
    selectors = [each["spec"]["selector"]["matchLabels"] for each in budgets(api).values()]
    pods = (pod["metadata"] for pod in api.list(Query(POD, fields="status.phase=Running")).items)
    return {pod["name"]: sum(each.items() <= pod["labels"].items() for each in selectors) for pod in pods}


def refuse(monkeypatch, world, verb, message):
    allowed = getattr(world.api, verb)

    def refusing(subject, *rest, **options):
        if DISRUPTION_BUDGET in (subject, subject.kind):
            raise Rejected(403, message)
        return allowed(subject, *rest, **options)

    monkeypatch.setattr(world.api, verb, refusing)
    world.restart()


def test_the_setting_is_inherited_and_follows_git_without_restarting_a_job():
    world = (
        World().queue("all", min=8).queue("a", min=4, parent="all").queue("b", min=4, parent="all", blockDrains=False)
    )
    world.running("a", "kept", preemptible=False).running("a", "loose").running("b", "other", preemptible=False)
    before = world.workload("kept"), adoption.live_pods(world.api)

    plan = world.edit("all", blockDrains=True).plan()
    assert [(step.verb, step.subject) for step in plan.steps] == [
        ("create", "PodDisruptionBudget ml/kept-blocks-drains")
    ]
    assert {row.action for row in plan.jobs.values()} == {Action.NONE}
    assert [name.split("-")[0] for name, count in covered(world.settle().api).items() if count] == ["kept"]
    assert not world.restart().plan().steps

    assert not budgets(world.edit("all", blockDrains=False).settle().api)
    assert (world.workload("kept"), adoption.live_pods(world.api)) == before


@pytest.mark.parametrize("kind", kinds.SPECS)
def test_each_pod_of_every_kind_is_under_exactly_one_budget(kind):
    roomy = node("n0", 8)
    roomy["status"]["allocatable"]["ephemeral-storage"] = "1Ti"
    manifest = kinds.manifest(kind, scripted("1h")["annotations"] | {PREFIX + "preemptible": "false"})
    world = World([roomy]).queue("a", min=4, blockDrains=True).write(kind, manifest).settle()
    assert set(covered(world.api).values()) == {1}
    assert not budgets(world.advance(HOUR + 60).api)


def test_submitted_and_adopted_jobs_are_covered_and_one_that_skipped_the_line_is_not(world):
    world.settle()
    adoption.create(world.api, submissions.batch("mine", gpus=1, preemptible="false", time_limit="10m"))
    adoption.create(world.api, submissions.batch("jumper", gpus=1, preemptible="false", suspend=False))
    world.write("train", adoption.exported(adoption.create(world.api, adoption.plain(gpus=1)))).settle()
    assert {name.split("-")[0]: n for name, n in covered(world.api).items()} == {"mine": 1, "train": 1, "jumper": 0}
    # At its time limit a submitted Job is only suspended, so Kubernetes would never collect its budget.
    assert list(budgets(world.advance(700).api)) == ["train-blocks-drains"]


@pytest.mark.parametrize("ending", [{"state": "stopped"}, {"timeLimit": "1m"}])
def test_the_reconciler_still_ends_such_a_job_and_its_budget_goes(world, ending):
    world.running("a", "train", preemptible=False).edit("train", **ending).advance(200)
    assert world.phase("train") in (Phase.TERMINATED, Phase.FAILED)
    assert (covered(world.api), budgets(world.api)) == ({}, {})


def test_a_further_attempt_and_a_deleted_budget_get_a_new_one(world):
    world.running("a", "train", preemptible=False).edit("train", run=2).advance(200)
    assert world.started == [("train", 1), ("train", 2)]
    assert list(covered(world.api).values()) == [1]
    world.api.delete(ref_of(DISRUPTION_BUDGET, budgets(world.api)["train-blocks-drains"]), "Background")
    assert list(covered(world.settle().api).values()) == [1]


def test_a_budget_goes_with_its_workload_while_no_reconciler_runs(world):
    world.running("a", "train", preemptible=False).delete("train", "Foreground").sleep(200)
    assert not budgets(world.api)


def test_a_broken_file_takes_no_budget_away(world):
    before = budgets(world.running("a", "train", preemptible=False).api)
    world.write("a", "kind: [").write("train", "kind: [").advance(60).restart().advance(60)
    assert budgets(world.api) == before != {}


def test_the_budgets_of_others_are_never_touched(world):
    world.running("a", "loose")
    copied = {OWNER_LABEL: "world", JOB_LABEL: "loose"}
    for name, labels in (("loose-driver", copied), ("train-blocks-drains", {}), ("copy-blocks-drains", copied)):
        world.api.create(DISRUPTION_BUDGET, {"metadata": {"name": name, "namespace": "ml", "labels": labels}})
    before = budgets(world.api)
    world.running("a", "train", preemptible=False)
    assert any("ml/train may not block drains" in each for each in world.messages("warning"))
    assert budgets(world.edit("a", blockDrains=False).settle().api) == before


def test_a_budget_is_made_in_the_cluster_of_its_job():
    world = World()
    east, west = world.context("east"), world.context("west")
    world.cluster("east", context="east").cluster("west", context="west")
    world.queue("a", min=4, cluster="east", blockDrains=True).queue("b", min=4, cluster="west", blockDrains=True)
    world.running("a", "first", preemptible=False).running("b", "second", preemptible=False)
    assert (list(budgets(east)), list(budgets(west))) == (["first-blocks-drains"], ["second-blocks-drains"])
    world.edit("b", blockDrains=False).settle()
    assert (len(budgets(east)), len(budgets(west))) == (1, 0)


def test_without_the_rights_jobs_start_and_only_a_site_that_asks_for_budgets_is_warned(monkeypatch):
    world = World().queue("a", min=4)
    refuse(monkeypatch, world, "list", "forbidden")
    assert world.running("a", "first", preemptible=False).messages("warning") == []
    world.edit("a", blockDrains=True).running("a", "second", preemptible=False)
    [message] = world.messages("warning")
    assert "{apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch, get, create," in message
    monkeypatch.undo()
    assert list(covered(world.advance(60).api).values()) == [1, 1]


def test_a_refused_create_names_the_missing_rule_and_the_job_starts(world, monkeypatch):
    refuse(monkeypatch, world, "create", 'User "reconciler" cannot create resource "poddisruptionbudgets"')
    world.waiting("a", "train", preemptible=False).reconciler.reconcile()
    [failure] = world.reconciler.reconcile().applied.failures.values()
    assert "resources: [poddisruptionbudgets], verbs: [create, get]" in str(failure)
    assert world.started == [("train", 1)]


def test_render_and_the_plan_of_a_pull_request_show_the_budgets(tmp_path):
    remote, state = Remote(tmp_path), write_state(tmp_path / "state.json", [node("n0", 8)])
    remote.commit({"a.yaml": queue(min={GPU: 8}), "old.yaml": job("old", preemptible=False), "free.yaml": job("free")})
    branch = tmp_path / "branch"
    git(tmp_path, "clone", remote.url, "branch")
    write_files(branch, {"a.yaml": queue(min={GPU: 8}, blockDrains=True), "new.yaml": job("new", preemptible=False)})

    rendered = call("render", branch, "--format", "json").json["items"]
    names = [each["metadata"]["name"] for each in rendered if each["kind"] == DISRUPTION_BUDGET.kind]
    assert names == ["new-blocks-drains", "old-blocks-drains"]
    out = call("plan", branch, "--base", "main", "--state", state).out
    assert "blockDrains: false → true" in out and "A PodDisruptionBudget will block drains" in out
