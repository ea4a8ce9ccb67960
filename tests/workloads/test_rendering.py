"""What a spec becomes in its queue."""

import json

import pytest

from reconciler.model.objects import PREFIX
from tests.support.manifests import mangled
from tests.support.trees import API, errors, job, load, native, queue


def rendered(document, **spec):
    return json.loads(load({"q.yaml": queue(**spec), "j.yaml": document}).jobs["a/train"].renderings[0].objects)[0]


def test_defaults_go_under_the_first_container_and_keep_their_tolerations_and_privileges():
    main = {"name": "main", "env": [{"name": "A", "value": "1"}]}
    defaults = {"spec": {"hostIPC": True, "tolerations": [{"key": "q"}], "containers": [main]}}
    pod = rendered(native(tolerations=[{"key": "j"}]), podDefaults=defaults)["spec"]["template"]["spec"]
    assert pod["containers"] == [main | {"name": "c", "image": "x"}]
    assert (pod["tolerations"], pod["hostIPC"]) == ([{"key": "q"}, {"key": "j"}], True)


def test_a_pod_template_merges_by_name_and_can_delete():
    patch = {"name": "main", "args": None, "env": [{"name": "A", "$patch": "delete"}, {"name": "B", "value": "3"}]}
    task = {"args": ["x"], "env": {"A": 1, "B": 2}, "podTemplate": {"spec": {"containers": [patch]}}}
    containers = rendered(job(task))["spec"]["template"]["spec"]["containers"]
    assert containers == [{"name": "main", "image": "x", "env": [{"name": "B", "value": "3"}]}]


def test_an_export_loses_what_the_server_set():
    export = native() | {"status": {"succeeded": 1}}
    export["metadata"] |= {"uid": "1", "finalizers": ["x"]}
    export["metadata"]["labels"] |= {"controller-uid": "1", "kueue.x-k8s.io/queue-name": "q", "team": "v"}
    export["spec"] |= {"suspend": True, "selector": {"matchLabels": {"controller-uid": "1"}}}
    assert rendered(export) == native() | {"metadata": {"name": "train", "namespace": "a", "labels": {"team": "v"}}}


def test_the_digest_is_fixed_for_ever_and_follows_only_what_runs():
    def digest(document):
        return load({"j.yaml": document}).jobs["a/train"].digest

    assert digest(job()) == digest(job(run=2, priority="high", state="held")) == "35a83b8b50a590d66c3f101203545287"
    assert digest(native()) == "9d42b1962434e37fe0ccd824a4e04123"
    assert digest(job({"image": "y"})) != digest(job())


def test_an_annotation_that_stands_for_a_field_needs_no_quotes():
    def read(preemptible, retries):
        document = native()
        document["metadata"]["annotations"] = {PREFIX + "preemptible": preemptible, PREFIX + "retries": retries}
        found = load({"j.yaml": document}).jobs["a/train"]
        return found.preemptible, found.retries, found.digest

    assert read(False, 2) == read("false", "2")
    assert read(False, 2)[:2] == (False, 2)


def test_the_trials_of_a_matrix_with_a_long_name_have_a_pod_group_each():
    document = job(matrix={"seed": list(range(200))}) | {"metadata": {"name": "n" * 54}}
    trials = load({"q.yaml": queue(backend="volcano"), "j.yaml": document}).jobs.values()
    names = {json.loads(trial.renderings[0].objects)[1]["metadata"]["name"] for trial in trials}
    assert (len(names), max(map(len, names))) == (200, 63)


def test_volumes_whose_long_names_differ_only_at_the_end_are_both_mounted():
    names = {end: "v" * 60 + end for end in "ab"}
    files = {
        f"{end}.yaml": {"apiVersion": API, "kind": "Volume", "metadata": {"name": name}, "spec": {"claimName": end}}
        for end, name in names.items()
    }
    document = job({"mounts": [{"volume": name, "path": f"/{end}"} for end, name in names.items()]})
    (workload,) = json.loads(load(files | {"j.yaml": document}).jobs["a/train"].renderings[0].objects)
    pod = workload["spec"]["template"]["spec"]
    claims = {volume["name"]: volume["persistentVolumeClaim"]["claimName"] for volume in pod["volumes"]}
    assert {m["mountPath"]: claims[m["name"]] for m in pod["containers"][0]["volumeMounts"]} == {"/a": "a", "/b": "b"}


JUNK = (None, 7, "x", True, [], {}, [None], [[7]], {"x": []}, {"$patch": "delete"}, [{"$patch": "replace"}])
TERMS = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "k", "operator": "In", "values": ["v"]}]}]}
POD = {
    "containers": [{"name": "main", "image": "x", "env": [{"name": "A"}], "resources": {"limits": {"cpu": 1}}}],
    "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": TERMS}},
    "tolerations": [{"key": "k"}],
    "nodeSelector": {"k": "v"},
    "volumes": [{"name": "v"}],
}
TEMPLATE = {"metadata": {"labels": {"k": "v"}}, "spec": POD}


@pytest.mark.parametrize(
    ("file", "document"),
    [("j.yaml", native(**POD)), ("j.yaml", job({"podTemplate": TEMPLATE})), ("q.yaml", queue(podDefaults=TEMPLATE))],
)
def test_any_malformed_part_gives_a_job_or_an_error(file, document):
    for spec in mangled(document["spec"], JUNK):
        specs = load({"j.yaml": job(), file: document | {"spec": spec}})
        assert bool(specs.jobs) != bool(errors(specs)), spec
