"""Posts the plan as a comment on a pull or merge request, and updates that comment on later runs.

There is one comment for each key. A hidden first line, the marker, finds it again, so nothing has to be stored. Anyone
can copy the marker, so the plan goes only into a comment that the token's own account wrote. A new token may be of
another account, so a bot's comment with the marker is deleted. A person's is never touched.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from hashlib import sha256

from reconciler.forges.client import Forbidden
from reconciler.forges.hosts import Comment, Request
from reconciler.forges.variables import NoComment, find_request
from reconciler.model.errors import ReconcilerError

NOT_POSTED = "No comment posted"
_NOT_THE_ONLY_ONE = "> **This is the current plan.** One that another account has posted here is not kept up to date."


def post_comment(markdown: str, key: str, environ: Mapping[str, str], in_place_of: str | None = None) -> str:
    """Posts or updates the comment, and returns a line that says what was done.

    A token that is absent or read-only is not a failure, because a fork's pipeline has no better one. `in_place_of`
    is a line of a comment that this job posted earlier. A comment without it is that of a later job, and stays.
    """
    try:
        request = find_request(environ)
    except NoComment as why:
        return f"{NOT_POSTED}: {why}"
    marker = f"<!-- reconciler:{sha256(key.encode(errors='replace')).hexdigest()[:16]} -->"
    try:
        if in_place_of and _is_replaced(request, marker, in_place_of):
            return f"{NOT_POSTED} on {request.name}: a later job has posted its plan meanwhile."
        return _post(request, marker, request.escaped(markdown))
    except Forbidden:
        return (
            f"{NOT_POSTED} on {request.name}: {request.client.token_variable} is read-only here, or the "
            f"conversation is locked. Outside a fork, check that it has {request.permission}."
        )
    except (KeyError, TypeError, AttributeError, ValueError):
        raise request.client.malformed() from None


def _is_replaced(request: Request, marker: str, line: str) -> bool:
    bodies = [each.body for each in request.comments() if each.body.startswith(marker)]
    return bool(bodies) and not any(line in body for body in bodies)


def _post(request: Request, marker: str, plan: str) -> str:
    """Finds out which comment is ours, and writes the plan there or in a new one."""
    marked = [each for each in request.comments() if each.body.startswith(marker)]
    author = request.author(marked) if marked else None
    if author is not None:
        # A refusal may mean that the author was guessed wrongly.
        with suppress(Forbidden):
            return _keep_one(request, marked, author, marker, plan)
    # A new comment tells whose token this is, also if the token may not ask.
    posted = request.create(_body(marker, plan))
    if marked and posted.author is not None:
        return _keep_one(request, [*marked, posted], posted.author, marker, plan)
    return f"Posted a comment on {request.name}."


def _keep_one(request: Request, marked: Sequence[Comment], author: int, marker: str, plan: str) -> str:
    """Writes the plan in the author's first comment, and deletes the author's further ones and those of bots."""
    own = next((each for each in marked if each.author == author), None)
    others = [each for each in marked if each is not own]
    deleted = _delete(request, [each for each in others if each.by_bot or each.author == author])
    is_only_one = len(deleted) == len(others)
    body = _body(marker, plan) if is_only_one else _body(marker, _NOT_THE_ONLY_ONE, plan)
    if own is None:
        request.create(body)
        done = f"Posted a comment on {request.name}."
    elif own.body.replace("\r\n", "\n").strip() == body:
        done = f"The comment on {request.name} is up to date."
    else:
        request.update(own, body)
        done = f"Updated the comment on {request.name}."
    return done if is_only_one else f"{done} A plan by another account is there too: delete that one by hand."


def _delete(request: Request, comments: Sequence[Comment]) -> list[Comment]:
    """Deletes what it can of the comments, and returns those. No failure here may keep the plan from being posted."""
    deleted = []
    for comment in comments:
        with suppress(ReconcilerError):
            request.delete(comment)
            deleted.append(comment)
    return deleted


def _body(*paragraphs: str) -> str:
    return "\n\n".join(paragraphs).strip()
