"""The list of jobs. A browser searches it by an index, and a server can also do so with no script."""

import re
from collections.abc import Iterable, Iterator
from unicodedata import normalize
from urllib.parse import urlencode

from reconciler.model.users import user_key
from reconciler.ui.addresses import query_in
from reconciler.ui.pages.jobs.catalog import Catalog, View
from reconciler.ui.pages.jobs.entries import DAMAGED, SCHEDULE, Entry
from reconciler.ui.pages.jobs.search_index import FOLDER, SearchIndex
from reconciler.ui.paging import Paged, page_numbers
from reconciler.ui.reading import Options, Reading
from reconciler.ui.rendering import html

_NUMBER = r"[1-9][0-9]{0,8}"
_ADDRESS = re.compile(
    r"jobs(/queue/(?P<queue>[^/]+))?(/phase/(?P<phase>[^/]+))?(/user/(?P<user>[^/]+))?"
    rf"(/page/(?P<page>{_NUMBER}))?\.html"
)
_MOST_CHOICES = 300
"""How many values a filter offers. A search finds the users with fewer jobs."""


def addresses(reading: Reading, options: Options) -> Iterator[str]:
    jobs = reading.cached(Catalog)
    for view in (View(), *jobs.single_views()):
        yield from map(view.address, page_numbers(len(jobs.listed(view))))
    yield from reading.cached(SearchIndex).addresses()


def render(reading: Reading, address: str, options: Options) -> bytes | None:
    if address.startswith(f"{FOLDER}/"):
        return reading.cached(SearchIndex).file(address)
    jobs, query = reading.cached(Catalog), query_in(address)
    found = _searched(jobs, query) if query else _filtered(jobs, address)
    if found is None:
        return None
    view, paged = found
    return html(
        "jobs.html",
        reading,
        address,
        options,
        view=view,
        query=query,
        paged=paged,
        total=_jobs_among(paged.everything),
        choices={key: _offered(jobs, key, value) for key, value in view._asdict().items()},
    )


def _filtered(jobs: Catalog, address: str) -> tuple[View, Paged[Entry]] | None:
    """The page of the list that a path names."""
    parts = _ADDRESS.fullmatch(address)
    if not parts or any(parts[key] and parts[key] not in known for key, known in jobs.by_slug.items()):
        return None
    view = View(**{key: known.get(parts[key], "") for key, known in jobs.by_slug.items()})
    paged = Paged(jobs.listed(view), int(parts["page"] or 1), view.address)
    return (view, paged) if paged.number <= paged.last else None


def _searched(jobs: Catalog, query: dict[str, str]) -> tuple[View, Paged[Entry]]:
    """The page of matches that a query asks for, or the nearest one that there is."""
    view = View(query.get("queue", ""), query.get("phase", "").lower(), user_key(query.get("user", "")))
    matches = jobs.matching(view, normalize("NFC", query.get("q", "")).lower().split())
    number = int(query["page"]) if re.fullmatch(_NUMBER, query.get("page", "")) else 1
    last = page_numbers(len(matches))[-1]
    return view, Paged(
        matches, min(number, last), lambda page: f"{View().address()}?{urlencode(query | {'page': page})}"
    )


def _jobs_among(entries: Iterable[Entry]) -> int:
    return sum(len(entry.members) or 1 for entry in entries if entry.phase not in (SCHEDULE, DAMAGED))


def _offered(jobs: Catalog, key: str, chosen: str) -> dict[str, str]:
    """The values that a filter offers, each with its name. The chosen one is always among them."""
    names = jobs.choices[key]
    values = list(names)[:_MOST_CHOICES] + ([chosen] if chosen else [])
    return {value: names.get(value, value) for value in (sorted(values) if key == "user" else values)}
