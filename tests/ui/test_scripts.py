"""What every page does in a browser: local times, keeping current, saying that it is old, and copying."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from reconciler.git.status.layout import live_path
from tests.support.browsing import ZONE, live_site, visiting
from tests.support.repos import git
from tests.support.stories import change_status

POLL = "document.dispatchEvent(new Event('site:poll'))"


def test_a_page_follows_git_and_keeps_what_the_reader_did(visit_to, own_repo):
    visit = visit_to(own_repo)
    tab = visit.open()
    tab.locator("#idle-queues summary").press("Enter")
    tab.evaluate("window.sameDocument = true")
    top = tab.evaluate("document.activeElement.getBoundingClientRect().top")
    change_status(own_repo, {live_path("vision/gone"): "{"})
    visit.catch_up()
    assert "vision/gone" in tab.locator("#attention").inner_text()
    assert tab.evaluate("sameDocument && document.activeElement.matches('#idle-queues[open] summary')")
    assert abs(tab.evaluate("document.activeElement.getBoundingClientRect().top") - top) < 2
    time = tab.locator("#next time").first
    local = datetime.fromisoformat(time.get_attribute("datetime")).astimezone(ZoneInfo(ZONE))
    assert time.inner_text().endswith(f"{local:%H:%M}")


def test_an_export_says_when_it_is_old(browser, rich_sites):
    with visiting(browser, rich_sites["exported"]) as visit:
        assert visit.open().locator("#staleness").inner_text() == ""
        visit.page.clock.set_fixed_time(datetime.now(ZoneInfo("UTC")) + timedelta(hours=5))
        assert "This copy was exported 5 hours ago" in visit.open().locator("#staleness").inner_text()


def test_a_command_is_copied_and_a_page_says_that_its_server_is_gone(browser, tmp_path):
    git(tmp_path, "init", "--initial-branch=main")
    with visiting(browser, None, permissions=["clipboard-read", "clipboard-write"]) as visit:
        with live_site(tmp_path) as visit.site:
            tab = visit.open()
            tab.get_by_role("button", name="Copy").first.press("Enter")
            tab.get_by_role("button", name="Copied").wait_for()
            assert tab.evaluate("navigator.clipboard.readText()") == "reconciler init ."
        tab.evaluate(f"setInterval(() => {POLL}, 50)")
        tab.get_by_text("the server does not answer").wait_for()
        tab.close()
        assert all("net::ERR" in each for each in visit.problems)
        visit.problems.clear()
