"""A Workflow: its declared total, what cannot be judged from the file, and the queue's settings on each step."""

import json

import pytest

from reconciler.model.objects import JOB_LABEL, RESOURCES_ANNOTATION
from reconciler.workloads.kinds.argo.workflow import Workflow
from tests.support.crds import upstream_manifests
from tests.support.manifests import TOLERATION, accepted, launched, named, read_all, refusal, rendered, total
from tests.support.trees import errors, load, queue

UPSTREAM = upstream_manifests()
TOTAL = {RESOURCES_ANNOTATION: '{"cpu": 8, "memory": "32Gi"}'}
PRIVILEGED = {"image": "x", "securityContext": {"privileged": True}}


def workflow(step=None, call=None, **spec):
    flow = {"name": "flow", "steps": [[{"name": "one", **(call or {"template": "work"})}]]}
    work = {"name": "work", "container": {"image": "x"}, **(step or {})}
    spec = {"entrypoint": "flow", "templates": [flow, work], **spec}
    return named({"apiVersion": "argoproj.io/v1alpha1", "kind": "Workflow", "spec": spec}, **TOTAL)


def test_it_is_charged_what_it_declares_on_no_node():
    assert total(workflow()) == {"cpu": "8", "memory": "32Gi"}
    assert [pod_set.pooled for pod_set in rendered(workflow()).pod_sets] == [True]


@pytest.mark.parametrize(
    ("manifest", "cause", "line"),
    [
        (named(workflow()), RESOURCES_ANNOTATION, "metadata"),
        (workflow({"container": {"image": "x", "resources": {"limits": {"nvidia.com/gpu": 1}}}}), "step alone", "{"),
        (workflow(podSpecPatch="containers: [{name: main, resources: {limits: {cpu: 9}}}]"), "step alone", "{"),
        (workflow(workflowTemplateRef={"name": "t"}), "cannot be checked", "workflowTemplateRef"),
        (workflow(call={"templateRef": {"name": "t"}}), "cannot be checked", "templateRef"),
        (workflow(hooks={"exit": {"templateRef": {"name": "t"}}}), "cannot be checked", "templateRef"),
        (workflow({"resource": {"action": "create"}}), "outside the queue", "resource"),
        (workflow(podSpecPatch="nodeName: n"), "bypass the scheduler", "podSpecPatch"),
        (workflow(podSpecPatch="nodeSelector: {pool: b}"), "override the queue's", "podSpecPatch"),
        (workflow(podSpecPatch="{{workflow.parameters.patch}}"), "variables", "podSpecPatch"),
        (workflow(podSpecPatch="hostpid: true"), "hostPID", "podSpecPatch"),
        (workflow(podSpecPatch="$patch: replace"), "directive", "podSpecPatch"),
        (workflow(podSpecPatch="volumes: [{persistentVolumeClaim: {}}]"), "volumes field", "podSpecPatch"),
        (workflow(podSpecPatch="a: ["), "YAML map", "podSpecPatch"),
        (workflow(podSpecPatch="a: &x 1\nb: *x"), "no aliases", "podSpecPatch"),
        (workflow(podSpecPatch="hostPID: true\nhostPID: false"), "YAML map", "podSpecPatch"),
        (workflow(podSpecPatch="hostPID: true\n---\n{}"), "YAML map", "podSpecPatch"),
        (workflow({"podSpecPatch": "hostPID: yes"}), "hostNamespaces", "podSpecPatch"),
        (workflow(podPriorityClassName="top"), "priorityClassName", "podPriorityClassName"),
        (workflow(call={"inline": {"container": PRIVILEGED}}), "privileged", "privileged"),
        (workflow(templateDefaults={"script": PRIVILEGED}), "privileged", "privileged"),
        (workflow({"volumes": [{"name": "d", "hostPath": {"path": "/d"}}]}), "hostPath", "hostPath"),
    ],
)
def test_a_fault_is_reported_at_its_line(manifest, cause, line):
    error, text = refusal(manifest)
    assert cause in error
    assert line in text


def test_a_step_cannot_leave_the_queues_nodes():
    assert "confined" in refusal(workflow({"nodeSelector": {"pool": "b"}}), nodeSelector={"pool": "a"})[0]


def test_a_step_with_a_selector_of_its_own_gets_the_queues_as_well():
    work = launched(workflow({"nodeSelector": {"disk": "ssd"}}))["spec"]["templates"][1]
    assert work["nodeSelector"] == {"disk": "ssd", "pool": "a"}


def test_a_patch_that_is_written_anew_keeps_the_meaning_that_argo_gives_its_scalars():
    patch = "enableServiceLinks: no\nvolumes: [{name: key, secret: {secretName: key, defaultMode: 0400}}]"
    written = json.loads(launched(workflow({"podSpecPatch": patch}))["spec"]["templates"][1]["podSpecPatch"])
    assert (written["enableServiceLinks"], written["volumes"][0]["secret"]["defaultMode"]) == (False, 0o400)


def test_an_export_of_a_finished_workflow_runs_again():
    export = workflow({"container": {"name": "", "image": "x", "resources": {}}, "inputs": {}, "metadata": {}})
    export["metadata"]["labels"] |= {"workflows.argoproj.io/completed": "true", "workflows.argoproj.io/phase": "Failed"}
    assert not any(key.startswith("workflows.argoproj.io/") for key in launched(export)["metadata"]["labels"])


def test_no_shape_raises():
    step = {"volumes": [{"name": "d"}], "metadata": {"labels": {"a": "b"}}, "podSpecPatch": "hostPID: false"}
    manifest = workflow(step, {"inline": {"script": {"image": "x"}}}, templateDefaults={"container": {"image": "y"}})
    assert read_all(Workflow(), manifest)


@pytest.mark.parametrize("name", ["ours", *UPSTREAM.keys() & {"argo-dag"}])
def test_every_step_is_labelled_and_confined_but_not_pinned(kube, name):
    manifest = named(UPSTREAM.get(name) or workflow(suspend=True), **TOTAL)
    spec = accepted(kube, launched(manifest))["spec"]
    work = spec["templates"][1]
    assert work["metadata"]["labels"][JOB_LABEL] == spec["podMetadata"]["labels"][JOB_LABEL] == "train"
    assert (work["nodeSelector"], work["tolerations"]) == ({"pool": "a"}, [TOLERATION])
    assert json.loads(work["podSpecPatch"])["imagePullSecrets"] == [{"name": "pull"}]
    assert "node-1" not in str(spec)
    assert "suspend" not in spec


def test_a_node_selector_may_hold_a_parameter_but_not_for_a_label_of_the_queue():
    selector = {"pool": "{{workflow.parameters.pool}}", "disk": "ssd"}
    flow = workflow({"nodeSelector": selector})

    def specs(**confined):
        return load({"q.yaml": queue(nodeSelector=confined), "flow.yaml": flow})

    (job,) = specs(zone="a").jobs.values()
    assert json.loads(job.renderings[0].objects)[0]["spec"]["templates"][1]["nodeSelector"] == selector | {"zone": "a"}
    assert dict(job.renderings[0].pod_sets[0].shape.rules.selector) == {"disk": "ssd", "zone": "a"}
    assert "confined to nodes with pool=slow" in errors(specs(pool="slow"))[0]
    assert errors(load({"flow.yaml": workflow({"nodeSelector": {"{{workflow.parameters.key}}": "x"}})}))


def test_what_each_step_inherits_counts_towards_the_files_limits():
    flow = workflow(volumes=[{"name": f"v{n}", "emptyDir": {}} for n in range(1200)])
    flow["spec"]["templates"] += [{"name": f"t{n}", "script": {"image": "x"}} for n in range(1200)]
    (message,) = errors(load({"flow.yaml": flow}))
    assert "values, and the limit is 5,000,000" in message
