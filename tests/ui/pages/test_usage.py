"""Usage has the figures of `usage`, for every month and every queue."""

import re
import shlex
from dataclasses import replace

import pytest

from reconciler.commands import usage as command
from reconciler.model.times import DAY, HOUR
from reconciler.ui import addresses
from reconciler.ui.history import History
from reconciler.ui.pages import usage
from reconciler.ui.reading import Options
from tests.support.pages import page, part, text_of
from tests.support.site import call


def _agrees(reading, repo, address, monkeypatch):
    """Run the command that a page gives, as of the page's time, and compare each row."""
    monkeypatch.setattr(command, "wall_clock", lambda: reading.now)
    html = page(reading, address)
    words = shlex.split(re.search(r"reconciler (usage .*?)--format csv", part(html, "section", "csv"))[1])
    lines = call(*words, "--repo", repo).out.split("\n\n")[0].splitlines()[1:]
    assert lines
    for line in lines:
        name, _attempts, *figures, unpriced = re.split(r"\s{2,}", line)
        row = part(html, "tr", "total" if name == "(total)" else f"queue.{name}")
        assert ("no price" in row) == (unpriced != "0")
        assert row.replace("some has no price ", "").partition(" ")[2].startswith(" ".join(figures) + " "), address


def test_the_figures_are_those_of_the_command_in_each_month(odd, odd_repo, monkeypatch):
    months = [each for each in usage.addresses(odd, Options()) if each.startswith("usage/month/")][1:]
    assert len(months) >= 3
    for address in ("usage.html", addresses.usage(queue="a"), *months[:2]):
        _agrees(odd, odd_repo, address, monkeypatch)


def test_a_parent_has_the_use_of_the_queues_below_it(sound, sound_repo, monkeypatch):
    _agrees(sound, sound_repo, addresses.usage(queue="research"), monkeypatch)


@pytest.mark.parametrize("site", ["odd", "sound"])
def test_the_columns_of_the_chart_add_up_to_the_total(site, request):
    html = page(request.getfixturevalue(site), "usage.html")
    chart = re.search(r'<figure id="hours-chart".*?</figure>', html, re.S)[0]
    bars = [float(each.replace(",", "")) for each in re.findall(r": ([\d,.]+)</title>", chart)]
    assert sum(bars) == pytest.approx(float(part(html, "tr", "total").split()[1].replace(",", "")), abs=len(bars) / 200)


def test_what_had_no_price_does_not_read_as_free(odd):
    assert "This leaves out what had no price" in part(page(odd, "usage.html"), "section", "totals")
    assert "Cost no price" in part(page(odd, addresses.usage(queue="gone")), "section", "totals")


def test_a_wait_lasts_from_when_a_run_was_seen_until_it_started(odd):
    # The twenty jobs of that queue waited 2, 5, ... 59 minutes.
    assert part(page(odd, "usage.html"), "tr", "queue.gone").endswith(" 20 32m 53m")


def test_a_budget_has_what_was_spent_of_it(sound):
    month = next(each for each in usage.addresses(sound, Options()) if each.startswith("usage/month/"))
    html = page(sound, month)
    spent = re.search(r"([\d.]+) of 900 GPU-hours this month", part(html, "section", "budgets"))[1]
    assert float(spent) == float(part(html, "tr", "queue.speech").split()[1])
    share = re.search(r"of 900 GPU-hours this month (\d+%)", part(html, "section", "budgets"))[1]
    assert f"{share} Of speech, this month" in part(html, "section", "totals")


def test_an_attempt_that_ends_in_the_far_future_counts_until_now(sound):
    record = sound.jobs["speech/scratch"]
    attempt = replace(record.attempts[0], start=sound.now - 2 * HOUR, end=sound.now + 10**6 * DAY)
    history = History({"any": replace(record, attempts=(attempt,))})
    reading = replace(sound, history=history, records=replace(sound.records, live={}))
    assert part(page(reading, "usage.html"), "tr", "total").startswith("Total 2.00 8.00 ")


def test_the_page_says_what_it_lacks(rich):
    assert "leave out 1 damaged record" in text_of(page(rich, "usage.html"))
    assert "Nothing ran yet" in text_of(page(rich, addresses.usage(queue="robotics")))


def test_a_team_lead_finds_their_month_and_its_csv(visit, kind_of_site):
    tab = visit.open("usage.html")
    tab.locator("#queues").get_by_role("link", name="speech").click()
    month = tab.locator("#months a").first.inner_text()
    tab.locator("#months a").first.click()
    assert "of 900 GPU-hours" in tab.locator("#budgets").inner_text()
    assert (
        tab.locator("#csv code").first.inner_text() == f"reconciler usage --queue speech --month {month} --format csv"
    )
    if kind_of_site == "live":
        tab.emulate_media(color_scheme="dark")
        assert visit.findings() == []
    assert not visit.scrolls_sideways()
