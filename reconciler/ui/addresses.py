"""The address of every page. An address is a path from the site's root, which is also its file's path in an export.

Its first word, up to a slash or a dot, names the page that renders it.
"""

import hashlib
import re
from collections.abc import Mapping
from urllib.parse import parse_qsl, urlencode

from reconciler.model.users import user_key

OVERVIEW = "index.html"
STATE = "state.json"
"""The small file that an open page polls to learn whether there is news."""
TIMELINE_JOBS = "timeline/jobs.json"
"""The anchors of the jobs that have a timeline of their own."""

_PART = r"[a-z0-9][a-z0-9._-]*"
_ADDRESS = re.compile(rf"({_PART}/)*{_PART}")
_PLAIN_NAME = re.compile(r"(?!(con|prn|aux|nul|com\d|lpt\d)$)[a-z0-9][a-z0-9-]{0,79}")
"""Matches a name that every file system and every URL takes as it is. Windows reserves those that are left out."""
_SEARCH = re.compile(r"jobs\.((?:[0-7][0-9a-f])+)\.html")
_SEARCH_KEYS = ("q", "queue", "phase", "user", "page")
_LONGEST_SEARCH = 200


def is_address(text: str) -> bool:
    """Whether the text has the form of an address, and so cannot lead out of the site's folder."""
    return _ADDRESS.fullmatch(text) is not None


def slug(name: str) -> str:
    """Any name as one part of an address. A name that is not plain keeps some letters, and gains a hash."""
    if _PLAIN_NAME.fullmatch(name):
        return name
    letters = "-".join(re.findall(r"[a-z0-9]+", name.lower()))[:40] or "x"
    return f"{letters}_{hashlib.sha256(name.encode(errors='backslashreplace')).hexdigest()[:12]}"


def root_from(address: str) -> str:
    """The relative path that leads from a page to the site's root."""
    return "../" * address.count("/")


def static(name: str) -> str:
    return f"static/{name}"


def overview() -> str:
    return OVERVIEW


def timeline(*, queue: str = "", span: str = "", job: str = "") -> str:
    """The timeline of all queues or of one, over a span such as `week`. With `job`, the fragment selects that job."""
    path = _list("timeline", 1, queue=queue, span=span)
    return f"{path}#{job_anchor(job)}" if job else path


def timeline_of_job(job_id: str) -> str:
    """The timeline of one job that runs, waits or has just ended, with the jobs that are in its way."""
    return f"timeline/job/{_job_path(job_id)}.html"


def job_anchor(job_id: str) -> str:
    """The id of a job's element, on a page that shows many jobs."""
    return f"job.{_job_path(job_id).replace('/', '.')}"


def nodes(*, flavor: str = "", page: int = 1) -> str:
    return _list("nodes", page, flavor=flavor)


def node(name: str) -> str:
    """One node, by its qualified name."""
    return f"nodes/node/{slug(name)}.html"


def jobs(*, queue: str = "", phase: str = "", user: str = "", page: int = 1) -> str:
    """A page of the list of jobs. Link with one filter at most, since an export need not have their combinations."""
    return _list("jobs", page, queue=queue, phase=phase.lower(), user=user_key(user))


def with_query(path: str, query: Mapping[str, str]) -> str:
    """The address that a server renders for a request. It holds the query of a search, which then needs no script."""
    asked = {key: query[key][:_LONGEST_SEARCH] for key in _SEARCH_KEYS if query.get(key)}
    return f"jobs.{urlencode(asked, errors='replace').encode().hex()}.html" if asked and path == jobs() else path


def query_in(address: str) -> dict[str, str]:
    """The query that `with_query` has put into an address, if any."""
    found = _SEARCH.fullmatch(address)
    return dict(parse_qsl(bytes.fromhex(found[1]).decode())) if found else {}


def job(job_id: str) -> str:
    """One job, one trial or one schedule."""
    return f"job/{_job_path(job_id)}.html"


def matrix(matrix_id: str, *, page: int = 1) -> str:
    """A matrix, by the id that its trials have as their `parent`."""
    return f"matrix/{_job_path(matrix_id)}.html" if page == 1 else f"matrix/{_job_path(matrix_id)}/{page}.html"


def usage(*, queue: str = "", month: str = "") -> str:
    """The use of all queues or of one, lately or in a month such as `2027-01`."""
    return _list("usage", 1, queue=queue, month=month)


def _job_path(job_id: str) -> str:
    namespace, _, name = job_id.partition("/")
    return f"{slug(namespace)}/{slug(name)}"


def _list(name: str, page: int, **filters: str) -> str:
    """`jobs.html`, `jobs/page/2.html`, `jobs/queue/vision.html` or `jobs/queue/vision/page/2.html`."""
    parts = [f"{key}/{slug(value)}" for key, value in filters.items() if value]
    if page > 1:
        parts.append(f"page/{page}")
    return f"{'/'.join((name, *parts))}.html"
