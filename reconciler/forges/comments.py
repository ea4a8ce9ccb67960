"""Posts the plan as a comment on a pull or merge request, and updates that comment on later runs.

There is one comment for each key. A hidden first line finds it again, so nothing has to be stored.
"""

from collections.abc import Mapping
from hashlib import sha256

from reconciler.forges.client import Forbidden
from reconciler.forges.hosts import GitHub, GitLab
from reconciler.forges.variables import find_request


def post_comment(markdown: str, key: str, environ: Mapping[str, str]) -> str:
    """Posts or updates the comment, and returns a line that says what was done.

    A token that is absent or read-only is not a failure, because a fork's pipeline has no better one.
    """
    request = find_request(environ)
    if request is None:
        return "No comment posted: this job does not run for a pull or merge request."
    variable = request.client.token_variable
    if not request.client.token:
        return f"No comment posted on {request.name}: {variable} is not set."
    marker = f"<!-- reconciler:{sha256(key.encode(errors='replace')).hexdigest()[:16]} -->"
    try:
        return _post(request, marker, f"{marker}\n\n{request.escaped(markdown)}".strip())
    except Forbidden:
        return (
            f"No comment posted on {request.name}: {variable} is read-only here, or the conversation is locked. "
            f"Outside a fork, check that it has {request.permission}."
        )
    except (KeyError, TypeError, AttributeError, ValueError):
        raise request.client.malformed() from None


def _post(request: GitHub | GitLab, marker: str, body: str) -> str:
    """Creates or updates our comment. Anyone can copy the marker, so the author has to match too."""
    marked = [each for each in request.comments() if (each.get("body") or "").startswith(marker)]
    own = request.own(marked) if marked else []
    if not own:
        request.create(body)
        return f"Posted a comment on {request.name}."
    if own[0]["body"].replace("\r\n", "\n").strip() == body:
        return f"The comment on {request.name} is up to date."
    request.update(int(own[0]["id"]), body)
    return f"Updated the comment on {request.name}."
