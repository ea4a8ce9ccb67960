"""What a mistake in a file freezes, and what it leaves alone."""

import pytest

from reconciler.model.phases import Phase
from reconciler.model.queues import Queue
from reconciler.model.records import QueueRecord, Record, Records
from reconciler.service.specs.cache import SpecCache
from tests.support.trees import MemoryTree, errors, job, load, native, queue
from tests.support.world import World

RUNNING = Records(
    live={"a/train": Record("a/train", Phase.RUNNING, 1, "a", 0, file="j.yaml")},
    queues={"a": QueueRecord(Queue("a", "a", "q.yaml"), has_run=True)},
)


@pytest.mark.parametrize(
    ("document", "advice"),
    [
        (job(priorty="high"), 'Did you mean "priority"?'),
        (job() | {"apiVersion": "reconciler.gitop/v1"}, 'Did you mean "reconciler.gitops/v1"?'),
        (job() | {"apiVersion": None}, "apiVersion is missing"),
        (job() | {"kind": "job"}, 'Did you mean "Job"?'),
        (job({"resources": {"memory": "64m"}}), '"64Mi"'),
        (job({"resources": {"nvidia.com/gpu": 0.5}}), "whole number"),
        (job({"replicas": 0}), "at least 1"),
        (job({"env": ["TOKEN=hunter2"]}), "must be a map"),
        (job({"env": {"TOKEN=hunter2": ""}}), "name of a variable"),
        (job({"podTemplate": {"metadata": {"labels": {"reconciler.gitops/owner": "x"}}}}), "reconciler alone"),
        (native(nodeName="n"), "bypass the scheduler"),
        (native() | {"kind": "Deployment"}, "cannot be a job"),
    ],
)
def test_a_mistake_freezes_its_job_and_says_how_to_fix_it(document, advice):
    specs = load({"j.yaml": document})
    [message] = errors(specs)
    assert advice in message and "hunter2" not in message
    assert (specs.jobs, specs.frozen, specs.bad_files) == ({}, {"a/train": "j.yaml"}, {"j.yaml"})


@pytest.mark.parametrize("permissions", [{"paths": ["teams/**"], "allow": ["hostPath"]}, {}])
def test_a_job_that_its_queue_does_not_permit_is_frozen_alone(permissions):
    volumes = [{"name": "v", "hostPath": {"path": "/"}}]
    specs = load({"q.yaml": queue(permissions=permissions), "j.yaml": native(volumes=volumes)})
    assert (len(errors(specs)), specs.frozen, specs.bad_files) == (1, {"a/train": "j.yaml"}, set())


def test_the_recorded_file_keeps_an_id_and_with_no_record_nobody_does():
    files = {"copy.yaml": job(), "j.yaml": job()}
    assert load(files, RUNNING).jobs["a/train"].file == "j.yaml"
    assert (load(files).jobs, len(errors(load(files)))) == ({}, 2)


@pytest.mark.parametrize("bad", ["{", queue(maks={}), queue(namespace="other")])
def test_a_bad_queue_stands_as_recorded_and_its_jobs_go_on(bad):
    specs = load({"q.yaml": bad, "j.yaml": job()}, RUNNING)
    assert specs.queues == {"a": RUNNING.queues["a"].spec}
    assert (list(specs.jobs), len(errors(specs))) == (["a/train"], 1)


def test_a_bad_queue_with_no_record_freezes_its_jobs_with_no_further_errors():
    specs = load({"q.yaml": queue(maks={}), "j.yaml": job()})
    assert (specs.frozen, len(errors(specs))) == ({"train": "j.yaml"}, 1)


def test_a_dropped_label_is_no_removal_and_spares_a_namesake():
    unlabelled = native() | {"metadata": {"name": "train"}}
    specs = load({"j.yaml": unlabelled, "b.yaml": queue("b"), "k.yaml": job(queue="b")}, RUNNING)
    assert (specs.frozen, list(specs.jobs)) == ({"a/train": "j.yaml"}, ["b/train"])


def test_a_broken_file_is_only_a_warning_unless_it_held_a_job():
    assert errors(load({"j.yaml": "{"})) == []
    assert len(errors(load({"j.yaml": "{"}, RUNNING))) == 1


@pytest.mark.parametrize("settings", ["ignor: []", "statusBranch: a..b", "- ignore", "ignore: ['*']"])
def test_bad_settings_and_an_empty_tree_halt(settings):
    assert load({".reconciler.yaml": settings, "j.yaml": job()}).halted


def test_a_queue_outside_the_platform_paths_does_not_count():
    specs = load({".reconciler.yaml": "platformPaths: [/q.yaml]", "team/q.yaml": queue("b")})
    assert (list(specs.queues), len(errors(specs))) == (["a"], 1)


def test_a_warm_cache_agrees_with_a_cold_one():
    cache = SpecCache()
    for spec in ({}, {"namespace": "b"}, {"podDefaults": {"spec": {"schedulerName": "s"}}}, {"maks": 1}, {}):
        tree = MemoryTree({"q.yaml": queue(**spec), "j.yaml": job()})
        assert cache.specs(tree, Records()) == SpecCache().specs(tree, Records())


def test_the_specs_stay_the_same_object_while_only_jobs_come_and_go():
    world = World().queue("a", max=1).write("data", "lr: 1\n").waiting("a", "sweep", runtime="1m", matrix={"x": [1, 2]})
    specs = world.settle().reconciler.decision().context.specs
    assert world.advance(3600).reconciler.decision().context.specs is specs
    assert len(world.started) == 2
