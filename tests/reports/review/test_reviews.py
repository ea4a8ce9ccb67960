"""A review as text, Markdown, annotations and JSON."""

import json
import re
import sys
from dataclasses import replace

import jsonschema
import pytest

from reconciler.cli.output import show_review
from reconciler.model.diagnostics import error
from reconciler.model.phases import Action, Phase
from reconciler.model.plan import Estimate, JobPlan, Plan, QueuePlan
from reconciler.model.queues import Queue
from reconciler.model.times import HOUR, parse_instant
from reconciler.model.views import FieldChange, JobChange, QueueChange, Review
from reconciler.reports.review.annotations import review_annotations
from reconciler.reports.review.json_format import review_json
from reconciler.reports.review.markdown import review_markdown
from reconciler.reports.review.terminal import review_text
from tests.support import ROOT

NOW = parse_instant("2027-01-05T09:00")
SCHEMA = json.loads((ROOT / "schemas/plan.json").read_text())


def gpus(number):
    return {"nvidia.com/gpu": number * 1000}


def job(name, action, change="added", reason="", message="", other="", **fields):
    phase = Phase.RUNNING if action in ("evict", "stop") else Phase.QUEUED
    row = JobPlan(f"a/{name}", "a", phase, Action(action), reason, message, gpus(8), other)
    return JobChange(row, change, file=f"{name}.yaml", line=3, **fields)


def review(*jobs, diagnostics=(), queues=(), **fields):
    return Review(Plan(), NOW, jobs, queues, (), diagnostics, **fields)


def trial(index):
    estimate = Estimate(index + 1, NOW + HOUR * (1 + index // 100))
    why = {"reason": "QuotaExceeded", "message": "queue a would go over its max of 16 nvidia.com/gpu"}
    return job(f"sweep-{index:08x}", "wait", **why, parent="a/sweep", estimate=estimate, cost=gpus(8 * HOUR))


def busy():
    delayed = job("old", "wait", "affected", "NoCapacity", estimate=Estimate(2, NOW + 3 * HOUR))
    queue = QueuePlan(Queue(name="a", namespace="a", max=gpus(16)), "update", gpus(4), gpus(8))
    return review(
        *map(trial, range(2000)),
        job("urgent", "wait", reason="AwaitingEviction", cost=gpus(16 * HOUR)),
        job("borrower", "evict", "affected", other="a/urgent", lost=gpus(12 * HOUR)),
        job("huge", "wait", reason="Unschedulable", never=True),
        replace(delayed, before=delayed.row, estimate_before=Estimate(1, NOW + HOUR)),
        queues=[QueueChange(queue, [FieldChange("max.nvidia.com/gpu", "8", "16")])],
        inherited=[error("other.yaml", 1, "broken before")],
        base="main",
        snapshot_at=NOW - 300,
    )


@pytest.mark.parametrize("render", [review_text, review_markdown])
def test_a_sweep_folds_and_every_consequence_is_told_with_the_eviction_first(render):
    text = render(busy())
    facts = [
        "a/borrower",
        "Loses 12 GPU-hours",
        "Evicts a/borrower, at a loss of 12 GPU-hours",
        "a/huge",
        "2h later",
        "a/sweep (2,000 trials)",
        "Position 1 to 2,000",
        "in 1h to 20h",
        "at most 16,000 GPU-hours",
        "8 → 16",
        "█████▓▓▓▓▓░░░░░░░░░░",
        "4 → 8 of 16",
        "Already in the base",
        "broken before",
    ]
    assert sorted(facts, key=text.index) == facts
    assert "recorded 5m ago" in text
    assert "0 errors" in text
    assert len(text.splitlines()) < 60


@pytest.mark.parametrize("message", ["short", "<😀>" * 5000], ids=["short", "long"])
def test_markdown_fits_a_comment_says_what_it_cut_and_keeps_space_for_errors(message):
    jobs = [job(f"{action}-{n}", action, message=message) for action in ("start", "evict") for n in range(3000)]
    text = review_markdown(review(*jobs, diagnostics=[error("bad.yaml", 7, "no such queue")]))
    assert len(text.encode()) < 65_536
    assert text.index("a/evict-0") < text.index("no such queue")
    cuts = [int(number.replace(",", "")) for number in re.findall(r"Cut to fit: ([\d,]+) of 3,000", text)]
    assert sum(cuts) + text.count("| **a/") == 6000


def test_annotations_name_the_file_from_the_root_and_stay_one_command():
    [line] = review_annotations(review(diagnostics=[error("a,b:c.yaml", 7, "100%\n::error::x")]), "ml/specs")
    assert line == "::error file=ml/specs/a%2Cb%3Ac.yaml,line=7,title=reconciler::100%25\\n::error::x"


def test_github_gets_the_eviction_first_and_the_markdown_after_earlier_summaries(tmp_path, monkeypatch, capsys):
    summary = tmp_path / "summary.md"
    summary.write_text("earlier\n")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary))
    show_review(busy(), "github")
    assert capsys.readouterr().out.startswith("::warning file=borrower.yaml,line=3,")
    assert summary.read_text() == f"earlier\n{review_markdown(busy())}\n\n"


@pytest.mark.parametrize(
    ("terminal", "no_color", "coloured"), [(True, "", True), (True, "1", False), (False, "", False)]
)
def test_only_a_terminal_that_wants_colour_gets_it(terminal, no_color, coloured, monkeypatch, capsys):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: terminal)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("NO_COLOR", no_color)
    show_review(review(job("x", "start", message="\x1b[31mred")), "text")
    assert ("\x1b" in capsys.readouterr().out) == coloured


def test_a_terminal_gets_lines_that_fit_and_a_pipe_gets_every_job():
    many = review(*(job(f"j{n}", "wait", message="for a long time " * 20) for n in range(80)))
    assert max(map(len, review_text(many, 100).splitlines())) <= 100
    assert "and 30 more" in review_text(many, 100)
    assert review_text(many).count("a/j") == 80


def test_json_has_the_consequences_and_exactly_the_published_keys():
    result = review_json(replace(busy(), jobs=busy().jobs[-5:]))
    jsonschema.validate(result, SCHEMA)
    jobs = {each["id"]: each for each in result["jobs"]}
    assert set(result) == set(SCHEMA["required"])
    assert set(jobs["a/old"]) == set(SCHEMA["$defs"]["JobJson"]["required"])
    assert jobs["a/old"]["startShiftSeconds"] == 2 * HOUR
    assert jobs["a/urgent"]["evicts"] == ["a/borrower"]
    assert jobs["a/borrower"]["lostHours"] == {"nvidia.com/gpu": 12}


def test_the_schema_takes_keys_that_a_later_release_adds_and_refuses_a_missing_one():
    result = review_json(review(job("x", "start")))
    (row,) = result["jobs"]
    result["added"] = row["added"] = 1
    jsonschema.validate(result, SCHEMA)
    del row["expectedStart"]
    with pytest.raises(jsonschema.ValidationError, match="expectedStart"):
        jsonschema.validate(result, SCHEMA)
