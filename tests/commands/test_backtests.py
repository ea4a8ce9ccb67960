"""`plan --backtest` on a real repository, whose records a real reconciler has written."""

import json
import os
import select
import signal
import threading
from contextlib import nullcontext
from dataclasses import replace
from html import unescape

import jsonschema
import pytest

from reconciler.cli.output import stage
from reconciler.commands.plan import Planner, backtest
from reconciler.commands.plan.forking import forked
from reconciler.forges.comments import post_comment
from reconciler.model import containment
from reconciler.model.backtests import Backtest, Comparison, Figures, QueueComparison
from reconciler.model.errors import ReconcilerError
from reconciler.model.money import Cost
from reconciler.model.times import DAY, HOUR, MINUTE, format_instant
from reconciler.reports.review.backtests import verdict
from reconciler.reports.review.json_format import plan_schema
from reconciler.reports.review.markdown import review_markdown
from tests.forges.stand_in import TOKEN, Host
from tests.support.backtests import NODES, shared_h100s, team
from tests.support.flavors import flavor, quota, typed_node
from tests.support.repos import Remote, git, write_files
from tests.support.site import GPU, call, document, job, queue
from tests.support.world import write_state

MORE = {"vision.yaml": team("vision", 16)}
VERDICT = (
    "Had this been in force for the last 30d, vision (mean wait 1h → 0s) would have gained, "
    "and speech (mean wait 0s → 1h50m) would have paid."
)


@pytest.fixture(scope="module")
def past(tmp_path_factory):
    return shared_h100s(tmp_path_factory.mktemp("past"))


@pytest.fixture
def clone(past, tmp_path):
    git(tmp_path, "clone", past[0].url, "clone")
    git(tmp_path / "clone", "switch", "--create", "topic")
    return tmp_path / "clone"


def plan(clone, files, *flags, period="30d", status=0):
    write_files(clone, files)
    done = call("plan", clone, "--base", "main", "--backtest", period, *(flags or ("--offline", "--format", "json")))
    assert done.status == status, (done.out, done.err)
    return done


def tried(clone, files, **options):
    return plan(clone, files, **options).json["backtest"]


def sides(result, key):
    return {row["name"]: (row["base"][key], row["change"][key]) for row in result["queues"]}


def moved(clone, name, **spec):
    """The file of a job with other fields."""
    manifest = json.loads((clone / f"{name}.yaml").read_text())
    return {f"{name}.yaml": manifest | {"spec": manifest["spec"] | spec}}


def merge(clone, files):
    """Make the files part of the base, as this clone's own remote has it."""
    git(clone.parent, "clone", "--mirror", git(clone, "remote", "get-url", "origin"), "own.git")
    git(clone, "remote", "set-url", "origin", clone.parent / "own.git")
    write_files(clone, files)
    git(clone, "add", "--all")
    git(clone, "commit", "--message", "Change the base")
    git(clone, "push", "origin", "HEAD:main")


def window(name, start, end):
    spec = {"from": format_instant(start), "until": format_instant(end), "nodes": ["h1"]}
    return {f"{name}.yaml": document("Reservation", name, **spec)}


def test_more_h100s_for_one_team_shows_who_gains_and_who_pays(clone):
    done = plan(clone, MORE)
    result = done.json["backtest"]
    jsonschema.validate(done.json, plan_schema())
    assert result["message"] == VERDICT
    assert sides(result, "meanWait") == {"vision": (HOUR, 0), "speech": (0, 110 * MINUTE)}
    assert sides(result, "usedHoursByFlavor")["vision"] == ({"h100": {GPU: 32}}, {"h100": {GPU: 32}})
    assert result["total"]["change"]["cost"] == {"amount": 80, "complete": True}
    assert (result["trust"], result["fidelity"]["withinAMinute"], result["assumptions"]) == ("good", 3, [])
    assert "only 3 jobs" in result["warning"]
    assert done.err.splitlines() == [
        f"Backtest: {step} ..." for step in ("reading the records", "replaying the base", "replaying the change")
    ]


def test_the_terminal_and_the_comment_have_the_sentence_the_table_and_a_chart(clone):
    text, markdown = (plan(clone, MORE, "--offline", "--format", form).out for form in ("text", "markdown"))
    for shown in (text, unescape(markdown)):
        assert VERDICT in shown
        assert "The base's replay matches the real wait within a minute for 3 of 3 jobs." in shown
        assert f"change  {'█' * 30} 1h50m" in shown
    assert "| **vision (changed)** | 2 | 1h → 0s | 2h → 0s | 0 | 0 | 32 GPU-hours of h100 | 64.00 |" in markdown
    assert markdown.index(VERDICT) < markdown.index("###")


def test_a_new_guarantee_shows_the_evictions_and_the_work_that_they_lose(clone):
    result = tried(clone, MORE | {"speech.yaml": queue("speech", flavors=[quota("h100", min=8)])})
    assert sides(result, "evictions") == {"vision": (0, 1), "speech": (0, 0)}
    assert sides(result, "lostHours")["vision"][1][GPU] == pytest.approx(8 / 6, abs=0.1)
    assert "vision (evictions 0 → 1) would have paid" in result["message"]


def test_a_change_that_no_replay_reads_reads_no_record(clone):
    edits = {"new.yaml": job("new", queue="vision"), "vision.yaml": None, "v.yaml": team("vision", 8, keepLogs="1d")}
    done = plan(clone, edits)
    assert (done.json["backtest"]["outcome"], done.err, list(done.jobs)) == ("unaffected", "", ["new"])
    assert "backtest" not in plan(clone, {}, "--offline", "--format", "markdown").out


def test_a_new_price_changes_the_cost_and_needs_one_replay(clone):
    done = plan(clone, {"h100.yaml": flavor("h100", prices={GPU: 3})})
    assert done.json["backtest"]["message"].endswith("gained or paid. The cost of all use: 80.00 → 120.00.")
    assert "the change" not in done.err


def test_a_renamed_queue_and_flavor_keep_their_jobs(clone):
    edits = {"h100.yaml": flavor("hopper", nodeSelector={"gpu": "h100"}, prices={GPU: 2})}
    edits |= {"vision.yaml": team("sight", 16, "hopper"), "speech.yaml": team("speech", 16, "hopper")}
    for name in ("vision-0", "vision-1"):
        edits |= moved(clone, name, queue="sight", flavors=["hopper"])
    result = tried(clone, edits)
    assert sides(result, "meanWait") == {"sight": (HOUR, 0), "speech": (0, 110 * MINUTE)}
    assert (result["queues"][0]["spec"], result["queues"][0]["formerName"]) == ("renamed", "vision")
    assert sides(result, "usedHoursByFlavor")["sight"] == ({"hopper": {GPU: 32}}, {"hopper": {GPU: 32}})


def test_the_jobs_of_a_removed_queue_never_run_and_a_new_queue_has_none(clone):
    result = tried(clone, {"speech.yaml": None, "speech-0.yaml": None, "audio.yaml": team("audio", 4)})
    assert {row["name"]: row["spec"] for row in result["queues"]} == {
        "audio": "added",
        "speech": "removed",
        "vision": "none",
    }
    assert (sides(result, "neverRuns")["speech"], sides(result, "meanWait")["speech"]) == ((0, 1), (None, None))
    assert "speech (1 job could never start) would have paid" in result["message"]
    assert "queue speech is not declared" in result["notes"][1]
    assert "no recorded job to use its quota: queue audio" in result["notes"][0]


def test_a_queue_that_is_closed_refuses_its_jobs(clone):
    result = tried(clone, {"vision.yaml": team("vision", 8, state="closed")})
    assert sides(result, "neverRuns") == {"vision": (0, 2), "speech": (0, 0)}


def test_replays_in_two_processes_give_the_same_and_the_loss_of_one_is_told(clone, monkeypatch):
    monkeypatch.setattr(backtest, "_WORTH_A_PROCESS", 1)
    shown = []
    monkeypatch.setattr("reconciler.cli.authoring.stage", lambda _: nullcontext(lambda *counts: shown.append(counts)))
    assert (tried(clone, MORE)["message"], shown[-1]) == (VERDICT, (6, 6))
    parent, play = os.getpid(), backtest.play
    monkeypatch.setattr(backtest, "play", lambda *arguments: play(*arguments) if os.getpid() == parent else os._exit(9))
    assert "was killed" in tried(clone, MORE)["message"]


def test_the_second_process_ends_with_a_parent_that_is_killed():
    reading, writing = os.pipe()
    if not (parent := os.fork()):
        try:
            with forked(lambda: (os.write(writing, b"%d" % os.getpid()), signal.pause()), "a replay"):
                signal.pause()
        finally:
            os._exit(1)
    os.close(writing)
    with os.fdopen(reading, "rb", buffering=0) as output:
        child = int(output.read(20))
        os.kill(parent, signal.SIGKILL)
        os.waitpid(parent, 0)
        # The pipe ends when its last writer does.
        has_ended = bool(select.select([output], [], [], 30)[0])
    if not has_ended:
        os.kill(child, signal.SIGKILL)
    assert has_ended


def test_a_second_process_that_hangs_is_given_up():
    def check():
        raise ReconcilerError("too late")

    with pytest.raises(ReconcilerError, match="too late"), forked(signal.pause, "a replay") as result:
        result(check)


@pytest.fixture
def host(monkeypatch):
    """A stand-in for GitLab, in whose CI job every backtest counts as a long one."""
    with Host("gitlab") as host:
        variables = {"CI_API_V4_URL": host.url, "CI_MERGE_REQUEST_IID": "7", "CI_MERGE_REQUEST_PROJECT_ID": "42"}
        for name, value in (variables | {"GITLAB_TOKEN": TOKEN, "no_proxy": "127.0.0.1"}).items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(backtest, "_WORTH_A_PROCESS", 1)
        threading.Thread(target=host.serve_forever, args=(0.01,)).start()
        yield host
        host.shutdown()


@pytest.mark.parametrize("is_overtaken", [False, pytest.param(True, marks=pytest.mark.long)])
def test_the_plan_is_posted_before_long_replays_whose_result_replaces_no_newer_plan(
    clone, host, monkeypatch, is_overtaken
):
    play, early = backtest.play, []

    def replay(*arguments):
        early.extend(host.texts)
        if is_overtaken:
            post_comment("newer", "", os.environ)
        return play(*arguments)

    monkeypatch.setattr(backtest, "play", replay)
    plan(clone, {"h100.yaml": flavor("h100", prices={GPU: 3})}, "--offline", "--comment")
    assert ("## Plan" in early[0], "A backtest of this change has begun" in early[0]) == (True, True)
    [text] = host.texts
    assert text == "newer" if is_overtaken else "80.00 → 120.00" in text


def test_a_job_that_neither_side_can_start_is_not_blamed_on_the_change(clone):
    merge(clone, {"vision.yaml": team("vision", 2)})
    assert tried(clone, {"vision.yaml": team("vision", 4)})["notes"] == []


def test_the_sentence_tells_what_may_be_chance_from_what_the_change_did():
    def sentence(sooner, later, cost):
        base = Figures(10 * MINUTE, used={"": {GPU: 1000}}, cost=Cost(1000))
        change = Figures(12 * MINUTE, used={"": {GPU: cost}}, cost=Cost(cost))
        row = QueueComparison("a", 500, base, change, 500, sooner, later)
        return verdict(Backtest("compared", 0, DAY, comparison=Comparison([row], row, 0, DAY, None, None, "good")))

    assert sentence(32, 33, 1002).endswith("perhaps by chance: 33 of its waits grow and 32 shrink) would have paid.")
    assert "a (mean wait 10m → 12m) would have paid. The cost of all use" in sentence(5, 60, 1100)


def test_only_a_reservation_within_the_period_is_replayed(clone, past):
    began = past[1]
    later = tried(clone, window("later", began + 20 * DAY, began + 21 * DAY))
    assert (later["outcome"], "outside the period" in later["notes"][0]) == ("unaffected", True)
    assert sides(tried(clone, window("then", began - HOUR, began + HOUR)), "meanWait")["speech"] == (0, 50 * MINUTE)


def test_maintenance_that_is_yet_to_come_holds_back_no_job_of_the_past(clone, past, monkeypatch):
    monkeypatch.setattr("reconciler.commands.plan.wall_clock", lambda: past[1] + DAY)
    merge(clone, window("soon", past[1] + 2 * DAY, past[1] + 3 * DAY))
    assert tried(clone, MORE)["message"] == VERDICT


def test_removing_a_reservation_that_is_over_is_no_gain(clone, past):
    merge(clone, window("then", past[1] - HOUR, past[1] + HOUR))
    assert tried(clone, {"then.yaml": None})["outcome"] == "unaffected"


def test_a_base_whose_replay_is_far_from_the_records_is_not_to_be_relied_on(clone):
    merge(clone, MORE)
    markdown = unescape(plan(clone, {"vision.yaml": team("vision", 8)}, "--offline", "--format", "markdown").out)
    assert "> ⚠️ **Do not rely on this backtest" in markdown
    assert "Queue speech really waited 0s on average, and 1h50m in the replay." in markdown


def test_jobs_from_before_the_period_hold_their_nodes_and_only_their_use_within_it_counts(clone, past):
    result = tried(clone, {"speech.yaml": team("speech", 8)}, period=format_instant(past[1] + 6 * MINUTE))
    assert (result["total"]["jobs"], result["total"]["base"]["usedHours"][GPU]) == (1, pytest.approx(40 - 0.8))


def test_a_state_gives_the_nodes(clone, tmp_path):
    state = write_state(tmp_path / "state.json", [*NODES, typed_node("h3", "h100")])
    result = plan(clone, MORE, "--state", state, "--format", "json").json["backtest"]
    assert sides(result, "meanWait") == {"vision": (HOUR, 0), "speech": (0, 0)}


def test_the_plan_is_there_whatever_becomes_of_the_backtest(clone, monkeypatch):
    def outcome(*flags, **options):
        done = plan(clone, MORE, *flags, **options)
        assert done.json["queues"][0]["fields"]
        return done.json["backtest"]["outcome"], done.json["backtest"]["message"]

    assert outcome(period="1d")[0] == "noRecords"
    monkeypatch.setattr(backtest, "TIME_IN_CI", 0)
    # Outside CI there is nowhere to comment, which is found out after the plan has been printed.
    assert "shorter period" in outcome("--offline", "--comment", "--format", "json", status=2)[1]
    monkeypatch.setattr(containment, "witness", lambda *_: None)
    monkeypatch.setattr(backtest, "play", lambda *_: 1 / 0)
    assert outcome()[0] == "failed"


def test_a_repository_with_no_records_gets_its_plan(tmp_path):
    remote = Remote(tmp_path)
    remote.commit({"a.yaml": queue(gpus=1)})
    state = write_state(tmp_path / "state.json", NODES)
    done = plan(remote.work, {"a.yaml": queue(gpus=2)}, "--state", state)
    assert "No backtest. There are no records" in done.out
    assert "queue a" in done.out


def test_a_queue_with_an_error_is_not_replayed_as_it_was(clone):
    assert tried(clone, {"vision.yaml": team("vision", 16, wieght=2)}, status=1)["outcome"] == "skipped"


@pytest.mark.parametrize("flags", [["30d"], *([each, "--base", "main"] for each in ("30", "0d", "-3d", "2999-01", ""))])
def test_a_period_that_makes_no_sense_is_refused(tmp_path, flags):
    done = call("plan", tmp_path, "--backtest", *flags)
    assert (done.status, "--backtest" in done.err) == (2, True)


def test_a_comment_on_thousands_of_queues_fits_and_keeps_text_as_text(clone):
    write_files(clone, MORE)
    flags = {"base": "main", "upstream": None, "offline": True, "cluster": (None, None, None)}
    review = Planner(str(clone), None, **flags, backtests=backtest.Backtester("30d", stage)).review()
    comparison = review.backtest.comparison
    queues = [replace(row, name=f"{row.name}-{n}".ljust(63, "x")) for n in range(1000) for row in comparison.queues]
    large = replace(review.backtest, comparison=comparison._replace(queues=queues), notes=["<b>@all</b> " * 999] * 99)
    markdown = review_markdown(replace(review, queues=review.queues * 2000, backtest=large))
    assert len(markdown.encode()) <= 64_000
    assert ("997 more queues would have paid" in markdown, markdown.count("Cut to fit")) == (True, 2)
    assert ("<b>" in markdown, "@all" in markdown) == (False, False)
