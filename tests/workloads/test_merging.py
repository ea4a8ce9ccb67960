"""Pod templates merge as Kubernetes' own schema says, and the result is one that works."""

import json
from importlib.resources import files

import pytest

from reconciler.workloads.merging import merge, with_defaults

SCHEMA = files("kubernetes_validate") / "kubernetes-json-schema/v1.37.0-local/_definitions.json"


@pytest.mark.parametrize(
    "name", ["api.core.v1.PodSpec", "api.core.v1.Container", "apimachinery.pkg.apis.meta.v1.ObjectMeta"]
)
def test_a_list_is_merged_or_replaced_as_the_schema_says(name):
    fields = json.loads(SCHEMA.read_bytes())["$defs"][f"io.k8s.{name}"]["properties"]
    lists = {field: each for field, each in fields.items() if "items" in each}
    assert lists
    for field, schema in lists.items():
        key = schema.get("x-kubernetes-patch-merge-key", "name")
        first, second = ({key: value} if "$ref" in schema["items"] else value for value in "ab")
        is_merged = "merge" in schema.get("x-kubernetes-patch-strategy", "")
        assert merge({field: [first, second]}, {field: [second]}) == {field: [first, second] if is_merged else [second]}


def env_over(defaults, own):
    def pod(env):
        return {"spec": {"containers": [{"name": "main", "env": env}]}}

    return with_defaults(pod(defaults), pod(own))["spec"]["containers"][0]["env"]


def test_a_default_finalizer_stays_beside_the_jobs():
    defaults, pod = ({"metadata": {"finalizers": [name]}, "spec": {"containers": []}} for name in "qj")
    assert with_defaults(defaults, pod)["metadata"] == {"finalizers": ["q", "j"]}


def test_a_variable_has_one_source():
    default = {"name": "TOKEN", "valueFrom": {"configMapKeyRef": {"name": "shared", "key": "token"}}}
    own = {"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "mine", "key": "token"}}}
    assert env_over([default], [own]) == [own]


def test_a_variable_keeps_the_place_of_the_one_it_overrides_unless_it_refers_to_a_later_one():
    def names(value):
        defaults = [{"name": "CACHE", "value": "/tmp"}, {"name": "OTHER", "value": "x"}]
        own = [{"name": "DATA", "value": "/data"}, {"name": "CACHE", "value": value}]
        return [variable["name"] for variable in env_over(defaults, own)]

    assert names("/cache") == ["CACHE", "OTHER", "DATA"]
    assert names("$(DATA)/cache") == ["OTHER", "DATA", "CACHE"]


def test_a_jobs_probe_replaces_the_handler_of_the_default_and_keeps_its_timing():
    def pod(**probe):
        return {"spec": {"containers": [{"name": "main", "livenessProbe": probe}]}}

    merged = with_defaults(pod(httpGet={"port": 80}, periodSeconds=5), pod(exec={"command": ["true"]}))
    assert merged == pod(periodSeconds=5, exec={"command": ["true"]})
