"""The timeline chart."""

from xml.etree import ElementTree

import pytest

from reconciler.model.phases import Phase
from reconciler.model.views import History, SimulatedJob, Span
from reconciler.reports.charts.timeline import timeline_chart
from tests.support.site import call

SVG = "{http://www.w3.org/2000/svg}"


def simulated(name, submit, start, end, queue="a"):
    return SimulatedJob(name, queue, Phase.SUCCEEDED, submit, [Span(queue, start, end, {"cpu": 1000})])


def drawn(*jobs):
    return ElementTree.fromstring(timeline_chart(History(jobs, {"cpu": 4000})).encode())


def test_a_bar_begins_where_its_wait_ends_and_both_are_to_scale(swf, tmp_path):
    call("simulate", "--trace", swf((0, 100, 4, 100), (0, 300, 4, 300)), "--chart", path := tmp_path / "out.svg")
    boxes = {box.findtext(f"{SVG}title"): box for box in ElementTree.parse(path).iter(f"{SVG}rect")}
    wait, run = boxes["trace/2 waits 1m40s"], boxes["trace/2 runs 5m in trace"]
    assert float(run.get("x")) == pytest.approx(float(wait.get("x")) + float(wait.get("width")), abs=1)
    assert float(run.get("width")) == pytest.approx(3 * float(wait.get("width")), rel=0.01)


def test_markup_in_a_name_stays_text():
    texts = [text.text for text in drawn(simulated('<a x="1">&\0\uffff', 0, 0, 9, "</svg>")).iter(f"{SVG}text")]
    assert {'<a x="1">&\\x00\ufffd', "Queue </svg>"} <= set(texts)


def test_thousands_of_jobs_make_a_small_chart_that_names_the_longest_wait():
    chart = drawn(*(simulated(f"a/{n}", n, n + 1, n + 3) for n in range(28_000)), simulated("a/starved", 0, 9000, 9001))
    assert len(list(chart.iter())) < 300
    assert int(chart.get("height")) < 800
    assert "a/starved" in [text.text for text in chart.iter(f"{SVG}text")]
