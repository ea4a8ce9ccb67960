"""The Timeline: what ran, what runs and what is forecast, and behind whom each job waits."""

from collections.abc import Iterable

import orjson

from reconciler.model.absence import why_no_start
from reconciler.model.plan import JobPlan
from reconciler.model.reasons import AT_MAX_PARALLEL
from reconciler.model.reservations import FOREVER
from reconciler.reports.reservations import what_it_takes, who_may_use
from reconciler.reports.status.explanations import why_of
from reconciler.ui import addresses as to
from reconciler.ui.pages.timeline.axis import SPANS
from reconciler.ui.pages.timeline.blocking import Blocking
from reconciler.ui.pages.timeline.chart import LISTED, LISTED_ALONE, Chart, View, chart_of_job
from reconciler.ui.pages.timeline.rows import Anchors
from reconciler.ui.pages.timeline.shapes import bars, marks
from reconciler.ui.pages.timeline.tracks import EndedTracks, Track, live_tracks
from reconciler.ui.reading import Options, Reading
from reconciler.ui.rendering import html

_MOST_ENDED = 500
_MOST_BYTES = 800_000
"""Long names and messages can take a page beyond this. It then has fewer rows."""


def addresses(reading: Reading, options: Options) -> Iterable[str]:
    return [*reading.cached(_views), *reading.cached(_jobs), to.TIMELINE_JOBS]


def render(reading: Reading, address: str, options: Options) -> bytes | None:
    if address == to.TIMELINE_JOBS:
        return orjson.dumps([to.job_anchor(track.id) for track in reading.cached(_jobs).values()])
    if view := reading.cached(_views).get(address):
        while True:
            page = _page(reading, address, options, _chart(reading, view), view, None)
            if len(page) <= _MOST_BYTES or not view.most_rows:
                return page
            view = view.with_fewer_rows()
    track = reading.cached(_jobs).get(address)
    return _page(reading, address, options, chart_of_job(reading, track), View(), track) if track else None


def _views(reading: Reading) -> dict[str, View]:
    queues = ("", *reading.records.queues)
    return {to.timeline(queue=queue, span=span): View(queue, span) for queue in queues for span in ("", *SPANS)}


def _jobs(reading: Reading) -> dict[str, Track]:
    """The index of the jobs with a timeline of their own. One that ends keeps it for a while, as it may be open."""
    tracks = (*reading.history.cached(EndedTracks).latest(_MOST_ENDED), *reading.cached(live_tracks).values())
    return {to.timeline_of_job(track.id): track for track in tracks}


def _chart(reading: Reading, view: View) -> Chart:
    """A chart of many queues is kept, and so is made ahead for the next reading. One queue's is cheap to make."""
    is_of_many = not view.queue or any(each.spec.parent == view.queue for each in reading.records.queues.values())
    return reading.cached(view) if is_of_many else view(reading)


def _word_for(row: JobPlan) -> str:
    """The word that opens a job's reason. A trial at its matrix's limit has none, so that limit stands in."""
    return "maxParallel" if AT_MAX_PARALLEL in row.message else row.reason


def _families(reading: Reading) -> set[str]:
    """The index of the matrices and the schedules that have a page."""
    return {job.parent for job in reading.jobs.values()} | {row.id for row in reading.plan.schedules}


def _page(reading: Reading, address: str, options: Options, chart: Chart, view: View, subject: Track | None) -> bytes:
    return html(
        "timeline.html",
        reading,
        address,
        options,
        chart=chart,
        axis=chart.axis,
        anchors=Anchors(row for lane in chart.lanes for row in lane.rows),
        view=view,
        subject=subject,
        spans={"": "Fit"} | {key: span.label for key, span in SPANS.items()},
        own_timelines=reading.cached(_jobs),
        blockers_of=reading.cached(Blocking).of,
        no_reconciler=why_no_start(reading.forecast.absence),
        most_listed=LISTED_ALONE if subject else LISTED,
        forever=FOREVER,
        bars=bars,
        marks=marks,
        why=why_of,
        word_for=_word_for,
        families=reading.cached(_families),
        what_it_takes=what_it_takes,
        who_may_use=who_may_use,
    )
