"""The Timeline draws what ran, what runs and what is forecast, and gives the reasons and blockers of `explain`."""

import re
from contextlib import closing
from dataclasses import replace
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from reconciler.commands.explain import explain
from reconciler.commands.shared.absence import without_starts
from reconciler.git.status.layout import live_path
from reconciler.model.absence import Absence
from reconciler.model.phases import Phase
from reconciler.model.quantities import UNIT
from reconciler.model.records import Attempt, Record, Stage
from reconciler.model.times import HOUR, MINUTE, format_instant
from reconciler.reports.status.explanations import explanation_json, why_of
from reconciler.reports.status.records import Forecast, used_by_queue
from reconciler.ui import addresses
from reconciler.ui.history import History
from reconciler.ui.pages import timeline
from reconciler.ui.pages.timeline.axis import Axis
from reconciler.ui.pages.timeline.chart import View
from reconciler.ui.pages.timeline.shapes import area
from reconciler.ui.pages.timeline.tracks import live_tracks
from reconciler.ui.reader import Reader
from tests.support import site
from tests.support.browsing import ZONE, live_site, visiting
from tests.support.pages import page, text_of
from tests.support.rich_site import DAMAGED
from tests.support.site import GPU
from tests.support.stories import Story, change_status
from tests.support.world import node

WAITS, BLOCKS = "language/llm-large", "language/llm"


def row(html, job_id):
    """The HTML of a job's row, with its details."""
    return re.search(rf'<li id="{re.escape(addresses.job_anchor(job_id))}".*?(?=<li id=|</section>)', html, re.S)[0]


def shapes(html):
    """The kinds of bar and the marks in some HTML, in order."""
    return re.findall(r'<(?:rect class="|line class="|use href="#)([a-z-]+)', html)


def with_history(reading, records):
    """The reading with these finished records in place of its own."""
    return replace(reading, history=History({each.id: each for each in records}))


def finished(name, queue, start, end, **fields):
    attempt = Attempt(1, 1, queue, start, end=end, outcome=Phase.SUCCEEDED, requests={GPU: UNIT})
    return Record(f"{queue}/{name}", Phase.SUCCEEDED, 1, queue, start, **{"attempts": (attempt,)} | fields)


def test_each_waiting_job_has_the_reason_the_starts_and_the_blockers_of_explain(sound):
    waiting = [track for track in live_tracks(sound).values() if track.state == "waiting"]
    assert len(waiting) >= 8 and any(track.estimate and track.estimate.likely for track in waiting)
    for track in waiting:
        explanation = explain(sound.offline, track.id, list)
        (job,) = explanation_json(explanation)["jobs"]
        html = page(sound, addresses.timeline_of_job(track.id))
        details = text_of(html[html.index('class="details"') :])
        assert " ".join(why_of(explanation.jobs[0].row).replace("`", "").split()) in details
        assert f"Expected start {job['expectedStart'] or 'unknown'}" in details
        assert (f"Likely start {job['likelyStart']}" in details) == bool(job["likelyStart"])
        marked = re.search(r'data-blockers="([^"]*)"|$', html)[1] or ""
        assert marked.split() == [addresses.job_anchor(each["id"]) for each in job["inTheWay"]]
        assert all(f"ends by {each['end']}" in details for each in job["inTheWay"] if each["end"])
        drawn = [format_instant(each.start) for each in track.stretches if each.kind == "expected"]
        assert drawn[:1] == ([job["expectedStart"]] if job["expectedStart"] else [])


def test_waits_attempts_and_their_ends_have_shapes_of_their_own(rich):
    html = page(rich, addresses.timeline(span="week"))
    assert shapes(row(html, "speech/flaky")).count("failed") == 3
    assert {"ran", "evicted", "waited", "waits", "expected", "likely"} <= set(shapes(row(html, "vision/ablation")))
    assert re.search(rf"Evicted \S+ for {BLOCKS}", text_of(row(html, "vision/ablation")))
    assert shapes(row(html, "vision/pretrain")) == ["runs", "may-run"]
    assert "start unknown" in row(html, "vision/parked") and "expected" not in shapes(row(html, "vision/parked"))
    assert f"Cannot be drawn: {DAMAGED}" in text_of(html)


def test_a_reservation_leads_to_the_jobs_that_it_evicts(sound):
    (plan,) = (each for each in sound.plan.reservations if each.reservation.name == "firmware")
    html = page(sound, addresses.timeline())
    marked = re.search(r'<li id="reservation.firmware" class="row" data-blockers="([^"]*)"', html)[1]
    assert marked.split() == [addresses.job_anchor(job.id) for job in plan.in_the_way] != []
    for job in plan.in_the_way:
        assert f"Expected eviction {format_instant(job.evicted_at)} for a reservation" in text_of(row(html, job.id))


def test_a_lane_has_the_use_that_status_gives_and_the_blockers_from_other_queues(sound):
    used = used_by_queue(sound.records)
    for lane in (lane for lane in View()(sound).lanes if lane.use):
        height_now = int(re.search(r"V(\d+)", lane.use.area.future)[1])
        assert height_now == round(100 - 100 * used[lane.name][GPU] / lane.use.area.top)
    html = page(sound, addresses.timeline(queue="language"))
    assert "24 GPUs · min 24 · max 48" in text_of(html)
    assert row(html, "vision/pretrain") and addresses.job_anchor("vision/ablation") not in html


def test_a_brief_peak_outlasts_the_thinning_of_an_outline():
    held = [(second * 10, second * 10 + 5, 1) for second in range(1000)] + [(5001, 5002, 9)]
    shape = area(held, Axis(0, 10_000, 20_000))
    assert (shape.peak, shape.past.count("V0H"), shape.future) == (10, 1, "")
    assert shape.past.count("V") < 125


def test_a_long_history_is_grouped_and_what_is_left_out_is_counted(sound):
    start = sound.now - 2 * HOUR
    trials = [finished(f"grid-{n}", "robotics", start + n, start + HOUR, parent="robotics/grid") for n in range(1000)]
    others = [finished(f"job-{n}", "robotics", start, start + n + 1) for n in range(500)]
    html = page(with_history(sound, trials + others), addresses.timeline(queue="robotics"))
    assert "1,000 trials in this span, at most 1,000 at once" in text_of(html)
    drawn = html.count('<li id="job.')
    assert f"Not drawn: {500 - drawn} ended." in html
    assert row(html, "robotics/job-499") and len(html) < 100_000


def test_a_long_span_shows_the_jobs_that_used_most_and_of_many_queues_only_their_use(sound):
    long_ago = finished("long", "robotics", sound.now - 300 * HOUR, sound.now - 200 * HOUR)
    lately = [finished(f"job-{n}", "robotics", sound.now - HOUR, sound.now - n) for n in range(100)]
    assert row(page(with_history(sound, [long_ago, *lately]), addresses.timeline(span="month")), long_ago.id)
    many = with_history(sound, [finished("job", f"q{n}", sound.now - HOUR, sound.now) for n in range(12)])
    assert '<li id="job.' not in page(many, addresses.timeline(span="month"))
    assert row(page(many, addresses.timeline(span="day")), "q11/job")


def test_an_idle_queue_shows_its_last_jobs_across_the_whole_axis(sound):
    last = finished("last", "robotics", sound.now - 30 * HOUR, sound.now - 26 * HOUR)
    html = page(with_history(sound, [last]), addresses.timeline(queue="robotics"))
    assert float(re.search(r'class="ran"[^>]* width="([^"]*)%', row(html, last.id))[1]) > 80
    assert "No job runs or waits." in html and 'class="now"' not in html


def test_a_page_that_is_too_large_gives_up_rows(sound, monkeypatch):
    whole = page(sound, addresses.timeline())
    monkeypatch.setattr(timeline, "_MOST_BYTES", len(whole) - 5000)
    smaller = page(sound, addresses.timeline())
    assert len(smaller) <= len(whole) - 5000 and "Not drawn" in smaller and "Not drawn" not in whole


def test_odd_records_are_drawn_within_the_axis(sound):
    now, plain = sound.now, finished("resized", "robotics", sound.now - HOUR, sound.now - MINUTE)
    resized = replace(plain.attempts[0], earlier=(Stage(now - 30 * MINUTE, "gone", {GPU: 64 * UNIT}),))
    records = [
        replace(plain, attempts=(resized,)),
        finished("backwards", "robotics", now, now - HOUR),
        finished("ancient", "robotics", 1, now),
        finished("ahead", "gone", now + 10**9, now + 10**10),
        finished("endless", "robotics", now - HOUR, None),
        finished("never", "robotics", now, now, attempts=()),
    ]
    html = page(with_history(sound, records), addresses.timeline())
    assert f"Started {format_instant(now - HOUR)}" in text_of(row(html, "robotics/resized"))
    assert all(0 <= float(each) <= 100 for each in re.findall(r' (?:x|x1|x2|width)="([^"]*)%"', html))


def test_nothing_is_foreseen_with_no_reconciler_or_no_snapshot(sound):
    absence = Absence("stopped", sound.now, "The reconciler was stopped.")
    stopped = replace(sound, forecast=Forecast(without_starts(sound.foreseen, absence), absence=absence))
    for reading in (stopped, replace(sound, offline=None, forecast=Forecast())):
        html = page(reading, addresses.timeline())
        assert "start unknown" in row(html, WAITS) and "end unknown" in row(html, BLOCKS)
        assert not {"expected", "evicted"} & set(shapes(row(html, WAITS) + row(html, "vision/finetune")))
        assert "firmware" in html


@pytest.fixture
def story(tmp_path, sound):
    with closing(Story(tmp_path / "story", [node("n0", 8)], sound.now - HOUR)) as story:
        yield story


def read(story):
    with closing(Reader(str(story.path))) as reader:
        return reader.read()


def test_a_foreseen_eviction_ends_its_victims_bar_where_the_other_job_starts(story):
    not_before = story.clock.now + 5 * HOUR
    files = {
        "a.yaml": site.queue("a", min={GPU: 8}),
        "b.yaml": site.queue("b"),
        "borrower.yaml": site.job("borrower", 8, None, site.scripted("30d"), queue="b"),
        "owner.yaml": site.job("owner", 8, timeLimit="1h", notBefore=format_instant(not_before)),
    }
    reading = read(story.commit(files).publish())
    html = page(reading, addresses.timeline())
    assert f"Expected eviction {format_instant(not_before)} for ml/owner" in text_of(row(html, "ml/borrower"))
    assert f"Expected start {format_instant(not_before)}" in text_of(row(html, "ml/owner"))
    assert {lane.name: lane.use.area.peak for lane in View()(reading).lanes} == {"a": 8 * UNIT, "b": 8 * UNIT}


def test_a_job_with_no_record_yet_is_drawn_from_the_next_pass_to_its_limit(story):
    story.commit({"a.yaml": site.queue("a")}).publish()
    assert "reconciler submit" in text_of(page(read(story), addresses.timeline()))
    reading = read(story.commit({"new.yaml": site.job("new", timeLimit="2h"), "open.yaml": site.job("open")}))
    assert live_tracks(reading)["ml/new"].stretches[-1][:3] == ("expected", reading.now, reading.now + 2 * HOUR)
    html = page(reading, addresses.timeline())
    assert "Next pass" in row(html, "ml/new") and "no time limit" in row(html, "ml/open")


def test_a_researcher_goes_from_a_waiting_job_to_those_in_its_way(visit, kind_of_site):
    tab = visit.open(addresses.timeline())
    tab.emulate_media(color_scheme="dark" if kind_of_site == "exported" else "light")
    selected = tab.locator(".row.selected")
    tab.get_by_role("link", name="llm-large 32 GPUs").click()
    assert tab.url.endswith(addresses.timeline(job=WAITS)) and "QuotaExceeded: it needs 32" in selected.inner_text()
    assert tab.locator(".blocker .name").all_inner_texts() == ["llm", "notebook", "finetune", "pretrain"]
    assert tab.locator("#arrows path").count() >= 1
    assert visit.findings() == []
    selected.get_by_role("link", name=BLOCKS, exact=True).click()
    assert selected.get_attribute("id") == addresses.job_anchor(BLOCKS)
    tab.keyboard.press("ArrowDown")
    tab.keyboard.press("ArrowLeft")
    assert selected.get_attribute("id") == addresses.job_anchor("vision/notebook")
    tab.keyboard.press("ArrowRight")
    tab.get_by_role("link", name="6 hours").click()
    tab.wait_for_url(f"**/{addresses.timeline(span='hours', job=WAITS)}")
    start, end = (int(tab.locator("#chart").get_attribute(f"data-{key}")) for key in ("start", "end"))
    tick = tab.locator("#ticks text:not(.day)").first
    instant = round(start + (end - start) * float(tick.get_attribute("x")[:-1]) / 100)
    assert tick.text_content() == f"{datetime.fromtimestamp(instant, ZoneInfo(ZONE)):%H:%M}"
    assert not visit.scrolls_sideways() and selected.locator(".details").is_visible()
    tab.keyboard.press("Escape")
    assert selected.count() == tab.locator(".blocker").count() == 0


def test_the_address_of_a_trial_with_no_row_leads_to_its_own_timeline(visit, rich):
    last = max((each for each in live_tracks(rich).values() if each.family == "speech/search"), key=lambda t: t.order)
    tab = visit.open(addresses.timeline(job=last.id))
    tab.wait_for_url(visit.site.url + addresses.timeline_of_job(last.id))
    assert f"reconciler explain {last.id}" in tab.locator(".details").inner_text()


def test_the_selection_outlasts_an_update_and_needs_no_script(browser, own_repo):
    with live_site(own_repo) as served:
        with visiting(browser, served) as visit:
            tab = visit.open(addresses.timeline(job=WAITS))
            tab.locator(".selected").get_by_role("link", name=BLOCKS, exact=True).focus()
            change_status(own_repo, {live_path("vision/gone"): "{"})
            visit.catch_up()
            assert "vision/gone" in tab.locator("#damaged").inner_text() and tab.locator(".blocker").count() == 4
            assert tab.evaluate("document.activeElement.textContent") == BLOCKS
        with visiting(browser, served, java_script_enabled=False) as visit:
            tab = visit.open(addresses.timeline(job=WAITS))
            tab.locator(".details:visible").get_by_role("link", name=BLOCKS, exact=True).click()
            assert tab.locator(".details:visible h3 a").inner_text() == BLOCKS
