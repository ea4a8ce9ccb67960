"""The list of jobs. The server pages and filters it, and a browser searches it and combines filters by an index."""

import re
from collections.abc import Iterable, Iterator

from reconciler.ui.pages.jobs.catalog import Catalog, View, catalog
from reconciler.ui.pages.jobs.entries import DAMAGED, SCHEDULE, Entry
from reconciler.ui.pages.jobs.search_index import FOLDER, search_index
from reconciler.ui.paging import Paged, page_numbers
from reconciler.ui.reading import Options, Reading
from reconciler.ui.rendering import html

_ADDRESS = re.compile(
    r"jobs(/queue/(?P<queue>[^/]+))?(/phase/(?P<phase>[^/]+))?(/user/(?P<user>[^/]+))?"
    r"(/page/(?P<page>[1-9]\d{0,8}))?\.html"
)
_MOST_CHOICES = 300
"""How many values a filter offers. A search finds the users with fewer jobs."""


def addresses(reading: Reading, options: Options) -> Iterator[str]:
    jobs = reading.cached(catalog)
    for view in (View(), *jobs.single_views()):
        yield from map(view.address, page_numbers(len(jobs.listed(view))))
    yield from reading.cached(search_index).addresses()


def render(reading: Reading, address: str, options: Options) -> bytes | None:
    if address.startswith(f"{FOLDER}/"):
        return reading.cached(search_index).file(address)
    jobs, parts = reading.cached(catalog), _ADDRESS.fullmatch(address)
    if not parts or any(parts[key] and parts[key] not in known for key, known in jobs.by_slug.items()):
        return None
    view = View(**{key: known.get(parts[key], "") for key, known in jobs.by_slug.items()})
    paged = Paged(jobs.listed(view), int(parts["page"] or 1), view.address)
    if paged.number > paged.last:
        return None
    return html(
        "jobs.html",
        reading,
        address,
        options,
        view=view,
        paged=paged,
        total=_jobs_among(paged.everything),
        choices={key: _offered(jobs, key, value) for key, value in view._asdict().items()},
    )


def _jobs_among(entries: Iterable[Entry]) -> int:
    return sum(len(entry.members) or 1 for entry in entries if entry.phase not in (SCHEDULE, DAMAGED))


def _offered(jobs: Catalog, key: str, chosen: str) -> dict[str, str]:
    """The values that a filter offers, each with its name. The chosen one is always among them."""
    names = jobs.choices[key]
    values = [value for place, value in enumerate(names) if place < _MOST_CHOICES or value == chosen]
    return {value: names[value] for value in (sorted(values) if key == "user" else values)}
