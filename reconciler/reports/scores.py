"""What `simulate --score-estimates` adds to the summary, as text and as JSON."""

from typing import Any

from reconciler.model.scores import EstimateScore, StartError
from reconciler.model.times import format_duration
from reconciler.reports.text import count


def score_json(score: EstimateScore) -> dict[str, Any]:
    return {
        "medianStartError": {"expected": score.expected.median, "likely": score.likely.median},
        "scoredJobs": {"waited": score.jobs, "expected": score.expected.jobs, "likely": score.learnt},
    }


def score_lines(score: EstimateScore) -> list[str]:
    if not score.jobs:
        return ["No job waited, so there is no estimate to score."]
    return [
        f"Median error of the estimates at submission: expected start {_error(score.expected)}, "
        f"likely start {_error(score.likely)}.",
        f"Scored: {count(score.jobs, 'job')} that waited, {score.expected.jobs:,} with an expected start "
        f"and {score.learnt:,} with a likely one.",
    ]


def _error(error: StartError) -> str:
    return "not given" if error.median is None else format_duration(error.median)
