"""Helpers that take a native manifest through each step from a spec file to the API server."""

import copy
import json
import re

from reconciler.model.objects import POD, QUEUE_LABEL
from reconciler.model.pods import whole_cost
from reconciler.model.quantities import format_resources
from reconciler.model.stamps import Stamp
from reconciler.planning.accounts.costs import demands
from reconciler.workloads.launch import launch
from reconciler.workloads.registry import adapter_for
from reconciler.workloads.samples import samples
from tests.support.client import path_of
from tests.support.crds import install_crds
from tests.support.trees import errors, load, queue

TOLERATION = {"key": "batch", "operator": "Exists"}
SETTINGS = {
    "namespace": "default",
    "nodeSelector": {"pool": "a"},
    "podDefaults": {
        "spec": {
            "tolerations": [TOLERATION],
            "imagePullSecrets": [{"name": "pull"}],
            "volumes": [{"name": "scratch", "emptyDir": {}}],
            "containers": [{"name": "main", "volumeMounts": [{"name": "scratch", "mountPath": "/scratch"}]}],
        }
    },
}


def named(manifest, **annotations):
    """The manifest under the name `train`, labelled for queue `a`."""
    metadata = {"name": "train", "labels": {QUEUE_LABEL: "a"}, "annotations": annotations}
    return manifest | {"metadata": metadata}


def rendered(manifest, **settings):
    """The manifest's job as rendered for a queue with these settings. It must have no errors."""
    specs = load({"q.yaml": queue(**settings), "j.yaml": manifest})
    assert errors(specs) == []
    (job,) = specs.jobs.values()
    return job.renderings[0]


def objects(manifest, **settings):
    """The objects that the manifest is rendered to."""
    return json.loads(rendered(manifest, **settings).objects)


def costs(manifest):
    """The count and the requests of one pod, by role."""
    return {d.role: (d.count, format_resources(dict(d.cost))) for d in demands(rendered(manifest).pod_sets)}


def total(manifest):
    """The requests of all the manifest's pods together."""
    return format_resources(whole_cost(demands(rendered(manifest).pod_sets)))


def refusal(manifest, **settings):
    """The manifest's first error, and the text of the line that the error names."""
    error = errors(load({"q.yaml": queue(**settings), "j.yaml": manifest}))[0]
    line = int(re.match(r"j\.yaml:(\d+):", error)[1])
    return error, json.dumps(manifest, indent=1).splitlines()[line - 1]


def launched(manifest, **settings):
    """The workload that a start would create, in a queue with SETTINGS and with every pod placed on `node-1`."""
    chosen = rendered(manifest, **SETTINGS | settings)
    placement = {pod_set.role: {"node-1": pod_set.count} for pod_set in chosen.pod_sets}
    return launch(chosen, Stamp("default/train", 1, 1, "a", 0, 0, placement=placement), "test")[0]


def accepted(kube, manifest):
    """The manifest as the API server would store it under strict validation. A pod of each role must pass too."""
    adapter = adapter_for(manifest)
    install_crds(kube, adapter.kind)
    answers = {
        kind: kube.request("POST", f"{path_of(kind, 'default')}?dryRun=All&fieldValidation=Strict", each)
        for kind, each in [(adapter.kind, manifest), *((POD, sample.pod) for sample in samples([(adapter, manifest)]))]
    }
    assert POD in answers
    return answers[adapter.kind]


def mangled(value, junk=("x", -1, [None], {"x": []})):
    """Copies of a value that each have one part, at any depth, replaced by junk."""
    yield from junk
    if not isinstance(value, dict | list):
        return
    keys = value.keys() if isinstance(value, dict) else range(len(value))
    for key in keys:
        for part in mangled(value[key], junk):
            changed = copy.copy(value)
            changed[key] = part
            yield changed


def read_all(adapter, manifest):
    """Check and read each mangled spec and status, and return how many were refused. None of them may raise."""
    refused = 0
    for spec in mangled(manifest["spec"]):
        live = manifest | {"spec": spec, "status": spec}
        refused += bool(adapter.problems(live))
        for read in (adapter.pod_sets, adapter.progress, adapter.is_suspended, adapter.expires):
            read(live)
    return refused
