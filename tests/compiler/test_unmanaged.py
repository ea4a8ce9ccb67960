"""A job that names an object which is committed, but which nothing creates."""

import pytest

from reconciler.model.objects import JOB_LABEL
from tests.support.site import job
from tests.support.world import World

VOLUMES = {"volumes": [{"name": "v", "configMap": {"name": "settings"}}]}
USES = [
    ("ConfigMap", VOLUMES),
    ("ConfigMap", {"volumes": [{"name": "v", "projected": {"sources": [{"configMap": {"name": "settings"}}]}}]}),
    ("ConfigMap", {"containers": [{"name": "main", "envFrom": [{"configMapRef": {"name": "settings"}}]}]}),
    ("Secret", {"volumes": [{"name": "v", "secret": {"secretName": "settings"}}]}),
    ("ServiceAccount", {"serviceAccountName": "settings"}),
    ("PersistentVolumeClaim", {"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "settings"}}]}),
]


def warnings_with(kind, pod, matrix=None, **metadata):
    world = World().queue("a").write("train", job("train", task={"podTemplate": {"spec": pod}}, **(matrix or {})))
    world.write("object", {"apiVersion": "v1", "kind": kind, "metadata": {"name": "settings", **metadata}, "data": {}})
    assert world.messages("error") == []
    return [each for each in world.plan().diagnostics if each.severity == "warning"]


@pytest.mark.parametrize(("kind", "pod"), USES)
def test_the_job_gets_a_warning_that_names_the_object_and_its_file(kind, pod):
    [warning] = warnings_with(kind, pod)
    assert warning.file == "train.yaml"
    assert f'{kind} "settings", which object.yaml declares' in warning.message


def test_a_matrix_gets_one_warning_and_no_advice_that_trials_cannot_follow():
    [warning] = warnings_with("ConfigMap", VOLUMES, {"matrix": {"seed": [1, 2, 3]}})
    assert JOB_LABEL not in warning.message


@pytest.mark.parametrize(
    ("kind", "metadata"),
    [("ConfigMap", {"namespace": "other"}), ("ConfigMap", {"labels": {JOB_LABEL: "train"}}), ("ServiceAccount", {})],
)
def test_there_is_none_for_a_companion_or_a_mere_namesake(kind, metadata):
    assert warnings_with(kind, VOLUMES, **metadata) == []
