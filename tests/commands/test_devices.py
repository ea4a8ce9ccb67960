"""DRA devices in the commands that read a state file."""

import pytest
import yaml

from tests.support.devices import DRIVER, claim, claiming, device_class, dra_node, request, resource_slice, template
from tests.support.site import GPU, call, cluster, queue
from tests.support.world import write_state


def repository(folder, *documents):
    (folder / "repo").mkdir()
    (folder / "repo/specs.yaml").write_text(yaml.safe_dump_all(documents))
    return folder / "repo"


def test_nodes_shows_devices_under_their_name_less_those_that_are_held(tmp_path):
    objects = [*dra_node("n0", 4), device_class(resource=""), claim("held", holds=[("n0", 0)])]
    flags = ("--state", write_state(tmp_path / "state.json", objects), "--format", "json")
    assert call("nodes", *flags).json["idle"][f"deviceclass.resource.kubernetes.io/{DRIVER}"] == "3"
    named = call("nodes", "--repo", repository(tmp_path, cluster("main", deviceClasses={DRIVER: GPU})), *flags).json
    assert (named["total"][GPU], named["idle"][GPU]) == ("4", "3")


def test_simulate_hands_devices_from_one_job_to_the_next(tmp_path):
    state = write_state(tmp_path / "state.json", [*dra_node("n0", 4), device_class(), template("t", request(4))])
    repo = repository(tmp_path, queue(), *(claiming(name, "t", runtime="100s") for name in ("first", "second")))
    played = call("simulate", repo, "--state", state, "--format", "json")
    assert [job["attempts"][0]["start"] for job in played.jobs.values()] == [0, 100]
    assert GPU in str(played.json["summary"])


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (resource_slice("n0", 1) | {"apiVersion": "resource.k8s.io/v1beta1"}, '"resource.k8s.io/v1"'),
        (resource_slice("", 1, nodename="n0"), '"nodeName"'),
        (resource_slice("n0", [{"name": "gpu-0", "capacity": {"memory": {"value": "80 GB"}}}]), "not a quantity"),
        (template("t", request("two")), "count"),
    ],
)
def test_a_mistake_in_a_state_file_is_named(tmp_path, mistake, cause):
    done = call("nodes", "--state", write_state(tmp_path / "state.json", [mistake]))
    assert done.status == 2 and mistake["kind"] in done.err and cause in done.err


@pytest.mark.parametrize(
    ("names", "name"), [({DRIVER: "gpu"}, "gpu"), ({"GPU Class": GPU}, "GPU Class"), ({"*": GPU}, "*")]
)
def test_a_mistake_in_device_classes_is_an_error(tmp_path, names, name):
    done = call("validate", repository(tmp_path, cluster("main", deviceClasses=names)))
    assert done.status == 1 and "specs.yaml:" in done.out and f'"{name}"' in done.out
