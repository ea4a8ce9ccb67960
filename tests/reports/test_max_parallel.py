"""A trial that waits for its matrix's `maxParallel` does not read as held up by a quota."""

from reconciler.analysis.diff import Side, whole
from reconciler.analysis.forecast import forecast
from reconciler.model.records import Status
from reconciler.reports.review.markdown import review_markdown
from reconciler.reports.review.terminal import review_text
from reconciler.reports.status.explanations import explanation_json, explanation_text
from reconciler.reports.status.records import Forecast, status_text
from tests.support.stored_world import world

__all__ = ["world"]


def test_text_names_max_parallel_and_no_quota_while_the_reason_stays(world):
    world.queue("a").waiting("a", "sweep", matrix={"x": [1, 2, 3]}, maxParallel=1).settle()
    decision, records, explanation = world.reconciler.decision(), world.store.records(), world.explain("sweep")
    review = whole(Side.of(decision, forecast(decision)))
    status = status_text(Status(records, list(records.live.values())), Forecast(review.plan))
    for text in (status, review_text(review), review_markdown(review), explanation_text(explanation)):
        assert "maxParallel" in text
        assert "quota" not in text.lower()
    assert [job["reason"] for job in explanation_json(explanation)["jobs"]].count("QuotaExceeded") == 2
