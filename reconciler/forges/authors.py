"""Asks GitLab who opened the merge request that a CI job runs for. The other hosts put that in the job's event."""

from collections.abc import Mapping

from reconciler.forges.variables import merge_request_reader


def merge_request_author(environ: Mapping[str, str]) -> str:
    """Returns the name of the author's account. Raises ReconcilerError."""
    request = merge_request_reader(environ)
    answer = request.client.call("GET", f"/projects/{request.repository}/merge_requests/{request.number}")
    try:
        return str(answer["author"]["username"])
    except (KeyError, TypeError):
        raise request.client.malformed() from None
