"""Flavors in `plan`, `status`, `explain`, `nodes`, `usage`, `render`, `validate`, the dashboard and the metrics."""

import pytest

from reconciler.commands.usage import measure
from tests.service.subscribers.process import Process
from tests.support.flavors import flavor, mixed_world, quota, typed_node
from tests.support.repos import Remote, write_files
from tests.support.site import GPU, call, job, queue
from tests.support.world import write_state

OFFERED = [quota("h100", min=4, max=8, budget={"hours": {GPU: 100}}), "a100"]


def lines(done):
    return [" ".join(line.split()) for line in done.out.splitlines()]


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """A repository in which `first` fills the H100s, `second` has fallen back on A100s, and `third` waits."""
    folder = tmp_path_factory.mktemp("fleet")
    nodes = [typed_node("h", "h100"), typed_node("a", "a100"), typed_node("l", "l4", 4)]
    remote, state = Remote(folder), write_state(folder / "state.json", nodes)
    sizes = {"first": 8, "second": 6, "third": 4}
    files = {f"{name}.yaml": job(name, gpus, timeLimit="1h") for name, gpus in sizes.items()}
    platform = {"h100.yaml": flavor("h100"), "a100.yaml": flavor("a100"), "a.yaml": queue(flavors=OFFERED)}
    remote.commit({".reconciler.yaml": "ignore: []", **platform, **files})
    assert call("apply", remote.work, "--state", state).status == 0
    return remote, state


@pytest.fixture
def propose(fleet, tmp_path):
    """Gives the offline plan of a change to the fleet's files."""
    fleet[0].git("clone", "--quiet", ".", tmp_path / "clone")

    def plan(files, *flags):
        write_files(tmp_path / "clone", files)
        return call("plan", tmp_path / "clone", "--base", "origin/main", "--offline", *flags)

    return plan


def test_the_offline_plan_gives_each_jobs_flavor_and_each_queues_use_by_flavor(fleet):
    done = call("plan", fleet[0].work, "--offline", "--format", "json")
    assert {name: row["flavor"] for name, row in done.jobs.items()} == {
        "first": "h100",
        "second": "a100",
        "third": "h100",
    }
    h100, a100 = done.json["queues"][0]["flavors"]
    assert h100 == {"name": "h100", "min": {GPU: "4"}, "max": {GPU: "8"}, "used": {GPU: "8"}, "usedAfter": {GPU: "8"}}
    assert (a100["name"], a100["max"], a100["used"]) == ("a100", {}, {GPU: "6"})
    rows = [(each["name"], each["action"], each["nodes"], each["total"][GPU]) for each in done.json["flavors"]]
    assert rows == [("a100", "none", 1, "8"), ("h100", "none", 1, "8")]
    text = lines(call("plan", fleet[0].work, "--offline"))
    assert f"{GPU} (h100) {'█' * 20} 8 of 8, 4 guaranteed" in text
    assert any("ml/second" in line and "Flavor: a100." in line for line in text)


def test_a_change_shows_its_flavors_and_quotas_and_what_they_let_start(propose):
    files = {"l4.yaml": flavor("l4", prices={GPU: 0.5}), "a.yaml": queue(flavors=[*OFFERED, quota("l4", max=4)])}
    text = lines(propose(files))
    assert text[0].startswith("starts now ml/third") and text[0].lower().count("flavor") == 1 and "flavor l4" in text[0]
    assert {
        "flavor l4 create",
        "nodeSelector.gpu: unset → l4",
        f"prices.{GPU}: unset → 0.5",
        f"It has 1 usable node, with 4 {GPU}.",
        "flavors: [h100, a100] → [h100, a100, l4]",
        f"flavors.l4.max.{GPU}: unset → 4",
    } <= set(text)
    assert "flavor h100" not in "\n".join(text)
    assert "### Flavors" in propose(files, "--format", "markdown").out


def test_a_changed_selector_is_shown_with_the_jobs_that_it_moves_and_stops_none(propose):
    done = propose({"a100.yaml": flavor("a100", nodeSelector={"gpu": "l4"})}, "--format", "json")
    (change,) = done.json["flavors"]
    assert (change["action"], change["fields"]) == (
        "update",
        [{"field": "nodeSelector.gpu", "before": "a100", "after": "l4"}],
    )
    assert {name: row["action"] for name, row in done.jobs.items()} == {"third": "start"}


def test_a_change_cannot_let_itself_declare_a_flavor(fleet, tmp_path):
    remote = Remote(tmp_path)
    remote.commit({".reconciler.yaml": "platformPaths: [a.yaml]", "a.yaml": queue()})
    write_files(remote.work, {".reconciler.yaml": "platformPaths: ['**']", "team/l4.yaml": flavor("l4")})
    done = call("plan", remote.work, "--base", "main", "--state", fleet[1])
    assert done.status == 1 and "team/l4.yaml" in done.out and "merged first" in done.out


def test_status_and_explain_name_flavors(fleet):
    work = fleet[0].work
    status = call("status", work, "--format", "json")
    assert {name: row["flavor"] for name, row in status.jobs.items()} == {
        "first": "h100",
        "second": "a100",
        "third": None,
    }
    assert [each["used"] for each in status.json["queues"][0]["flavors"]] == [{GPU: "8"}, {GPU: "6"}]
    assert f"a h100 8 {GPU} 4 {GPU} 8 {GPU}" in lines(call("status", work))
    explained = lines(call("explain", "third", "--repo", work))
    assert {"Flavors, in order of preference: h100, a100.", f"a (h100) {GPU} 8 4 8"} <= set(explained)
    assert "Flavor: a100." in lines(call("explain", "second", "--repo", work))


def test_nodes_sums_by_the_flavors_of_the_repository_that_is_named_or_at_hand(fleet, monkeypatch, tmp_path):
    remote, state = fleet
    monkeypatch.chdir(tmp_path)
    assert "FLAVOR" not in call("nodes", "--state", state).out
    found = call("nodes", "--state", state, "--repo", remote.work, "--format", "json").json
    assert {each["name"]: each["flavors"] for each in found["nodes"]} == {"h": ["h100"], "a": ["a100"], "l": []}
    assert [(each["name"], each["idle"][GPU]) for each in found["flavors"]] == [("a100", "8"), ("h100", "8")]
    monkeypatch.chdir(remote.work)
    assert any(line.startswith("h100 1 8/8") for line in lines(call("nodes", "--state", state)))


def test_validate_counts_flavors_and_render_shows_the_first(fleet):
    assert "1 queue, 2 flavors, 3 jobs" in call("validate", fleet[0].work).out
    items = call("render", fleet[0].work, "--format", "json").json["items"]
    assert [each["spec"]["template"]["spec"]["nodeSelector"] for each in items] == [{"gpu": "h100"}] * 3


def test_the_dashboard_has_each_flavors_use_and_budget(fleet):
    page = fleet[0].git("show", "status-simulated:README.md")
    assert f"| a | h100 | `{'█' * 10}` 8 {GPU} | 4 | 8 | 0 of 100 {GPU} hours this month |" in page
    assert f"| a | a100 | 6 {GPU} | - | - |" in page


def test_usage_has_a_row_for_each_flavor():
    world = mixed_world().queue("a", flavors=["h100", "a100"])
    world.finished("a", gpus=2).finished("a", gpus=4, flavors="a100").finished("a", gpus=0)
    records = [world.record(f"a-{number}") for number in range(3)]
    used = measure(records, "flavor", None, world.clock.now, world.clock.now).subtotals
    assert {each.key: each.amounts.get(GPU, 0) for each in used} == {"": 0, "h100": 120_000, "a100": 240_000}


def test_the_metrics_count_flavors_in_a_parent_too():
    world = mixed_world().queue("root").queue("a", parent="root", flavors=[quota("h100", max=8), "a100"])
    found = Process(world.running("a", gpus=6).waiting("a", gpus=4, flavors="h100").settle()).passes().scrape()
    assert [found["queue_flavor_used", "h100", name, GPU] for name in ("a", "root")] == [6, 6]
    assert (found["queue_flavor_max", "h100", "a", GPU], found["flavor_total", "a100", GPU]) == (8, 8)
    assert (found["flavor_waiting_jobs", "h100"], found["flavor_waiting_jobs", "a100"]) == (1, 0)


def test_a_flavor_with_no_node_or_with_anothers_gets_a_warning():
    world = mixed_world([typed_node("h", "h100", link="ib")]).queue("a")
    no_node, shared = world.write("ib", flavor("ib", nodeSelector={"link": "ib"})).messages("warning")
    assert no_node.startswith('Flavor "a100" matches no node, as none has gpu=a100')
    assert shared.startswith('the Flavors "h100" and "ib" both match node h')
    assert world.cluster("east", placement="quota").messages("warning") == [shared]
