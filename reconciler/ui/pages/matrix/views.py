"""The views of a matrix, each with an address: a page of the table in some order, or a chart.

They are all rendered on the server, so an export has a file for each. Their number grows with the square of the
columns, and so an export of very many trials and results leaves some out.
"""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

from reconciler.ui import addresses as to
from reconciler.ui.pages.matrix.trials import PHASE, START, Column, Matrix, Order
from reconciler.ui.paging import PAGE_SIZE, page_numbers

EXPORTED_BYTES = 150_000_000
"""About how much the sorted pages and the charts of all matrices may take in an export."""
_PAGE_BYTES, _ROW_BYTES, _CELL_BYTES = 25_000, 200, 30


class View(NamedTuple):
    """What a page of a matrix shows."""

    order: Order | None = None
    page: int = 1
    chart: tuple[Column, Column] | None = None
    """The result to draw, and what against. With None, the chart follows the order."""


class Views:
    """The views that a site has of one matrix. `share` is its part of an export's room, or None for a live site."""

    def __init__(self, matrix: Matrix, share: float | None) -> None:
        self.matrix, self._folder = matrix, to.matrix(matrix.id).removesuffix(".html")
        self.sortable: Sequence[Column] = [*matrix.results, *matrix.varied, PHASE]
        self.across: Sequence[Column] = [*matrix.varied, START]
        self.drawn: Sequence[Column] = matrix.results
        self.sorted_pages = len(page_numbers(len(matrix.trials)))
        if share is not None:
            self._fit(share * EXPORTED_BYTES)
        self.by_address = {self.address(view): view for view in self._all()}

    def _fit(self, room: float) -> None:
        """Leave out the later pages of each order first, and then the last columns."""
        matrix = self.matrix
        row = _ROW_BYTES + _CELL_BYTES * (len(matrix.results) + len(matrix.values))
        files = int(room / (_PAGE_BYTES + row * min(PAGE_SIZE, len(matrix.trials))))
        self.drawn = self.drawn[: max(1, files // 2 // len(self.across))]
        files -= len(self.drawn) * len(self.across)
        self.sortable = self.sortable[: max(2, files // 2)]
        self.sorted_pages = min(self.sorted_pages, max(1, files // 2 // len(self.sortable)))

    def _all(self) -> Iterator[View]:
        yield from (View(page=page) for page in page_numbers(len(self.matrix.trials)))
        for column, highest_first, page in product(self.sortable, (False, True), range(1, self.sorted_pages + 1)):
            yield View(Order(column, highest_first), page)
        yield from (View(chart=chart) for chart in product(self.drawn, self.across))

    def address(self, view: View) -> str:
        if view.chart:
            return f"{self._folder}/chart/{_part(view.chart[0])}/{_part(view.chart[1])}.html"
        if view.order:
            direction = "highest" if view.order.highest_first else "lowest"
            page = f"/{view.page}" if view.page > 1 else ""
            return f"{self._folder}/{direction}/{_part(view.order.column)}{page}.html"
        return to.matrix(self.matrix.id, page=view.page)

    def sorted_by(self, column: Column, *, highest_first: bool) -> str:
        return self.address(View(Order(column, highest_first)))

    def chart_of(self, result: Column, against: Column) -> str:
        return self.address(View(chart=(result, against)))

    def chart_in(self, view: View) -> tuple[Column, Column] | None:
        """The chart of a view. Only the first page of a table has one."""
        if view.chart or view.page > 1 or not self.drawn:
            return view.chart
        column = view.order.column if view.order else None
        result = next((each for each in self.drawn if each == column), self.drawn[0])
        return result, next((each for each in self.across if each == column), self.across[0])


def _part(column: Column) -> str:
    return f"{column.kind}.{to.slug(column.name)}" if column.kind in ("result", "value") else column.kind
