"""A job's page says what `explain` and `usage` say, and offers commands that the program accepts."""

import re
import shlex
import threading
from dataclasses import replace
from html import unescape

import pytest
import typer

from reconciler.cli.main import app
from reconciler.git.status.layout import finished_path
from reconciler.model.errors import Unreachable
from reconciler.model.objects import BATCH_JOB, Ref
from reconciler.model.remedies import Edit
from reconciler.ui import addresses
from reconciler.ui.history import History
from reconciler.ui.pages import job as job_page
from reconciler.ui.pages.job import remedies
from reconciler.ui.reading import Options
from tests.support.browsing import visiting
from tests.support.pages import page, part, text_of
from tests.support.repos import git
from tests.support.rich_site import DAMAGED, VALUE
from tests.support.site import call

WAITING = "vision/ablation"


def page_of(reading, job_id, **options):
    return page(reading, addresses.job(job_id), **options)


def commands(html):
    found = re.findall(r'<div class="command"><code>(reconciler .*?)</code>', html)
    return [shlex.split(unescape(re.sub(r"<[^>]*>", "", each)))[1:] for each in found]


def first_of(reading, start):
    return next(key for key in reading.jobs if key.startswith(start))


def without_decision(reading, **changes):
    return replace(reading, offline=None, forecast=type(reading.forecast)(), **changes)


def test_a_waiting_job_has_the_reason_starts_blockers_and_remedies_of_explain(sound, sound_repo):
    html = page_of(sound, WAITING)
    (job,) = call("explain", WAITING, "--repo", sound_repo, "--format", "json").json["jobs"]
    standing, offered = part(html, "section", "standing"), part(html, "section", "remedies")
    assert f"{job['reason']}: {job['message']}." in standing and job["notGuaranteed"] in standing
    assert f"Position {job['position']} " in standing and f"Expected start {job['expectedStart']}" in standing
    assert "Likely start" in standing and job["likelyStart"]
    blockers = re.findall(r"(\S+/\S+) .*? (\S+Z)", part(html, "section", "blockers"))
    assert blockers == [(each["id"], each["end"]) for each in job["inTheWay"]] != []
    (remedy,) = job["remedies"]
    assert f"{remedy['expectedStart']} {remedy['file']}:{remedy['line']}: set spec.flavors to [h100, a100]" in offered
    assert " ".join(remedy["consequences"]) in offered


def test_attempts_have_their_nodes_and_causes_and_cost_what_usage_says(sound, sound_repo):
    html, record = page_of(sound, "speech/flaky"), sound.jobs["speech/flaky"]
    attempts = part(html, "section", "attempts")
    assert re.findall(r"Attempt (\d)", attempts) == ["3", "2", "1"]
    assert all(each.message in attempts and addresses.node(each.pods[0].node) in html for each in record.attempts)
    assert re.search(r"cost (\S+)", attempts)[1] == f"{(4 * 1.2 + 16 * 0.04) / 4:.2f}"
    groups = call("usage", "--repo", sound_repo, "--by", "job", "--format", "json").json["rows"]
    (cost,) = (each["cost"] for each in groups if each["key"] == "speech/flaky")
    assert f"Used 3 GPU-hours Cost {cost:.2f}" in part(html, "section", "standing")


def test_dependencies_lead_both_ways(sound):
    later, earlier = (
        part(page_of(sound, key), "section", "dependencies") for key in ("vision/evaluate", "vision/pretrain")
    )
    assert "vision/pretrain Running This job runs after that one has succeeded" in later
    assert "vision/evaluate Queued That job runs after this one has succeeded" in earlier


def test_a_trial_leads_to_its_matrix_and_has_values_only_if_they_may_be_shown(sound):
    values = sound.values(Options(show_values=True))
    trial = next(key for key in values if VALUE in values[key].values())
    assert f"optimizer={VALUE}" in page_of(sound, trial, show_values=True)
    html = page_of(sound, trial)
    assert VALUE not in html and addresses.matrix("vision/sweep") in html and "accuracy=0." in html


def test_a_schedule_and_its_times_lead_to_each_other(sound, sound_repo):
    html, time = page_of(sound, "speech/nightly"), first_of(sound, "speech/nightly-")
    opening = call("explain", "speech/nightly", "--repo", sound_repo).out.split("\n\n")[0]
    assert " ".join(opening.split()) in part(html, "section", "standing")
    assert addresses.job(time) in html and addresses.job("speech/nightly") in page_of(sound, time)


def test_a_damaged_record_and_a_broken_spec_are_named(rich):
    assert f"{finished_path(DAMAGED)} on the status branch cannot be read" in text_of(page_of(rich, DAMAGED))
    assert re.search(r"teams/vision/broken.yaml:\d+: error", text_of(page_of(rich, "vision/broken")))


def test_each_phase_has_its_actions_and_the_program_parses_them(sound):
    expected = {
        "vision/pretrain": "logs exec extend pause stop",
        WAITING: "logs logs hold stop",
        "vision/parked": "logs release stop",
        "vision/notebook": "logs exec extend shell",
        "vision/broken": "logs",
        "speech/flaky": "logs rerun",
        "speech/nightly": "hold pause stop",
        first_of(sound, "speech/nightly-"): "logs",
    }
    verbs = typer.main.get_command(app).commands
    for job_id, names in expected.items():
        offered = commands(page_of(sound, job_id))
        assert [verb for verb, *_ in offered] == names.split(), job_id
        for verb, *arguments in offered:
            assert job_id in arguments
            verbs[verb].make_context(verb, arguments)


@pytest.mark.long
def test_each_command_that_edits_has_something_to_change(sound, own_repo, tmp_path):
    git(tmp_path, "clone", "--quiet", own_repo, "clone")
    git(tmp_path / "clone", "config", "user.name", "first")
    git(tmp_path / "clone", "config", "user.email", "first@example.com")
    ids = ("vision/pretrain", WAITING, "vision/parked", "speech/flaky", "speech/nightly")
    for job_id in (*ids, first_of(sound, "speech/search-"), first_of(sound, "vision/sweep-")):
        for words in (each for each in commands(page_of(sound, job_id)) if each[0] not in ("logs", "exec")):
            done = call(*words, "--repo", tmp_path / "clone", "--dry-run", "--yes")
            assert done.status == 0 and "\n+++ " in done.out, (words, done)


def test_a_job_from_outside_git_is_offered_no_commit(sound):
    record = replace(sound.jobs["speech/flaky"], submitted="uid", file="", commit="", log_url="javascript:alert(1)")
    html = page_of(without_decision(sound, history=History({"path": record})), record.id)
    assert commands(html) == [["logs", record.id]] and "submitted outside Git" in html and "javascript" not in html


def test_with_no_snapshot_a_job_is_shown_by_its_record(sound):
    reading = without_decision(sound)
    assert "JobHeld" in page_of(reading, "vision/parked") and "Next time" in page_of(reading, "speech/nightly")


def test_many_attempts_are_paged_also_under_a_name_that_is_not_plain(sound):
    flaky = sound.jobs["speech/flaky"]
    attempts = tuple(replace(flaky.attempts[0], number=n) for n in range(1, 41))
    reading = without_decision(sound, history=History({"path": replace(flaky, id="speech/v1.2", attempts=attempts)}))
    pages = [page(reading, each) for each in job_page.addresses(reading, Options()) if "v1-2" in each]
    assert re.findall(r"Attempt (\d+)", "".join(pages)) == [str(n) for n in range(40, 0, -1)]


def test_the_commit_is_a_link_where_the_host_is_known(sound):
    commit = sound.jobs["speech/flaky"].commit
    html = page_of(replace(sound, remote="git@github.com:team/specs"), "speech/flaky")
    assert f'href="https://github.com/team/specs/commit/{commit}"' in html
    assert f'href="https://github.com/team/specs/blob/{commit}/teams/speech/flaky.yaml"' in html
    assert commit[:12] in page_of(sound, "speech/flaky") and "://" not in page_of(sound, "speech/flaky")


def test_the_remedy_for_a_job_from_outside_git_is_a_command(sound, monkeypatch):
    sought = remedies.remedies_of(sound, WAITING, Options())
    edit = Edit(("metadata", "annotations", "flavors"), "h100, a100")
    found = [replace(sought.remedies.found[0], edits=(edit,))]
    outside = replace(sought.remedies, found=found, workload=Ref(kind=BATCH_JOB, namespace="vision", name="ablation"))
    monkeypatch.setattr(job_page, "remedies_of", lambda *_: sought._replace(remedies=outside))
    expected = "kubectl annotate jobs.batch ablation --namespace vision --overwrite 'flavors=h100, a100'"
    assert expected in part(page_of(sound, WAITING), "section", "remedies")


def test_a_search_that_git_fails_leaves_the_page_with_the_command(sound, monkeypatch):
    def fail(*_):
        raise Unreachable("the spec cannot be read")

    monkeypatch.setattr(remedies, "remedies_for", fail)
    assert ["explain", WAITING] in commands(page_of(replace(sound), WAITING))
    assert remedies.remedies_of(replace(sound), WAITING, Options()).state == "left out"


def test_an_export_seeks_remedies_for_few_jobs(sound, monkeypatch):
    monkeypatch.setattr(remedies, "MOST_IN_AN_EXPORT", 1)
    html = page_of(replace(sound), WAITING, exported=True)
    assert "only for the jobs that are next to start" in html and ["explain", WAITING] in commands(html)


def test_on_a_large_site_no_page_waits_for_remedies(browser, rich_sites, monkeypatch):
    monkeypatch.setattr(remedies, "SMALL_SITE", 0)
    monkeypatch.setattr(remedies, "_BESIDE_REQUESTS", remedies._Searches())
    may_search, search = threading.Event(), remedies._search
    monkeypatch.setattr(remedies, "_search", lambda *arguments: may_search.wait() and search(*arguments))
    with visiting(browser, rich_sites["live"]) as visit:
        tab = visit.open(addresses.job(WAITING))
        assert "are being tried" in tab.locator("#remedies").inner_text()
        may_search.set()
        tab.evaluate("setInterval(() => document.dispatchEvent(new Event('site:poll')), 200)")
        tab.get_by_text("set spec.flavors").wait_for()


def test_a_researcher_learns_why_a_job_waits_and_goes_to_the_job_in_its_way(visit, kind_of_site):
    tab = visit.open(addresses.job(WAITING))
    assert "set spec.flavors" in tab.locator("#remedies").inner_text()
    tab.emulate_media(color_scheme="dark" if kind_of_site == "live" else "light")
    assert visit.findings() == [] and not visit.scrolls_sideways()
    tab.locator("#blockers").get_by_role("link", name="language/llm").click()
    tab.get_by_text("reconciler extend language/llm 2h").wait_for()
