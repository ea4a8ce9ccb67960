"""A matrix's page sorts as `status --sort` does, shows who won, and keeps hidden values out."""

import re
from dataclasses import replace

import pytest

from reconciler.git.status.layout import finished_path
from reconciler.model.phases import Phase
from reconciler.ui import addresses
from reconciler.ui.axes import Tick, around, is_log_like, thinned
from reconciler.ui.history import History
from reconciler.ui.pages import matrix
from reconciler.ui.pages.matrix import views
from reconciler.ui.reading import Options
from reconciler.ui.site import respond
from tests.support.browsing import visiting
from tests.support.odd_site import GRID
from tests.support.pages import page, part, text_of
from tests.support.rich_site import VALUE
from tests.support.site import call

FOLDER = "matrix/ml/grid"


def _ids(reading, folder, **options):
    html = page(reading, f"{folder}.html", **options) + page(reading, f"{folder}/2.html", **options)
    return [f"ml/{name}" for name in re.findall(r'<tr id="job\.ml\.([^"]+)"', html)]


@pytest.fixture(scope="module")
def best_first(odd_repo):
    jobs = call("status", odd_repo, "--sort=-result.loss", "--format", "json").json["jobs"]
    return [job for job in jobs if job.get("parent") == GRID]


def test_the_pages_of_an_order_have_all_trials_as_status_sorts_them(odd, best_first):
    assert len(best_first) == 120
    assert _ids(odd, f"{FOLDER}/highest/result.loss") == [job["id"] for job in best_first]


def test_values_that_are_numbers_sort_as_numbers(odd, best_first):
    rates = {job["id"]: job["values"]["lr"] for job in best_first}
    found = [rates[each] for each in _ids(odd, f"{FOLDER}/lowest/value.lr", show_values=True)]
    assert found == ["1e-4"] * 40 + ["0.003"] * 40 + ["0.1"] * 40


def test_the_winner_and_the_command_that_stops_the_rest_are_shown(odd, best_first):
    html, best = page(odd, addresses.matrix(GRID), show_values=True), best_first[0]
    highest = part(html, "li", "result.loss").partition("Highest")[2]
    assert highest.startswith(f" {best['result']['loss']:g} {best['id'].removeprefix('ml/')}")
    assert f"lr={best['values']['lr']}" in highest
    actions = part(html, "section", "actions")
    assert "10 at present" in actions and f"reconciler stop {GRID}" in actions and f"rerun {GRID} --failed" in actions


@pytest.mark.parametrize(
    ("key", "places"), [("lr", [4, 49.3, 96]), ("layers", [4, 34.67, 65.33, 96]), ("optimizer", [25, 75])]
)
def test_a_value_has_the_axis_that_suits_it(odd, key, places):
    html = page(odd, f"{FOLDER}/chart/result.loss/value.{key}.html", show_values=True)
    found = re.findall(r'class="dot" cx="([\d.]+)%"', html)
    assert len(found) == 110 and sorted(set(map(float, found))) == places


def test_hidden_values_are_in_no_page_and_no_address(odd):
    for address in matrix.addresses(odd, Options()):
        assert not re.search(f"{VALUE}|optimizer", address + page(odd, address))
    assert respond(odd, f"{FOLDER}/lowest/value.lr.html", Options()).status == 404
    assert "loss against order of start" in text_of(page(odd, addresses.matrix(GRID)))


def test_with_no_result_the_page_says_how_to_report_one(rich):
    shown = text_of(page(rich, addresses.matrix("speech/search")))
    assert "RECONCILER_RESULT" in shown and "reconciler stop speech/search" in shown


def test_a_leader_that_still_runs_is_left_out_of_the_command_that_stops_the_others(odd, best_first):
    live = dict(odd.records.live)
    leader, *others = sorted(each for each in live if live[each].parent == GRID)
    attempt = replace(odd.jobs[best_first[0]["id"]].attempts[0], end=None, result={"loss": -1})
    live[leader] = replace(live[leader], phase=Phase.RUNNING, attempts=(attempt,))
    html = page(replace(odd, records=replace(odd.records, live=live)), addresses.matrix(GRID))
    assert f"End all but that one: reconciler stop {' '.join(others)} Run" in part(html, "section", "actions")


def test_a_damaged_trial_spoils_its_own_row(odd, best_first):
    lost = best_first[0]["id"]
    history = History({**odd.history.files, finished_path(lost): None})
    reading = replace(odd, history=history, damaged=history.damaged)
    assert _ids(reading, f"{FOLDER}/highest/result.loss") == [*(job["id"] for job in best_first[1:]), lost]
    assert "Damaged record" in part(page(reading, f"{FOLDER}/2.html"), "tr", addresses.job_anchor(lost))


def test_an_export_with_little_room_links_only_to_the_views_that_it_has(odd, monkeypatch):
    monkeypatch.setattr(views, "EXPORTED_BYTES", 1)
    reading, options = replace(odd), {"show_values": True, "exported": True}
    files = {each: page(reading, each, **options) for each in matrix.addresses(reading, Options(**options))}
    linked = {link for html in files.values() for link in re.findall(r'href="[./]*(matrix/[^"#]+)', html)}
    assert linked == set(files)
    assert "this export has the first 100" in files[f"{FOLDER}/lowest/result.loss.html"]


@pytest.mark.parametrize("numbers", [[0], [-1.7e308, 1.7e308], [5e-324, 1e-323], [1, 1 + 2e-16], [1e-300, 1, 1e308]])
def test_any_finite_numbers_fit_on_an_axis(numbers):
    axis = around(numbers, is_log=is_log_like(numbers))
    assert all(0 <= at <= 1 for at in (*map(axis.place, numbers), *(tick.at for tick in axis.ticks)))
    assert 1 <= len(axis.ticks) <= 11


def test_large_numbers_have_short_labels():
    assert [tick.text for tick in around([1e9, 9.9e9], is_log=False).ticks] == ["2B", "4B", "6B", "8B"]


def test_labels_that_would_collide_are_cut_or_left_out():
    ticks = [Tick(number / 10, f"a-long-value-{number}") for number in range(10)]
    assert [tick.text for tick in thinned(ticks, 38)] == ["a-l…e-0", "a-l…e-3", "a-l…e-6", "a-l…e-9"]


def test_a_researcher_sorts_by_keyboard_and_draws_a_chart(odd_visit, best_first):
    tab = odd_visit.open(addresses.matrix(GRID))
    for direction in ("lowest", "highest"):
        tab.locator("#trials th").get_by_role("link", name="loss").press("Enter")
        tab.wait_for_url(f"**/{direction}/result.loss.html#trials")
    assert f"ml/{tab.locator('#trials tbody a').first.inner_text()}" == best_first[0]["id"]
    tab.locator("#chart").get_by_role("link", name="optimizer", exact=True).click()
    assert tab.locator("#chart .roomy text").all_text_contents() == [VALUE, "sgd"]
    assert not odd_visit.scrolls_sideways()


def test_the_page_is_accessible(browser, rich_sites):
    with visiting(browser, rich_sites["live"]) as visit:
        visit.open(addresses.matrix("vision/sweep"))
        assert visit.findings() == []
