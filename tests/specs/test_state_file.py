"""A state file is read by the reader of specs, whatever its size and however it was saved."""

import json

import pytest
import yaml

from reconciler.model.errors import UsageError
from reconciler.model.specs import MAX_FILE_BYTES
from reconciler.service.state_file import load_state

NODE = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n0", "annotations": {"site": "Z\u00fcrich"}}}


@pytest.mark.parametrize("dump", [lambda value: json.dumps(value, indent=4, ensure_ascii=False), yaml.safe_dump])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le"])
def test_a_node_list_saved_on_windows_gives_its_nodes(tmp_path, dump, encoding):
    text = dump({"apiVersion": "v1", "kind": "NodeList", "items": [{"metadata": NODE["metadata"]}]})
    (tmp_path / "state").write_text(text, encoding, newline="\r\n")
    assert load_state(tmp_path / "state") == [NODE]


@pytest.mark.parametrize("padding", [0, MAX_FILE_BYTES])
def test_scalars_mean_the_same_in_a_file_of_any_size(tmp_path, padding):
    text = f"#{'-' * padding}\n{yaml.safe_dump(NODE)}spec: {{unschedulable: y, at: 12:30, size: 1e3}}\n"
    (tmp_path / "state").write_text(text)
    assert load_state(tmp_path / "state")[0]["spec"] == {"unschedulable": True, "at": "12:30", "size": 1000}


def test_json_that_breaks_off_is_refused_at_its_last_line(tmp_path):
    (tmp_path / "state.json").write_text('{\n  "kind": "List",\n  "items": [')
    with pytest.raises(UsageError, match=r"state\.json:3: not valid YAML or JSON"):
        load_state(tmp_path / "state.json")


LISTED = {"apiVersion": "v1", "kind": "List", "items": [NODE]}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (NODE | {"kind": "NODE"}, 'Did you mean "Node"?'),
        (NODE | {"kind": "Nodes"}, 'Did you mean "Node"?'),
        (NODE | {"kind": "Limitrange"}, 'Did you mean "LimitRange"?'),
        (NODE | {"apiVersion": "node.k8s.io/v1", "kind": "runtimeclass"}, 'Did you mean "RuntimeClass"?'),
        (NODE | {"apiVersion": "V1"}, 'Write "v1"'),
        (NODE | {"Status": {}}, 'Did you mean "status"?'),
        (NODE | {"status": {"alocatable": {"cpu": 1}}}, 'Did you mean "allocatable"?'),
        (NODE | {"kind": "\uff2e\uff4f\uff44\uff45"}, "only plain letters"),
        (NODE | {"status": {"conditions": [{"type": "ready", "status": "True"}]}}, 'written "Ready"'),
        (NODE | {"status": {"conditions": [{"type": "Ready", "status": "true"}]}}, "'True', 'False' or"),
        (NODE | {"spec": {"taints": [{"key": "k", "effect": "noschedule"}]}}, "'NoSchedule'"),
        (NODE | {"spec": {"unschedulable": "false"}}, "valid boolean"),
        (NODE | {"status": {"capacity": {"cpu": "1 024"}}}, "is not a quantity"),
        (NODE | {"metadata": {"name": "n0", "ownerReferences": [{"uid": {}}]}}, "ownerReferences.0.uid"),
        (LISTED | {"kind": "list"}, 'Write "kind: List"'),
        (LISTED | {"kind": "Lsit"}, 'Write "kind: List"'),
        ({"apiVersion": "v1", "items": [NODE]}, 'Write "kind: List"'),
        ({"apiVersion": "v1", "kind": "List", "Items": [NODE]}, 'Did you mean "items"?'),
        (LISTED | {"kind": "NODEList", "items": [{"metadata": {"name": "n"}}]}, 'Did you mean "Node"?'),
    ],
)
def test_a_slip_that_would_lose_an_object_is_named(tmp_path, content, cause):
    (tmp_path / "state").write_text(yaml.safe_dump(content))
    with pytest.raises(UsageError) as raised:
        load_state(tmp_path / "state")
    assert cause in str(raised.value)


def test_what_kubectl_prints_of_running_pods_has_no_slip(tmp_path):
    status = {"name": "main", "resources": {}, "allocatedResources": {"cpu": "1"}, "allocatedResourcesStatus": []}
    spec = {"containers": [{"name": "main"}], "ephemeralContainers": [], "resourceClaims": [], "hostname": "a"}
    statuses = {"containerStatuses": [status, {"allocatedResourcesStatus": []}], "ephemeralContainerStatuses": []}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p", "namespace": "a", "generateName": "p-"}}
    (tmp_path / "state").write_text(json.dumps(pod := pod | {"spec": spec, "status": statuses}))
    assert load_state(tmp_path / "state") == [pod]


def test_other_kinds_and_other_projects_nodes_are_let_through(tmp_path):
    kinds = [("v1", "PodTemplate"), ("v1", "Service"), ("longhorn.io/v1beta2", "Node"), ("batch/v1", "CronJob")]
    others = [NODE | {"apiVersion": version, "kind": kind} for version, kind in kinds]
    (tmp_path / "state").write_text(yaml.safe_dump_all([*others, {"apiVersion": "v1", "kind": "List", "items": None}]))
    assert load_state(tmp_path / "state") == others
