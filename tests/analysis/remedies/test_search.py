"""Which remedies `explain` offers, which it must not, and what it says of their cost."""

import pytest

from reconciler.analysis.remedies import search
from reconciler.analysis.timeline import Timeline
from reconciler.cluster.simulated.api import SimulatedApi
from reconciler.commands.shared.remedies import remedies_for
from reconciler.model.objects import BATCH_JOB
from reconciler.model.times import HOUR, format_instant
from reconciler.scheduling.calendar import Calendar
from tests.support import site
from tests.support.flavors import mixed_world
from tests.support.remedies import explanation_of, follow, promises, remedies, text_of
from tests.support.repos import Remote
from tests.support.reservations import reserve
from tests.support.site import GPU, call
from tests.support.submissions import batch
from tests.support.world import START, World, node, write_state


def gap(**mine):
    """Four GPUs are idle for two hours, and then `big` takes the node for five."""
    world = World().queue("a").running("a", "first", gpus=4, timeLimit="2h")
    world.waiting("a", "big", gpus=8, timeLimit="5h", priority="high")
    return world.waiting("a", "mine", **{"gpus": 4, "timeLimit": "8h", **mine}).settle()


def full_queue(**other):
    """`mine` waits for the max of `a`, beside a queue `b` that has room."""
    world = World().write(".reconciler", 'platformPaths: ["**"]').queue("a", max=4).queue("b", **other)
    return world.running("a", "first", gpus=4, timeLimit="2h").waiting("a", "mine", gpus=2, user="someone").settle()


def values(world, name="mine"):
    return [(each["kind"], *(edit["value"] for edit in each["edits"])) for each in remedies(world, name)]


def test_the_longest_limit_that_fits_the_gap_is_offered_with_and_without_resume():
    world = gap()
    assert values(world) == [("timeLimit", "2h"), ("resume", "2h", "8h")]
    text = text_of(world, "mine")
    assert "It gets 2h, in place of 8h, and fails if it is not done by then." in text and "save checkpoints" in text
    assert values(world.advance(61))[0] == ("timeLimit", "1h58m")


def test_a_job_that_resumes_already_is_not_told_that_it_would_fail():
    world = gap(resume={"totalTime": "1d"})
    assert (values(world), "and then resumes" in text_of(world, "mine")) == ([("timeLimit", "2h")], True)


def test_a_job_with_no_limit_is_offered_one_and_no_total_time_is_guessed():
    assert values(gap(timeLimit=None)) == [("timeLimit", "2h")]


def test_a_limit_that_helps_a_little_stands_beside_the_one_that_helps_most():
    world = World().queue("a")
    reserve(reserve(world, "early", HOUR, 2 * HOUR, nodes=["n0"]), "late", 6 * HOUR, 9 * HOUR, nodes=["n0"])
    found = remedies(world.waiting("a", "mine", timeLimit="8h").settle(), "mine")
    assert [(each["kind"], each["timeLimitSeconds"], each["expectedStart"]) for each in found] == [
        ("resume", HOUR, format_instant(START)),
        ("timeLimit", HOUR, format_instant(START)),
        ("timeLimit", 4 * HOUR, format_instant(START + 2 * HOUR)),
    ]


def test_nothing_is_offered_where_nothing_helps_or_the_job_is_not_meant_to_start():
    world = World().queue("a").queue("b").running("a", "first", gpus=8, timeLimit="2h")
    world.waiting("a", "mine", timeLimit="1h").waiting("a", "held", state="held").settle()
    assert (values(world), "sooner" in text_of(world, "mine")) == ([], False)
    assert [explanation_of(world, name).remedies for name in ("first", "held")] == [None, None]


@pytest.mark.parametrize(
    ("other", "offered"),
    [
        ({}, [["a", "b"]]),
        ({"permissions": {"paths": ["others/**"]}}, []),
        ({"permissions": {"users": ["second"]}}, []),
        ({"permissions": {"users": ["Someone"]}}, [["a", "b"]]),
        ({"permissions": {"maxPriority": "low"}}, []),
        ({"state": "closed"}, []),
        ({"max": 1}, []),
        ({"namespace": "other"}, ["b"]),
    ],
)
def test_only_a_queue_that_would_take_the_job_is_offered(other, offered):
    assert [value for _, value in values(full_queue(**other))] == offered


def test_a_new_id_is_stated_and_is_offered_only_where_nothing_hangs_on_the_old_one():
    def moved():
        return full_queue(namespace="other")

    assert "Its id becomes other/mine" in text_of(moved(), "mine")
    assert values(moved().waiting("a", "later", after=["mine"]).settle()) == []
    namesake = moved().write("namesake", site.job("mine", queue="b", metadata=site.scripted("1m"))).advance(60)
    assert values(namesake.remove("namesake").settle(), "ml/mine") == []
    rerun = World().queue("a", max=4).queue("b", namespace="other").finished("a", "mine")
    assert values(rerun.running("a", "first", gpus=4, timeLimit="2h").edit("mine", run=2).settle()) == []


def test_a_remedy_names_whom_it_evicts_and_what_it_may_cost():
    world = World().queue("a").queue("b", min=8).cluster("east", prices={GPU: 2})
    world.running("a", "first", gpus=8, timeLimit="2h").waiting("a", "mine", timeLimit="3h").settle()
    (remedy,) = remedies(world, "mine")
    assert (remedy["evicts"], remedy["maxCost"]["amount"]) == (["ml/first"], 6)
    assert "It evicts ml/first." in text_of(world, "mine")
    assert world.started == [("first", 1)]


def test_a_start_that_is_unknown_or_never_comes_is_bettered_by_any():
    world = full_queue().edit("a", state="held").settle()
    assert values(world) == [("queue", ["a", "b"])]
    world = mixed_world().queue("a").running("a", "first", gpus=8, flavors=["h100"])
    assert values(world.waiting("a", "mine", flavors=["h100"]).settle()) == [("flavor", ["h100", "a100"])]


def test_no_shorter_limit_is_offered_that_would_cut_a_running_trial_short():
    world = World().queue("a").waiting("a", "mine", gpus=8, timeLimit="8h", matrix={"x": [1, 2]}).advance(HOUR)
    assert (values(world), "Not tried: a shorter time limit" in text_of(world, "mine")) == ([], True)


def test_a_field_that_comes_from_matrix_values_is_left_alone():
    world = gap(matrix={"limit": ["7h", "8h"]}, timeLimit="${{ matrix.limit }}")
    assert (values(world), "differ in that" in text_of(world, "mine")) == ([], True)


def test_a_schedules_time_gets_the_edit_of_its_template():
    world = gap(schedule={"cron": "10 * * * *", "overlap": "skip"}).advance(600)
    text = text_of(world, "mine")
    start, (instruction,) = promises(text)[0]
    follow(world, instruction)
    assert (start, "every job of ml/mine" in text) == (world.clock.now, True)
    assert world.settle().started[-1][0].startswith("mine-")


def test_a_job_from_outside_git_stays_among_its_own_teams_queues():
    world = full_queue(permissions={"paths": ["others/**"]}).remove("mine").queue("c").queue("d", namespace="other")
    SimulatedApi.create(world.api, BATCH_JOB, batch("probe", gpus=2))
    ((edit,),) = (each["edits"] for each in remedies(world.settle(), "probe"))
    assert edit["command"] == "kubectl label jobs.batch probe --namespace ml --overwrite reconciler.gitops/queue=c"


def test_a_search_that_runs_out_of_work_says_so_and_still_promises_only_what_it_tried(monkeypatch):
    monkeypatch.setattr(search, "MAX_WORK", 3_000)
    world = gap()
    text = text_of(world, "mine")
    start, (instruction,) = promises(text)[0]
    follow(world, instruction)
    assert ("the search is bounded" in text, start, world.settle().started[-1]) == (True, START, ("mine", 1))


def calls_of(monkeypatch, owner, method, note):
    """A list that gets what `note` says of the object, at each call of one of its methods."""
    calls, real = [], getattr(owner, method)
    monkeypatch.setattr(owner, method, lambda self, *rest: calls.append(note(self)) or real(self, *rest))
    return calls


def test_no_trial_makes_a_pass_at_the_start_that_it_has_to_beat(monkeypatch):
    world = gap()
    decision, passes = world.reconciler.decision(), calls_of(monkeypatch, Timeline, "_pass", lambda each: each.now)
    found = remedies_for(decision, "ml/mine", START + 2 * HOUR, world.reconciler.source).found
    assert (len(found), set(passes)) == (2, {START})


def test_the_bound_counts_the_searches_for_reservations_which_go_through_every_node(monkeypatch):
    world = World(nodes=(8, *[0] * 299)).queue("a").running("a", "first", gpus=4, timeLimit="1h")
    for queue in "bcdefghi":
        world.queue(queue).waiting(queue, f"big-{queue}", gpus=8, timeLimit="1h", priority="high")
        world.waiting(queue, f"long-{queue}", gpus=4, timeLimit="30h")
    decision = world.waiting("a", "mine", gpus=8, timeLimit="2h", priority="low").settle().reconciler.decision()
    monkeypatch.setattr(search, "MAX_WORK", 20_000)
    searches = calls_of(monkeypatch, Calendar, "_earliest_slot", id)
    found = remedies_for(decision, "ml/mine", START + 200 * HOUR, world.reconciler.source)
    assert 0 < len(searches) <= 100 and "the search is bounded" in found.not_tried[0]


JOBS = """\
apiVersion: reconciler.gitops/v1
kind: Job
metadata: {name: first}
spec: {queue: a, timeLimit: 2h, tasks: [{image: x, resources: {nvidia.com/gpu: 4}}]}
---
apiVersion: reconciler.gitops/v1
kind: Job
metadata: {name: mine}
spec:
  timeLimit: 1h
  queue: &queue a  # as ever
  tasks: [{image: x, resources: {nvidia.com/gpu: 4}}]
"""


def test_the_command_gives_the_file_and_the_line_from_git_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("RECONCILER_CACHE", str(tmp_path / "cache"))
    remote = Remote(tmp_path)
    remote.commit(
        {"a.yaml": site.queue("a", 4), "b.yaml": site.queue("b"), "team/jobs.yaml": JOBS.replace("\n", "\r\n")}
    )
    assert call("apply", remote.url, "--state", write_state(tmp_path / "state.json", [node("n0", 8)])).status == 0
    (remedy,) = call("explain", "mine", "--repo", remote.url, "--format", "json").jobs["mine"]["remedies"]
    assert (remedy["kind"], remedy["file"], remedy["line"]) == ("queue", "team/jobs.yaml", 11)
    assert "team/jobs.yaml:11: set spec.queue to [a, b]" in call("explain", "mine", "--repo", remote.url).out


def test_a_value_that_an_anchor_shares_with_another_field_is_reported_and_not_edited():
    shared = JOBS.partition("---\n")[2].replace("image: x", "image: *queue")
    world = full_queue().write("mine", shared).settle()
    assert (values(world), "Not tried: an edit of mine.yaml:6" in text_of(world, "mine")) == ([], True)


def test_queues_that_do_not_help_leave_work_for_one_that_does(monkeypatch):
    monkeypatch.setattr(search, "MAX_WORK", 8_000)
    world = World().queue("a", max=1).queue("b", max=1).queue("c")
    for name in "ab":
        world.waiting(name, f"sweep-{name}", timeLimit="1h", matrix={"x": list(range(60))}, priority="high")
    assert values(world.waiting("a", "mine", timeLimit="5m").settle()) == [("queue", ["a", "c"])]


def test_an_evicted_job_whose_spec_was_edited_keeps_its_whole_time_with_resume():
    world = World().queue("a").running("a", "mine", gpus=8, timeLimit="8h").advance(HOUR)
    reserve(world, "work", 4 * HOUR, 9 * HOUR, nodes=["n0"])
    world.edit("mine", tasks=[{"image": "other:2", "resources": {GPU: 8}}])
    world.queue("b", min=8, permissions={"users": []}).waiting("b", "urgent", gpus=8, timeLimit="1h").advance(60)
    assert values(world) == [("resume", "9h"), ("timeLimit", "2h")]
    start, (instruction,) = promises(text_of(world, "mine"))[0]
    follow(world, instruction)
    assert world.advance(2 * HOUR).record("mine").attempts[-1].start == start == START + 2 * HOUR


def test_a_queue_of_another_cluster_is_offered_as_such():
    world = World()
    world.context("west")
    world.cluster("east").cluster("west", context="west").queue("a", cluster="east").queue("b", cluster="west")
    world.running("a", "first", gpus=8, timeLimit="2h").waiting("a", "mine").settle()
    text = text_of(world, "mine")
    follow(world, promises(text)[0][1][0])
    assert ("It starts in queue b, cluster west." in text, world.settle().record("mine").queue) == (True, "b")
