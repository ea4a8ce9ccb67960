"""Pods, claims and volumes in the file that `--state` names."""

import json

import pytest

from reconciler.model.errors import UsageError
from reconciler.service.state_file import load_state
from tests.support.pod_rules import REQUIRED, away_from, in_zone, mounting, outsider, port, ruled, storage, zoned
from tests.support.site import call, queue
from tests.support.world import write_state


def test_plan_and_simulate_keep_to_the_pods_and_volumes_of_the_file(tmp_path):
    (repo := tmp_path / "repo").mkdir()
    for each in (queue(), ruled("disk", mounting("data")), ruled("server", port(), pods=2)):
        (repo / f"{each['metadata']['name']}.yaml").write_text(json.dumps(each))
    nodes = [zoned(f"n{index}", zone) for index, zone in enumerate("aab")]
    state = write_state(
        tmp_path / "state.json", [*nodes, outsider("agent", "n0", port()), *storage("data", in_zone("b"))]
    )
    planned = call("plan", repo, "--state", state, "--format", "json").jobs
    assert planned["disk"]["message"].startswith("on n2") and planned["server"]["message"].startswith("on n1, n2")
    played = call("simulate", repo, "--state", state, "--format", "json").jobs
    attempts = {name: [(each["start"], each["nodes"]) for each in job["attempts"]] for name, job in played.items()}
    assert attempts == {"disk": [(0, ["n2"])], "server": [(0, ["n1", "n2"])]}


@pytest.mark.parametrize(
    ("item", "cause"),
    [
        (outsider("p", "n0", port(hostPort="8080")), r"\(Pod p\): spec.containers.0.ports.0.hostPort"),
        (outsider("p", "n0", port(protocol="tcp")), "protocol: Input should be 'TCP'"),
        (outsider("p", "n0", away_from({}, None)), "topologyKey"),
        (outsider("p", "n0", {"affinity": {"podAntiaffinity": {REQUIRED: []}}}), 'Did you mean "podAntiAffinity"'),
        (storage("data", {"nodeAffinity": in_zone("a")["nodeAffinity"]["required"]})[0], "nodeAffinity.required"),
        (storage("data")[1] | {"spec": {"volumename": "pv-data"}}, 'Did you mean "volumeName"'),
        (storage("data")[0] | {"kind": "Persistentvolume"}, 'Did you mean "PersistentVolume"'),
    ],
)
def test_a_slip_that_would_lose_a_rule_is_an_error(tmp_path, item, cause):
    with pytest.raises(UsageError, match=cause):
        load_state(write_state(tmp_path / "state.json", [item]))


def test_a_preference_and_a_pod_affinity_are_no_slips(tmp_path):
    preferred = {"preferredDuringSchedulingIgnoredDuringExecution": []}
    pod = outsider("p", "n0", {"affinity": {"podAntiAffinity": preferred}, "hostPID": True})
    other = outsider("q", "n0", {"affinity": {"podAffinity": preferred}})
    assert load_state(write_state(tmp_path / "state.json", [pod, other])) == [pod, other]
