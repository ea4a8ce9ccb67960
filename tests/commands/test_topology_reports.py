"""The domains in `plan`, the offline plan, `explain`, `simulate` and `nodes`."""

import yaml

from reconciler.analysis.forecast import forecast
from reconciler.reports.status.explanations import explanation_json, explanation_text
from tests.support import kinds, site
from tests.support.flavors import flavor
from tests.support.racks import PREFERRED, asking, gang, racks
from tests.support.site import call
from tests.support.stored_world import StoredWorld
from tests.support.world import World, write_state

PATHS = ("b1/r1", "b2/r1", "b2/r2", "b2/r2")
H100 = flavor("h100", topologyLevels=["kubernetes.io/hostname", "rack", "block"])
IN_ONE_RACK = {"required": "rack"}


def test_the_commands_name_the_same_rack(tmp_path):
    state, repo = write_state(tmp_path / "state.json", racks(*PATHS)), tmp_path / "repo"
    repo.mkdir()
    jobs = [gang(name, 2, topology=IN_ONE_RACK, timeLimit="1h") for name in ("first", "second")]
    (repo / "specs.yaml").write_text(yaml.safe_dump_all([H100, site.queue(flavors=["h100"]), *jobs]))
    rows = call("plan", repo, "--state", state, "--format", "json").jobs
    assert (rows["first"]["domains"], rows["second"]["domains"]) == ([{"block": "b2", "rack": "r2"}], [])
    for form in ("text", "markdown"):
        text = call("plan", repo, "--state", state, "--format", form).out
        assert "rack b2/r2" in text and "must be in one rack" in text
    played = call("simulate", repo, "--state", state, "--format", "json").jobs
    assert [(each["start"], each["nodes"]) for each in played["second"]["attempts"]] == [(3600, ["n2", "n3"])]
    found = call("nodes", "--repo", repo, "--state", state, "--format", "json").json
    assert ["/".join(each["domain"].values()) for each in found["nodes"]] == list(PATHS)
    lines = call("nodes", "--repo", repo, "--state", state).out.splitlines()
    assert ["16/16" in line for line in lines if line.startswith("rack b")] == [False, False, True]


def test_the_offline_plan_agrees_with_the_live_one_and_explain_names_a_running_jobs_rack(tmp_path):
    world = StoredWorld(tmp_path, racks(*PATHS))
    world.write("h100", H100).queue("a", flavors=["h100"])
    world.write("first", gang("first", 2, topology=IN_ONE_RACK, timeLimit="1h")).settle()
    world.write("second", gang("second", 2, topology=IN_ONE_RACK)).write(
        "typo", gang("typo", 1, topology={"required": "row"})
    )
    world.write("third", site.native("third", parallelism=2, template=asking(kinds.pod(gpus=8), {PREFERRED: "rack"})))
    live, offline = world.plan(), forecast(world.offline().decision)
    assert (offline.jobs, offline.diagnostics, offline.estimates) == (live.jobs, live.diagnostics, live.estimates)
    assert len(live.jobs["ml/third"].domains) == 2
    explained = world.explain("first")
    assert "Its pods are in rack b2/r2." in explanation_text(explained)
    assert explanation_json(explained)["jobs"][0]["domains"] == [{"block": "b2", "rack": "r2"}]
    world.close()


def test_a_level_in_a_queues_defaults_that_no_node_has_is_no_error_of_its_jobs():
    world = World(racks("r1")).queue("a", podDefaults={"metadata": {"annotations": {PREFERRED: "row"}}})
    (found,) = world.write("x", gang("x", 1)).plan().diagnostics
    assert found.severity == "warning" and "no node has the label row" in found.message
