"""An exception that nobody foresaw is reported against one job, file, pod or node, and running work goes on."""

import logging

import pytest

from reconciler.analysis.diff import Side, whole
from reconciler.model.containment import isolated
from reconciler.model.errors import ReconcilerError, Unreachable
from reconciler.model.objects import FINALIZER, LIMIT_RANGE, NAMESPACE, POD
from reconciler.model.phases import Action, Cause, Phase, Reason
from reconciler.reports.review.json_format import review_json
from reconciler.reports.set_aside import render_review
from tests.isolation.injection import ACTING, COMPILING, DECIDING, SCHEDULING, SECRET, SHOWING, WATCHING, inject
from tests.isolation.teams import declare, two_teams
from tests.service.subscribers.process import Process
from tests.support import adoption, site, submissions
from tests.support.repos import Remote, git
from tests.support.site import job, queue
from tests.support.stored_world import world  # noqa: F401
from tests.support.world import World, node, write_state

pytestmark = pytest.mark.usefixtures("contained")


@pytest.fixture
def stored(world):  # noqa: F811
    return two_teams(world)


def reports(plan):
    return [each for each in plan.diagnostics if "internal error (KeyError at reconciler." in each.message]


def settle_despite_failures(teams):
    with pytest.raises(ReconcilerError, match=r"victim.*internal error"):
        teams.settle()


@pytest.mark.parametrize("place", COMPILING | WATCHING | DECIDING)
def test_a_running_job_that_raises_is_left_running_and_charged(place, monkeypatch):
    teams = two_teams(World((8, 8)), onRemove="stop")
    declare(teams, "b", "victim", 8, runtime="2h", priority="low").settle()
    uid = teams.workload("victim", "b")["metadata"]["uid"]
    with monkeypatch.context() as patch:
        inject(patch, place, "victim")
        teams.restart().edit("teams/b/victim", state="stopped")
        plan = declare(declare(teams, "b", "next", 8), "a", "other", 8).advance(600).plan()
        assert [each.file for each in reports(plan)] == ["teams/b/victim.yaml"] and SECRET not in repr(plan)
        assert (teams.phase("victim", "b"), teams.phase("other", "a")) == (Phase.RUNNING, Phase.RUNNING)
        assert teams.nodes_of("victim", "b") != teams.nodes_of("other", "a")
        if place not in COMPILING:
            teams.edit("teams/b/next", priority="high").advance(600)
        assert teams.record("next", "b").reason == Reason.QUOTA_EXCEEDED
        metadata = teams.workload("victim", "b")["metadata"]
        assert (metadata["uid"], metadata["finalizers"], metadata.get("deletionTimestamp")) == (uid, [FINALIZER], None)
        teams.edit("teams/b/victim", state="active").advance(7200)
    assert teams.restart().settle().phase("victim", "b") is Phase.SUCCEEDED
    assert teams.started.count(("victim", 1)) == 1 and not reports(teams.plan())


@pytest.mark.parametrize("place", WATCHING | DECIDING)
def test_such_a_job_is_charged_even_if_it_was_never_recorded(place, monkeypatch):
    teams = declare(two_teams(), "b", "victim", 8)
    teams.reconciler.reconcile()
    teams.api.step()
    inject(monkeypatch, place, "victim")
    declare(teams.restart(), "b", "next").advance(60)
    assert teams.started == [("victim", 1)] and teams.record("next", "b").reason == Reason.QUOTA_EXCEEDED


@pytest.mark.parametrize("place", COMPILING | SCHEDULING)
def test_a_waiting_job_that_raises_holds_nothing_and_starts_once_that_is_over(place, monkeypatch):
    teams = declare(
        declare(declare(two_teams(), "b", "victim", 8, priority="high"), "b", "next", runtime="1m"), "a", "other"
    )
    with monkeypatch.context() as patch:
        inject(patch, place, "victim")
        plan = teams.plan()
        teams.settle()
    assert sorted(teams.started) == [("next", 1), ("other", 1)]
    assert [each.file for each in reports(plan)] == ["teams/b/victim.yaml"]
    assert teams.restart().advance(3600).phase("victim", "b") is Phase.RUNNING


def test_each_of_many_trials_that_make_the_scheduler_raise_is_set_aside_in_few_runs(monkeypatch, contained):
    teams = declare(two_teams(), "b", "victim", matrix={"n": list(range(120))})
    inject(monkeypatch, "scheduling.ordering.within_queue.Candidate", "victim")
    rows = declare(declare(teams, "b", "zz"), "a", "other").reconciler.decision().plan.jobs
    assert {key for key, row in rows.items() if row.reason != Reason.INTERNAL_ERROR} == {"a/other", "b/zz"}
    assert len(contained) < 120


@pytest.mark.parametrize("place", ACTING)
def test_a_start_that_raises_gives_way_to_the_next_job_and_is_tried_again(place, monkeypatch):
    teams = declare(declare(two_teams(), "b", "victim", 8, priority="high"), "b", "next", 8, runtime="10s")
    with monkeypatch.context() as patch:
        inject(patch, place, "victim")
        settle_despite_failures(teams)
        assert teams.started == [("next", 1)] and teams.plan().jobs["b/victim"].reason == Reason.INTERNAL_ERROR
    assert teams.advance(60).started == [("next", 1), ("victim", 1)]


def test_a_create_that_raises_after_it_was_sent_stays_charged_and_is_not_repeated(monkeypatch):
    teams = declare(declare(two_teams(), "b", "victim", 8, priority="high"), "b", "next", 8)
    with monkeypatch.context() as patch:
        inject(patch, "cluster.observe.cache.ClusterCache.note", "victim", lambda name, _, ref, __: name == ref.name)
        settle_despite_failures(teams)
    assert teams.advance(120).started == [("victim", 1)] and teams.phase("victim", "b") is Phase.RUNNING


@pytest.mark.parametrize("place", SHOWING)
def test_the_others_keep_their_estimates_and_their_lines(place, monkeypatch):
    teams = declare(declare(two_teams(), "b", "first", 8, timeLimit="1h"), "a", "first", 8, timeLimit="2h").settle()
    declare(declare(teams, "b", "victim", 8, timeLimit="30m"), "a", "other", 8)
    inject(monkeypatch, place, "victim")
    shown = render_review(review_json, whole(Side.of(teams.reconciler.decision(), teams.plan())))
    jobs = {job["id"]: job for job in shown["jobs"]}
    assert jobs["a/other"]["expectedStart"] and "internal error" in str([jobs["b/victim"], shown["diagnostics"]])


@pytest.mark.parametrize("place", WATCHING | DECIDING)
def test_a_job_from_outside_git_that_raises_is_neither_lost_nor_withdrawn(place, monkeypatch):
    teams = World((8,)).queue("a").settle()
    adoption.create(teams.api, submissions.batch("victim"))
    adoption.create(teams.settle().api, submissions.batch("victim-2"))
    before = teams.settle().record("victim"), teams.record("victim-2")
    inject(monkeypatch, place, "victim")
    teams.restart().waiting("a", "next").advance(600)
    assert (teams.record("victim"), teams.record("victim-2").phase) == (before[0], Phase.QUEUED) and not teams.started


def stranger(teams, **container):
    teams.api.create(NAMESPACE, {"metadata": {"name": "private"}})
    spec = {"nodeName": "n0", "containers": [{"name": "c", **container}]}
    teams.api.create(POD, {"metadata": {"name": "victim", "namespace": "private"}, "spec": spec})


@pytest.mark.parametrize(("place", "nodes"), [("cache.pod_view", ["n0"]), ("unread.shape_of", ["n1"])])
def test_a_pod_that_cannot_be_read_keeps_its_room_or_else_its_whole_node(stored, monkeypatch, place, nodes):
    stranger(stored, resources={"requests": {site.GPU: "4"}})
    inject(monkeypatch, "cluster.observe.cache.pod_view", "victim")
    if place != "cache.pod_view":
        inject(monkeypatch, f"cluster.observe.{place}", "", lambda *_: True)
    declare(declare(stored.restart(), "a", "small", 4), "b", "whole", 8).settle()
    assert stored.nodes_of("small", "a") == nodes and stored.nodes_of("whole", "b") in ([], ["n1"])
    assert len(reports(stored.plan())) == len(reports(stored.offline().decision.plan)) == 1
    assert not {"victim", "private"} & set(git(stored.remote.path, "log", "-p", "status").replace('"', " ").split())


def test_a_node_that_cannot_be_read_keeps_its_jobs_and_gets_no_more(monkeypatch):
    teams = declare(two_teams(nodeLossTimeout="1m"), "a", "first", runtime="2h").settle()
    (busy,) = teams.nodes_of("first", "a")
    inject(monkeypatch, "cluster.observe.views.node_view", busy, lambda name, each: each["metadata"]["name"] == name)
    plan = declare(teams.restart(), "a", "second").advance(3600).plan()
    assert teams.nodes_of("second", "a") not in ([], [busy]) and teams.record("first", "a").reason == ""
    assert [f"Node {busy} cannot be read" in each.message for each in reports(plan)] == [True]
    assert teams.advance(3600).phase("first", "a") is Phase.SUCCEEDED and len(teams.started) == 2


def test_a_node_that_makes_the_scheduler_raise_is_blamed_and_not_every_job(monkeypatch):
    teams = declare(declare(two_teams(World((node("odd", 4), 8))), "a", "one"), "b", "two")
    inject(monkeypatch, "scheduling.placement.nodes.admits", "odd", lambda name, n, _: n.name == name and n.allocatable)
    assert ["Node odd" in each.message for each in reports(teams.plan())] == [True]
    assert teams.settle().nodes_of("one", "a") == teams.nodes_of("two", "b") == ["n1"]


def test_a_limit_range_that_cannot_be_read_holds_back_only_its_namespace(monkeypatch):
    teams = declare(two_teams(), "b", "first", timeLimit="1m").settle()
    teams.api.create(LIMIT_RANGE, {"metadata": {"name": "odd", "namespace": "b"}, "spec": {"limits": []}})
    inject(monkeypatch, "cluster.observe.cache.limit_range_view", "", lambda *_: True)
    declare(declare(teams.restart(), "b", "second"), "a", "other").advance(120)
    assert teams.started == [("first", 1), ("other", 1)] and teams.record("first", "b").reason == Cause.TIME_LIMIT
    assert "LimitRange b/odd" in teams.plan().jobs["b/second"].message


@pytest.mark.parametrize("function", ["to_yaml", "load"])
def test_a_record_that_cannot_be_stored_keeps_its_finalizer_and_the_others_are_pushed(stored, monkeypatch, function):
    declare(declare(stored, "b", "victim", runtime="1m"), "a", "other", runtime="1m").settle()
    with monkeypatch.context() as patch:
        inject(patch, f"git.status.writer.{function}", "", lambda _, *data: data[-1].get("id") == "b/victim")
        records = stored.advance(60).reader().records()
        assert (records.find("a/other").phase, records.find("b/victim").phase) == (Phase.SUCCEEDED, Phase.RUNNING)
        assert stored.workload("victim", "b")["metadata"]["finalizers"] == [FINALIZER]
        assert stored.explain("victim").jobs[0].row.reason == Reason.INTERNAL_ERROR
    records = stored.advance(600).reader().records()
    assert records.find("b/victim").phase is Phase.SUCCEEDED
    assert records.queues["b"].past.spent == records.queues["a"].past.spent


def test_a_workload_that_cannot_be_stored_is_not_lost_to_an_offline_plan(stored, monkeypatch):
    inject(monkeypatch, "git.status.snapshots._line", "", lambda _, value: "Stamp(id='b/victim'" in repr(value))
    rows = declare(declare(stored, "b", "victim"), "a", "other").settle().offline().decision.plan.jobs
    assert [(row.phase, row.reason) for _, row in sorted(rows.items())] == [
        (Phase.RUNNING, ""),
        (Phase.RUNNING, Reason.INTERNAL_ERROR),
    ]


def test_records_are_pushed_with_no_snapshot_and_no_list_of_changes_if_need_be(stored, monkeypatch):
    declare(stored, "a", "job", runtime="1m").settle()
    for place in ("service.publishing.stored_snapshot.redact", "service.records.store.commit_message"):
        inject(monkeypatch, place, "", lambda *_: True)
    store = stored.advance(60).reader()
    assert store.records().find("a/job").phase is Phase.SUCCEEDED and not store.branch.snapshots.read(stored.tip())


def test_the_dashboard_is_drawn_without_a_job_that_it_cannot_show(stored, monkeypatch):
    inject(
        monkeypatch, "reports.dashboard.jobs.JobSections._listing", "victim", lambda name, _, jobs: name in str(jobs)
    )
    declare(declare(stored, "b", "victim"), "a", "other").settle()
    page = git(stored.remote.path, "show", "status:README.md")
    assert "a/other" in page and "Not shown" in page


def test_every_command_shows_it_and_only_the_log_has_the_traceback(tmp_path, monkeypatch):
    monkeypatch.setenv("RECONCILER_CACHE", str(tmp_path / "cache"))
    remote, state = Remote(tmp_path), ("--state", write_state(tmp_path / "state.json", [node("n0", 8)]))
    remote.commit({"q.yaml": site.queue(), "victim.yaml": site.job("victim"), "other.yaml": site.job("other")})
    inject(monkeypatch, "scheduling.findings.Findings.is_eligible", "victim")
    commands = [("plan", remote.url, *state), ("apply", remote.url, *state), ("plan", remote.url, "--offline")]
    done = [
        site.call(*each) for each in (*commands, ("status", remote.url), ("explain", "victim", "--repo", remote.url))
    ]
    assert [each.status for each in done] == [1, 1, 1, 0, 0]
    assert all("ml/victim: it is left as it is, because of an internal error" in each.out for each in done)
    assert "is_futile < " in done[0].err and "is_futile" not in done[0].out
    assert SECRET not in str(done) + git(remote.path, "log", "-p", "status-simulated")
    assert site.call("status", remote.url, "--format", "json").jobs["other"]["attempts"]


def test_a_traceback_is_logged_once(monkeypatch, caplog):
    inject(monkeypatch, "planning.jobs.decide_job", "victim")
    with caplog.at_level(logging.ERROR):
        teams = declare(two_teams(), "b", "victim").advance(60).advance(60)
    assert len(caplog.records) == 1 and teams.plan().jobs["b/victim"].action is Action.WAIT


@pytest.mark.parametrize("error", [KeyError, Unreachable])
def test_what_is_no_suspects_doing_is_raised(error):
    def work(_):
        raise error

    with pytest.raises(error):
        isolated(work, lambda: [("a",), ("b",)])


def test_run_counts_the_jobs_that_are_set_aside(monkeypatch):
    inject(monkeypatch, "planning.jobs.decide_job", "victim")
    process = Process(declare(declare(two_teams(), "b", "victim"), "a", "other"))
    process.passes()
    assert b"reconciler_jobs_set_aside 1.0" in process.metrics.text()


def test_on_kubernetes_a_workload_that_cannot_be_read_runs_on_and_holds_its_quota(site, monkeypatch):
    site.kube.add_node("n0", gpus=8)
    site.push(queue(gpus=2), job("victim"))
    site.settle(victim="Running")
    with monkeypatch.context() as patch:
        inject(patch, "cluster.observe.views.workload_view", "victim")
        site.push(job("victim", state="stopped"), job("large", 2), job("small", priority="high"))
        rows = site.apply(status=1).jobs
    assert [rows[name]["reason"] for name in ("victim", "large")] == ["InternalError", "QuotaExceeded"]
    assert rows["small"]["action"] == "start" and "deletionTimestamp" not in site.workload("victim")["metadata"]
    site.settle(victim="Terminated")
