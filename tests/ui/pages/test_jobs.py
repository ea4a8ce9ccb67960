"""The list of jobs has every record in a useful order, and a search finds what a look at each record would."""

import re
from contextlib import closing
from dataclasses import replace
from html import unescape
from urllib.request import urlopen

import pytest

from reconciler.git.status.layout import finished_path, live_path
from reconciler.model.phases import Phase
from reconciler.model.records import Record
from reconciler.service.daemon.endpoints import listening
from reconciler.ui import addresses
from reconciler.ui.history import History
from reconciler.ui.pages import jobs
from reconciler.ui.reader import Reader
from reconciler.ui.reading import Options
from reconciler.ui.server import PageRoutes, in_threads
from reconciler.ui.site import respond
from tests.support.browsing import Served, visiting
from tests.support.pages import page, part, text_of
from tests.support.repos import git, write_files
from tests.support.rich_site import DAMAGED, HOSTILE
from tests.support.site import call
from tests.support.site import job as job_spec
from tests.support.stories import change_status

USERS = ("first", "Second", "田中")


def listed(html):
    return [unescape(each) for each in re.findall(r'<tr id="[^"]*">\s*<td><a [^>]*>([^<]*)', html)]


def searched(reading, **query):
    return page(reading, addresses.with_query(addresses.jobs(), query))


def matches(tab):
    tab.locator("#found[aria-busy=false]").wait_for(state="attached")
    return tab.locator("#found tbody td:first-child a").all_inner_texts()


@pytest.fixture(scope="module")
def long(sound):
    """The sound site with a history of 900 jobs, the newest first, and then of a matrix of 300 trials."""
    records = [
        Record(
            f"vision/old-{n:04}", Phase.FAILED if n % 7 else Phase.SUCCEEDED, 1, "vision", 9000 - n, user=USERS[n % 3]
        )
        for n in range(900)
    ]
    records[777] = replace(records[777], labels={"ticket": "ML-42"})
    records += [
        Record(f"speech/grid-{n:08x}", Phase.SUCCEEDED, 1, "speech", 5, parent="speech/grid") for n in range(300)
    ]
    records[-1] = replace(records[-1], user="another")
    history = History({finished_path(each.id): each for each in records})
    return replace(sound, history=history, offline=None, forecast=type(sound.forecast)())


def test_each_job_is_listed_as_status_has_it_with_the_live_ones_first(sound, sound_repo):
    html, known = page(sound, "jobs.html"), call("status", sound_repo, "--format", "json").json["jobs"]
    for job in known:
        row = part(html, "tr", addresses.job_anchor(job["id"]))
        assert f"{job['phase']} {job['queue']}" in row and job["message"] in row
        assert (job["expectedStart"] or "") in row
    by_id = {job["id"]: job for job in known}
    shown = [by_id[key] for key in listed(html) if key in by_id]
    ranks = [{"Running": 0, "Queued": 1}.get(job["phase"], 2) for job in shown]
    ends = [job["attempts"][-1]["end"] for job, rank in zip(shown, ranks, strict=True) if rank == 2]
    assert len(shown) == len(known) and ranks == sorted(ranks) and ends == sorted(ends, reverse=True)


def test_filters_combine_and_a_queue_stands_for_those_below_it(sound):
    running = listed(page(sound, addresses.jobs(queue="research", phase="Running")))
    assert sorted(running) == ["language/llm", "vision/finetune", "vision/notebook", "vision/pretrain"]
    assert listed(page(sound, addresses.jobs(user=HOSTILE))) == ["speech/hostile"]
    assert "No job matches" in page(sound, addresses.jobs(phase="Lost"))


def test_a_damaged_record_has_a_row_of_its_own(rich, sound):
    assert sorted(listed(page(rich, "jobs.html"))) == sorted(listed(page(sound, "jobs.html")))
    assert f"{DAMAGED} Damaged Its record, {finished_path(DAMAGED)}" in text_of(page(rich, "jobs.html"))


def test_the_pages_hold_each_job_once_and_a_large_matrix_is_one_line(long):
    pages = [page(long, addresses.jobs(phase="Succeeded", page=number)) for number in (1, 2)]
    assert listed("".join(pages)) == [*(f"vision/old-{n:04}" for n in range(0, 900, 7)), "speech/grid"]
    assert "300 trials" in pages[1] and addresses.matrix("speech/grid") in pages[1]
    assert listed(page(long, addresses.jobs(user="another"))) == ["speech/grid-0000012b"]


@pytest.mark.parametrize(
    "address", ["jobs/page/2.html", "jobs/queue/no.html", "jobs/search/pair/a.json", "jobs.f.html"]
)
def test_nothing_is_at_a_wrong_address(sound, address):
    assert respond(sound, address, Options()).status == 404


def test_a_matrix_that_has_no_records_yet_is_one_line_that_leads_to_a_page(own_repo):
    write_files(own_repo, {"teams/speech/new.yaml": job_spec("new", queue="speech", matrix={"seed": list(range(11))})})
    git(own_repo, "add", "--all")
    git(own_repo, "commit", "--message", "Add a matrix")
    with closing(Reader(str(own_repo))) as reader:
        reading = reader.read()
        html = searched(reading, q="speech/new")
        assert listed(html) == ["speech/new"] and "11 trials" in html
        trial = page(reading, re.search(r'href="(job/speech/new-[^"]*)"', html)[1], exported=True)
    assert "It has no record yet" in trial and "teams/speech/new.yaml" in trial


def test_a_server_searches_with_no_script(long, rich_sites):
    assert listed(searched(long, q="TICKET=ml")) == ["vision/old-0777"]
    assert listed(searched(long, q="old-00 田中", phase="succeeded", page="9")) == [
        f"vision/old-{n:04}" for n in range(14, 100, 21)
    ]
    assert listed(searched(long, q="grid")) == ["speech/grid"]
    assert listed(searched(long, q="grid-000000ff")) == ["speech/grid-000000ff"]
    assert "<img" not in searched(long, q=HOSTILE, user=HOSTILE, queue=HOSTILE, page=HOSTILE)
    with urlopen(f"{rich_sites['live'].url}jobs.html?q=flaky&queue=&phase=&user=someone") as answer:
        assert listed(answer.read().decode()) == ["speech/flaky"]


def test_a_researcher_finds_a_job_and_shares_the_search(visit, kind_of_site):
    tab = visit.open(addresses.jobs(queue="speech"))
    tab.get_by_label("Phase").select_option("Running")
    assert matches(tab) == ["speech/asr", "speech/hostile"]
    tab.get_by_label("Search", exact=True).fill("ONERROR")
    tab.get_by_text("1 match.").wait_for()
    tab.reload()
    assert matches(tab) == ["speech/hostile"] and HOSTILE in tab.locator("#found").inner_text()
    tab.emulate_media(color_scheme="dark" if kind_of_site == "exported" else "light")
    assert visit.findings() == [] and not visit.scrolls_sideways()
    tab.get_by_role("link", name="speech/hostile").press("Enter")
    tab.get_by_text("reconciler stop speech/hostile").wait_for()


@pytest.mark.long
def test_a_search_follows_git_and_keeps_what_is_typed(visit_to, own_repo):
    visit = visit_to(own_repo)
    tab = visit.open("jobs.html?phase=queued")
    tab.get_by_label("Search", exact=True).fill("parked")
    tab.get_by_text("1 match.").wait_for()
    change_status(own_repo, {live_path("vision/parked"): "{"})
    visit.catch_up()
    assert matches(tab) == []
    assert tab.evaluate("[document.activeElement.value, document.forms.search.phase.value]") == ["parked", "queued"]


def test_the_index_gives_a_browser_the_servers_matches_from_few_files(browser, long):
    routes, fetched = PageRoutes(in_threads(lambda: long, Options()), True), []
    with (
        listening("127.0.0.1:0", routes) as port,
        visiting(browser, Served(f"http://127.0.0.1:{port}/", None)) as visit,
    ):
        visit.page.on("request", lambda request: "/search/" in request.url and fetched.append(request.url))
        assert matches(visit.open("jobs.html?q=ml-42")) == ["vision/old-0777"]
        assert len(fetched) <= 5
        tab = visit.page
        for words in ("old-0000", "田中 -01", "grid", "grid-0000001", "another"):
            tab.get_by_label("Search", exact=True).fill(words)
            tab.keyboard.press("Enter")
            assert matches(tab) == listed(searched(long, q=words)), words
        expected = listed(searched(long, q="old-01", phase="failed"))
        first = matches(visit.open("jobs.html?q=old-01&phase=failed"))
        with tab.expect_navigation():
            tab.get_by_role("link", name="Next").click()
        assert len(first) == 50 and first + matches(tab) == expected
        with tab.expect_navigation():
            tab.get_by_role("link", name="Previous").click()
        assert matches(tab) == first
    assert {url.split("/", 3)[3] for url in fetched} <= set(jobs.addresses(long, Options()))
