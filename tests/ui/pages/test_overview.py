"""The Overview says what is free, what needs attention, what runs next and who borrows, as the commands do."""

from dataclasses import replace

from reconciler.model.quantities import UNIT
from reconciler.reports.status.records import since_of
from reconciler.ui import addresses
from reconciler.ui.capacity import pools
from tests.support.pages import page, part, text_of
from tests.support.rich_site import DAMAGED
from tests.support.site import GPU, call


def test_what_is_free_is_what_usable_nodes_have_beside_the_running_jobs(sound, sound_repo):
    queues = call("status", sound_repo, "--format", "json").json["queues"]
    used = {"a100": 0, "h100": 0}
    for flavor in (flavor for queue in queues if not queue["parent"] for flavor in queue["flavors"]):
        used[flavor["name"]] += int(flavor["used"].get(GPU, 0))
    found = {pool.flavor: (pool.used // UNIT, pool.free // UNIT, pool.out // UNIT) for pool in pools(sound)}
    assert found == {"a100": (used["a100"], 32 - used["a100"], 16), "h100": (41, 7, 0)}
    assert used["h100"] == 41
    assert "h100 6 nodes 7 of 48 GPUs free" in part(page(sound, "index.html"), "section", "free")


def test_each_waiting_job_has_the_reason_and_the_start_that_status_gives(sound, sound_repo):
    html, jobs = page(sound, "index.html"), call("status", sound_repo, "--format", "json").json["jobs"]
    waiting = [job for job in jobs if job["phase"] == "Queued" and not job.get("parent")]
    assert len(waiting) >= 4
    for job in waiting:
        row = part(html, "tr", addresses.job_anchor(job["id"]))
        assert f"{job['reason']}: {job['message']}" in row
        assert (job["expectedStart"] or "Unknown") in row


def test_only_use_beyond_a_min_is_borrowed(sound):
    html = page(sound, "index.html")
    assert "17 h100 GPUs min 16, max 48 borrows 1 " in part(html, "tr", "queue.vision")
    assert "borrows" not in part(html, "tr", "queue.language") + part(html, "tr", "queue.research")
    assert part(html, "p", "borrowers").strip() == "2 queues borrow : vision, speech"
    assert "1 idle queue: robotics" in text_of(html)


def test_each_kind_of_trouble_needs_attention(rich):
    shown = part(page(rich, "index.html"), "section", "attention")
    wanted = (f"Damaged record {DAMAGED}", "Node down a5", "In quarantine a0", "Failed speech/flaky", "broken.yaml")
    assert [each for each in wanted if each not in shown] == []


def test_while_no_job_waits_the_jobs_that_ended_last_are_shown(sound):
    idle = replace(sound, records=replace(sound.records, live={}), offline=None, forecast=type(sound.forecast)())
    latest = max(sound.history.jobs.values(), key=since_of)
    shown = part(page(idle, "index.html"), "section", "ended")
    assert f"{latest.id} Succeeded" in shown
    assert shown.strip().endswith("Compare the trials of vision/sweep")
    assert "Ended last" not in page(sound, "index.html")


def test_with_no_snapshot_the_records_are_still_shown(sound):
    html = page(replace(sound, offline=None, forecast=type(sound.forecast)()), "index.html")
    assert "reconciler apply" in part(html, "section", "free")
    assert "vision/parked" in part(html, "section", "next")


def test_an_operator_sees_the_cluster_at_a_glance(visit, kind_of_site):
    tab = visit.open()
    assert "7 of 48 GPUs free" in tab.locator("#free").inner_text()
    link = tab.locator("#attention").get_by_role("link", name="speech/flaky")
    assert link.evaluate("link => link.href") == visit.site.url + addresses.job("speech/flaky")
    tab.emulate_media(color_scheme="dark" if kind_of_site == "exported" else "light")
    assert visit.findings() == []
    assert not visit.scrolls_sideways()
