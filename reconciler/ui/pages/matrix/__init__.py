"""A matrix: its trials' values against their results, as a table that sorts and as a chart."""

from collections.abc import Iterable, Mapping

from reconciler.model.phases import Phase
from reconciler.reports.status.trials import values_text
from reconciler.ui import addresses as to
from reconciler.ui.pages.matrix.scatter import MOST_LINKED, scatter
from reconciler.ui.pages.matrix.trials import PHASE, Matrix, trials_by_matrix
from reconciler.ui.pages.matrix.views import View, Views
from reconciler.ui.paging import PAGE_SIZE, Paged
from reconciler.ui.reading import Options, Reading
from reconciler.ui.rendering import html

_MOST_NAMED = 100
"""The most trials that a command names one by one."""


def addresses(reading: Reading, options: Options) -> Iterable[str]:
    for matrix_id in reading.cached(trials_by_matrix):
        yield from _views(reading, matrix_id, options).by_address


def render(reading: Reading, address: str, options: Options) -> bytes | None:
    matrix_id = reading.cached(_ids).get("/".join(address.removesuffix(".html").split("/")[:3]))
    if matrix_id is None:
        return None
    views = _views(reading, matrix_id, options)
    if address not in views.by_address:
        return None
    matrix, view = views.matrix, views.by_address[address]
    trials = matrix.in_order(view.order)[: views.sorted_pages * PAGE_SIZE] if view.order else matrix.trials
    axes = views.chart_in(view)
    return html(
        "matrix.html",
        reading,
        address,
        options,
        matrix=matrix,
        views=views,
        order=view.order,
        paged=Paged(trials, view.page, lambda page: views.address(View(view.order, page)) + "#trials"),
        phases={phase.value: matrix.phases[phase] for phase in Phase if matrix.phases[phase]},
        axes=axes,
        chart=scatter(matrix, *axes) if axes else None,
        most_linked=MOST_LINKED,
        phase_column=PHASE,
        is_declared=_is_declared(matrix, reading),
        all_but=_all_but(matrix),
        values_text=values_text,
    )


def _ids(reading: Reading) -> Mapping[str, str]:
    """The index of each matrix's id, by the folder of its addresses."""
    return {to.matrix(each).removesuffix(".html"): each for each in reading.cached(trials_by_matrix)}


def _views_made(reading: Reading) -> dict[tuple[str, Options], Views]:
    """The index of the matrices that pages have asked for. It starts empty, as most are never looked at."""
    return {}


def _views(reading: Reading, matrix_id: str, options: Options) -> Views:
    made, trials = reading.cached(_views_made), reading.cached(trials_by_matrix)
    if (matrix_id, options) not in made:
        matrix = Matrix(matrix_id, trials[matrix_id], reading.values(options), reading.damaged)
        share = len(matrix.trials) / max(1, sum(map(len, trials.values()))) if options.exported else None
        made[matrix_id, options] = Views(matrix, share)
    return made[matrix_id, options]


def _is_declared(matrix: Matrix, reading: Reading) -> bool:
    """Whether the commands that edit specs can find the matrix. With no decision that is not known, and is assumed."""
    if reading.decision is None:
        return True
    return any(trial.id in reading.decision.context.specs.jobs for trial in matrix.trials)


def _all_but(matrix: Matrix) -> dict[str, list[str]]:
    """For each trial that leads in a result and has not ended, the ids of the others that have not."""
    unfinished = [trial.id for trial in matrix.unfinished]
    if not 1 < len(unfinished) <= _MOST_NAMED:
        return {}
    leaders = [each.trial.id for pair in matrix.extremes.values() for each in pair if each.trial.id in unfinished]
    return {leader: [each for each in unfinished if each != leader] for leader in leaders[:4]}
