"""The remedies on a waiting job's page. A search may take a few seconds, which is too long for a page.

An export searches for the few jobs that are next to start. A server searches for the job that is looked at. On a large
site it does so beside the request, for one job at a time, and the open page asks again until the answer is there.
"""

import threading
from math import inf
from typing import Literal, NamedTuple

from reconciler.analysis.remedies.subject import can_be_helped, document_of
from reconciler.commands.shared.remedies import remedies_for
from reconciler.model.absence import why_no_start
from reconciler.model.containment import contain
from reconciler.model.errors import ReconcilerError
from reconciler.model.remedies import Remedies
from reconciler.model.times import MINUTE, Instant
from reconciler.ui.reading import Options, Reading

SMALL_SITE = 100
"""Up to this many nodes and live jobs together, a search is quick enough for a request to wait for it."""
MOST_IN_AN_EXPORT = 20
_FRESH_FOR, _SHOWN_FOR = 5 * MINUTE, 15 * MINUTE
"""How long an answer from an earlier reading of the same specs needs no new search, and how long it is shown."""


class Sought(NamedTuple):
    """How far the search for one job has come."""

    state: Literal["done", "under way", "left out"]
    remedies: Remedies | None = None
    at: Instant = 0
    """The time that the remedies are as of."""


def remedies_of(reading: Reading, job_id: str, options: Options) -> Sought | None:
    """The search for a job's remedies. None if `explain` would make none."""
    if not (reading.decision and can_be_helped(reading.decision, job_id)) or why_no_start(reading.forecast.absence):
        return None
    if options.exported and job_id not in reading.cached(_chosen_for_export):
        return Sought("left out")
    if not (options.exported or _size(reading) <= SMALL_SITE):
        return _BESIDE_REQUESTS.ask(reading, job_id)
    answers = reading.cached(_answers)
    if job_id not in answers:
        answers[job_id] = _search(reading, job_id)
    return answers[job_id]


def _answers(reading: Reading) -> dict[str, Sought]:
    """The answers that have been found for this reading so far, by job id."""
    return {}


def _size(reading: Reading) -> int:
    nodes = reading.decision.context.snapshot.nodes if reading.decision else ()
    return len(nodes) + max(len(reading.records.live), len(reading.plan.estimates))


def _chosen_for_export(reading: Reading) -> set[str]:
    """The index of the waiting jobs that are next to start, with one for each matrix."""
    decision, estimates = reading.decision, reading.plan.estimates
    assert decision is not None

    def order(job_id: str) -> tuple[float, float]:
        estimate = estimates.get(job_id)
        return (estimate.start or inf, estimate.position) if estimate else (inf, inf)

    firsts: dict[str, str] = {}
    for job_id in sorted((each for each in reading.plan.jobs if can_be_helped(decision, each)), key=order):
        spec = decision.jobs[job_id].job.spec
        firsts.setdefault(document_of(spec) if spec else job_id, job_id)
    return set(list(firsts.values())[:MOST_IN_AN_EXPORT])


def _search(reading: Reading, job_id: str) -> Sought:
    assert reading.decision is not None
    estimate = reading.plan.estimates.get(job_id)
    expected = estimate.start if estimate else None
    try:
        with reading.source() as source:
            found = remedies_for(reading.decision, job_id, expected, source) if source else None
    except ReconcilerError:
        # `explain`, to which the page then refers, says what has failed.
        found = None
    except Exception as error:
        contain(error, f"the remedies of {job_id}")
        found = None
    return Sought("done" if found else "left out", found, reading.now)


class _Searches:
    """Runs one search at a time in a thread. It keeps the recent answers, since readings may come faster than those."""

    def __init__(self) -> None:
        self._busy = threading.Lock()
        self._answers: dict[tuple[object, ...], Sought] = {}

    def ask(self, reading: Reading, job_id: str) -> Sought:
        """The latest answer, if it is recent. This starts a search if one is due and no other is under way."""
        key = (reading.name, reading.plan.revision, job_id)
        known = self._answers.get(key)
        age = abs(reading.now - known.at) if known else inf
        if age >= _FRESH_FOR and self._busy.acquire(blocking=False):
            threading.Thread(target=self._run, args=(key, reading, job_id), name="remedies", daemon=True).start()
        return known if known and age < _SHOWN_FOR else Sought("under way")

    def _run(self, key: tuple[object, ...], reading: Reading, job_id: str) -> None:
        try:
            recent = {other: each for other, each in self._answers.items() if reading.now - each.at < _SHOWN_FOR}
            self._answers = recent | {key: _search(reading, job_id)}
        finally:
            self._busy.release()


_BESIDE_REQUESTS = _Searches()
