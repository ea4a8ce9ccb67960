"""The pages on the status branch, as a Markdown renderer reads them."""

import posixpath
import re
from html import unescape
from itertools import pairwise
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from reconciler.model.objects import NODE
from reconciler.model.phases import Phase
from reconciler.model.records import Attempt, Record, Records
from reconciler.model.times import DAY, HOUR, MINUTE
from reconciler.model.views import DashboardState
from reconciler.reports.dashboard.pages import Dashboard
from reconciler.service.publishing.dashboard import MAX_SAMPLES, with_sample
from tests.support.repos import git
from tests.support.site import GPU
from tests.support.world import node

MARKDOWN = MarkdownIt("commonmark").enable("table")


def page(world, path="README.md"):
    return MARKDOWN.render(world.remote.git("show", f"status:{path}"))


def rows(html, title):
    section = html.partition(f"<h2>{title}</h2>")[2].partition("<h2>")[0]
    cells = (re.findall("<td>(.*?)</td>", row) for row in section.split("<tr>")[2:])
    return [[unescape(re.sub("<.*?>", "", cell)) for cell in row] for row in cells]


def test_the_pages_show_quota_waits_outcomes_and_errors_and_every_link_leads_somewhere(world):
    url = "https://logs.example/(x)?job={namespace}/{name}&copy;"
    world.cluster("c", logUrl=url)
    world.queue("a", min=2, max=4, defaultTimeLimit="2h", budget={"period": "month", "hours": {GPU: 100}})
    world.finished("a", "broke", gpus=3, fails=True).running("a", "busy", gpus=4).advance(HOUR)
    html = page(world.waiting("a", "next").waiting("nowhere", "bad").settle())
    assert rows(html, "Queues") == [
        ["a", f"██████████ 4 {GPU}", "2", "4", f"4.05 of 100 {GPU} hours this month", "1", "1"]
    ]
    assert rows(html, "Running") == [["ml/busy", "a", "Running", f"4 {GPU}", "2027-01-15 08:01", "logs"]]
    why = f"QuotaExceeded: it needs 1 {GPU}, and queue a uses 4 of its max 4"
    assert rows(html, "Waiting") == [["ml/next", "a", why, "2027-01-15 10:01"]]
    assert rows(html, "Spec errors")[0][0].startswith("bad.yaml:")
    assert 'href="https://logs.example/%28x%29?job=ml/broke&amp;copy;"' in html.partition("Recent outcomes")[2]
    files = world.remote.git("ls-tree", "-r", "--name-only", "status").split()
    for path in ("README.md", "dashboard/queues/a.md"):
        links = re.findall('(?:href|src)="(?!http)(.*?)"', page(world, path))
        assert len(links) == (6 if path == "README.md" else 5)
        assert {posixpath.normpath(posixpath.join(posixpath.dirname(path), link)) for link in links} <= set(files)
    chart = ElementTree.fromstring(world.remote.git("show", "status:dashboard/use.svg"))
    assert len(chart.findall("{*}path")) == 1


def lines(html):
    """The text of each paragraph."""
    return [unescape(re.sub("<.*?>", "", each)) for each in re.findall("<p>(.*?)</p>", html)]


def test_the_front_page_leads_with_problems_and_jobs_and_folds_idle_queues_into_a_line(world):
    world.queue("lab").queue("a", parent="lab").queue("b", parent="lab").queue("c", state="held").queue("d", max=1)
    html = page(world.settle())
    assert lines(html)[:2] == [
        "No job runs or waits. As of 2027-01-15 08:00 UTC.",
        "5 idle queues: a, b, c (held), d, lab.",
    ]
    assert "<table>" not in html

    html = page(world.running("a", "busy").waiting("c", "next").waiting("nowhere", "bad").settle())
    assert lines(html)[0].startswith("Needs attention: 1 spec error. 1 job running, 1 waiting.")
    assert re.findall("<h2>(.*?)</h2>", html) == ["Spec errors", "Running", "Waiting", "Queues", "Recent outcomes"]
    assert [row[0] for row in rows(html, "Queues")] == ["c (held)", "lab", "lab / a"]
    assert "2 idle queues: b, d." in lines(html)
    assert 'href="dashboard/queues/d.md"' in html
    assert "<th>Logs</th>" not in html and "<th>Budget spent</th>" not in html
    assert [row[0] for row in rows(page(world, "dashboard/queues/lab.md"), "Queues")] == ["lab", "lab / a", "lab / b"]


def test_the_front_page_names_a_failure_for_a_day_or_until_the_job_is_run_again(world):
    def failures():
        return [line.partition(": ")[2] for line in lines(page(world)) if line.startswith("Failed in")]

    world.queue("a").finished("a", "old", fails=True).finished("a", "fixed", fails=True)
    assert failures() == ["ml/fixed, ml/old."]
    world.waiting("a", "fixed", runtime="1m", run=2).settle()
    assert failures() == ["ml/old."]
    tip = world.advance(MINUTE).tip()
    assert (world.phase("fixed"), failures()) == (Phase.SUCCEEDED, ["ml/old."])
    assert world.advance(DAY).tip() == tip
    world.finished("a", "later")
    assert failures() == []


def test_the_pages_name_the_jobs_with_no_limit_that_a_reservation_waits_for(world):
    title = "Backfill reservations with no known time"
    world.queue("a").queue("b").running("b", "endless", gpus=5).running("b", "limited", gpus=5, timeLimit="1h")
    assert title not in page(world.waiting("a", "one-node", gpus=8).settle())
    world.remove("one-node").waiting("a", "two-nodes", task={"replicas": 2, "resources": {GPU: 8}}).settle()
    for path in ("README.md", "dashboard/queues/a.md"):
        assert rows(page(world, path), title) == [["ml/two-nodes", "a", "ml/endless"]]
    assert title not in page(world, "dashboard/queues/b.md")


def test_outcomes_survive_a_restart_and_time_alone_makes_no_commit(world):
    world.queue("a", max=1).finished("a", "old").restart().waiting("a", "sweep", runtime="1m", matrix={"x": [1, 2, 3]})
    assert [row[0] for row in rows(page(world.settle()), "Waiting")] == ["ml/sweep (2 trials)"]
    tip = world.advance(2 * DAY).tip()
    assert [row[0] for row in rows(page(world), "Recent outcomes")] == ["ml/sweep (3 trials)", "ml/old"]
    assert world.advance(DAY).restart().settle().tip() == tip


def test_a_renamed_queue_shows_what_it_has_spent(world):
    budget = {"period": "month", "hours": {GPU: 10}}
    world.queue("a", budget=budget).waiting("a", "x", runtime="2h", timeLimit="2h").advance(DAY).remove("a", "x")
    html = page(world.queue("b", budget=budget).settle(), "dashboard/queues/b.md")
    assert rows(html, "Queues")[0][4].startswith("2 of 10")


def test_a_removed_queue_loses_its_page(world):
    world.queue("a").queue("b").settle().remove("b").settle()
    assert world.remote.git("ls-tree", "--name-only", "status:dashboard/queues") == "a.md"


def test_run_estimates_a_large_backlog_at_most_once_a_minute(world):
    def estimated_after(seconds, name):
        world.clock.now += seconds
        world.waiting("a", name).reconciler.reconcile()
        world.reconciler.publish(snapshot_delay=300)
        return re.search(r"Estimated at \S+ (\S+)", page(world))[1]

    world.clock.now += 30
    world.queue("a", state="held").waiting("a", "sweep", matrix={"x": list(range(201))})
    assert [estimated_after(0, "x"), estimated_after(59, "y"), estimated_after(1, "z")] == ["08:00", "08:00", "08:01"]

    world.api.create(NODE, node("new", 8))
    assert estimated_after(30, "after-a-change-of-nodes") == "08:02"


@pytest.mark.parametrize(
    "damage", ["{", "[]", '{"samples": [{"at": "2027-01-15", "cpu": {"a": "1%s"}}]}' % ("0" * 400)]
)
def test_a_damaged_dashboard_state_is_started_afresh(world, damage):
    world.queue("a").settle()
    git(world.remote.work, "fetch", "origin", "status")
    git(world.remote.work, "switch", "--detach", "FETCH_HEAD")
    (world.remote.work / "dashboard" / "memory.json").write_text(damage)
    git(world.remote.work, "commit", "--all", "--message", "Damage")
    git(world.remote.work, "push", "origin", "HEAD:status")
    world.reconciler.sync()
    assert rows(page(world.finished("a", "job")), "Recent outcomes")[0][:3] == ["ml/job", "a", "Succeeded"]


def test_records_are_pushed_when_the_pages_cannot_be_drawn(world, monkeypatch, contained):
    monkeypatch.setattr(Dashboard, "files", lambda _: 1 / 0)
    world.queue("a").finished("a", "job")
    assert world.reader().records().find("ml/job").phase is Phase.SUCCEEDED
    assert "could not be drawn" in page(world)


def test_a_large_backlog_with_markup_in_it_gives_a_small_page_of_text():
    text = "<img src=x> | [a](b)\n# `c` " * 50
    jobs = {f"ml/j{n}": Record(f"ml/j{n}", Phase.QUEUED, 1, "a", n, "Refused", text) for n in range(50_000)}
    front = Dashboard(Records(jobs), DashboardState(samples=with_sample((), (), 0)), 0, str).files()["README.md"]
    html = MARKDOWN.render(front)
    assert len(front) < 30_000
    assert (html.count("<img"), html.count("<a "), html.count("<h1")) == (1, 25, 1)
    assert {len(row) for row in rows(html, "Waiting")} == {4}
    assert "And 49,975 more" in html


def test_the_series_stays_short_and_keeps_its_area():
    samples = ()
    for step in range(601):
        samples = with_sample(samples, [Attempt(1, 1, "a", 0, requests={GPU: step % 3 * 8_000})], step * MINUTE)
    area = sum(a.accelerators.get("a", 0) * (b.at - a.at) for a, b in pairwise(samples))
    assert (len(samples), area) == (MAX_SAMPLES, pytest.approx(8_000 * 600 * MINUTE, rel=0.001))
    assert [sample.at for sample in with_sample(samples, [], 30 * DAY)] == [23 * DAY]
