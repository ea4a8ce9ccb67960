"""Without platformPaths, the files that a queue takes jobs from cannot grant themselves more."""

import pytest

from reconciler.model.phases import Phase
from reconciler.model.times import DAY, HOUR
from tests.support import site
from tests.support.repos import Remote, write_files
from tests.support.site import GPU
from tests.support.trees import document
from tests.support.world import World, node, write_state


def confined(team, **spec):
    return site.queue(team, namespace=team, permissions={"paths": [f"teams/{team}/**"]}, **spec)


def teams():
    return World().write("platform/a", confined("a")).write("platform/b", confined("b"))


def files_in_error(world):
    return {each.file for each in world.plan().diagnostics if each.severity == "error"}


@pytest.mark.parametrize("paths", [None, ["teams/b/**"], ["**"], ["platform/**", "teams/**"]])
@pytest.mark.parametrize("name", ["mine", "b"])
def test_a_team_cannot_declare_a_queue_nor_shut_out_the_others_with_it(name, paths):
    world = teams().settle().write("teams/b/queue", site.queue(name, namespace="a", permissions={"paths": paths}))
    world.write("teams/b/reader", site.job("reader", queue="mine")).write("teams/a/train", site.job("train"))
    assert world.settle().started == [("train", 1)]
    assert files_in_error(world) == {"teams/b/queue.yaml", "teams/b/reader.yaml"}


@pytest.mark.parametrize(
    "grant", [document("Volume", "disk", source={"hostPath": {"path": "/"}}, capacity="1Gi"), site.cluster("elsewhere")]
)
def test_a_team_cannot_declare_a_volume_or_a_cluster(grant):
    world = teams().write("teams/b/grant", grant).write("teams/a/train", site.job("train"))
    world.write("teams/b/reader", site.job("reader", queue="b", task={"mounts": [{"volume": "disk", "path": "/host"}]}))
    assert world.settle().started == [("train", 1)]
    assert any('permissions.paths of queue "b"' in message for message in world.messages("error"))


def test_a_teams_size_cannot_take_the_name_of_the_platforms():
    world = teams().write("platform/size", document("Size", "small", resources={"cpu": 1}))
    world.write("teams/b/size", document("Size", "small", resources={"cpu": 2}))
    world.write("teams/a/train", site.job("train", tasks=[{"image": "train:1", "size": "small"}]))
    assert (world.settle().started, files_in_error(world)) == ([("train", 1)], {"teams/b/size.yaml"})


def test_a_queue_confines_its_team_while_its_own_file_is_damaged():
    world = teams().settle().write("platform/b", "").write("teams/b/queue", site.queue("mine", namespace="a"))
    assert world.write("teams/b/reader", site.job("reader", queue="mine")).settle().started == []


@pytest.mark.parametrize(
    "files",
    [
        {"teams/c/queue": confined("c")},
        {"teams/b/size": document("Size", "small", resources={"cpu": 1})},
        {"platform/shared": site.queue("shared", permissions={"paths": ["**"]})},
        {"teams/b/queue": site.queue("mine"), ".reconciler": "platformPaths: [/platform/, queue.yaml]\n"},
    ],
)
def test_what_grants_a_team_nothing_or_is_allowed_by_platform_paths_counts(files):
    world = teams()
    for name, content in files.items():
        world.write(name, content)
    assert files_in_error(world.settle()) == set()


def test_a_queue_that_is_refused_after_it_was_in_use_stops_nothing_and_keeps_its_spending():
    world = teams().write(".reconciler", "platformPaths: ['**']\n")
    budget = {"period": "year", "hours": {GPU: 30}}
    world.write("teams/b/queue", site.queue("mine", onRemove="stop", budget=budget))
    world.running("mine", "train", runtime="4h", timeLimit="5h").remove(".reconciler").advance(HOUR)
    assert world.phase("train") is Phase.RUNNING
    world.advance(DAY).move("teams/b/queue", "platform/mine").waiting("mine", "next", timeLimit="28h").settle()
    assert world.record("next").reason == "BudgetExceeded"


def test_a_pull_request_cannot_lift_its_confinement_and_declare_a_queue_at_once(tmp_path):
    remote = Remote(tmp_path)
    remote.commit({"platform/a.yaml": confined("a"), "platform/b.yaml": confined("b")})
    write_files(remote.work, {"platform/b.yaml": site.queue("b", namespace="b"), "teams/b/q.yaml": site.queue("mine")})
    state = write_state(tmp_path / "state.json", [node("n1", 8)])
    done = site.call("plan", remote.work, "--base", "main", "--state", state, "--format", "json")
    assert (done.status, [each["file"] for each in done.json["diagnostics"] if each["severity"] == "error"]) == (
        1,
        ["teams/b/q.yaml"],
    )
