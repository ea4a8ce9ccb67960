"""JSON over HTTP to one Git host.

Every address starts with the API's own, also after a redirect, so the token cannot leave the host.
No text of an answer is repeated, so a host that echoes the token cannot put it in a log.
"""

import json
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from http.client import HTTPException, HTTPResponse
from typing import Any
from urllib.request import HTTPErrorProcessor, Request, build_opener

from reconciler.model.errors import ReconcilerError, Unreachable

TIMEOUT = 30
MAX_TRIES = 4
MAX_WAIT = 180
MAX_PAGES = 100
_UNSTATED_WAIT = 60
_REDIRECTS = (301, 302, 307, 308)


class Forbidden(ReconcilerError):
    """The token is valid, but may not do this."""


class _EveryAnswer(HTTPErrorProcessor):
    """Hands over redirects and errors as they came."""

    def http_response(self, request: Request, response: HTTPResponse) -> HTTPResponse:
        return response

    https_response = http_response


@dataclass(frozen=True)
class _Answer:
    status: int
    headers: dict[str, str]
    body: bytes

    def json(self) -> Any:
        try:
            return json.loads(self.body)
        except ValueError:
            return None

    def rate_limit_wait(self, tries: int) -> float | None:
        """Seconds to wait, or nothing if this is no rate limit. GitHub prefixes the headers with `x-`."""
        if self.status not in (403, 429):
            return None
        headers = {name.removeprefix("x-"): value for name, value in self.headers.items()}
        if headers.get("retry-after", "").isdecimal():
            return float(headers["retry-after"])
        spent = headers.get("ratelimit-remaining") == "0"
        if spent and headers.get("ratelimit-reset", "").isdecimal():
            return max(1, float(headers["ratelimit-reset"]) - time.time())
        if spent or self.status == 429 or b"rate limit" in self.body.lower():
            return _UNSTATED_WAIT * 2.0 ** (tries - 1)
        return None


@dataclass
class Client:
    host: str
    url: str = field(repr=False)
    token: str = field(repr=False)
    token_variable: str
    waited: float = 0

    def call(self, method: str, path: str, body: object = None) -> Any:
        return self._answer(method, path, body).json()

    def pages(self, path: str, query: str = "") -> Iterator[Any]:
        """Each item of a list, fetching a page when it is reached."""
        for page in range(1, MAX_PAGES + 1):
            answer = self._answer("GET", f"{path}?per_page=100&page={page}{query}", None)
            items = answer.json()
            if not isinstance(items, list):
                raise self.malformed()
            yield from items
            if 'rel="next"' not in answer.headers.get("link", "") and not answer.headers.get("x-next-page"):
                return
        raise ReconcilerError(
            f"{self.host} lists over {MAX_PAGES} pages of comments. Open a new pull or merge request."
        )

    def malformed(self) -> ReconcilerError:
        return ReconcilerError(f"The answer is not one of {self.host}'s API. Check the API address and any proxy.")

    def _answer(self, method: str, path: str, body: object) -> _Answer:
        for tries in range(1, MAX_TRIES + 1):
            answer = self._send(method, path, body)
            location = answer.headers.get("location", "")
            # GitHub answers so for a repository that was renamed or transferred.
            if answer.status in _REDIRECTS and location.startswith(f"{self.url}/"):
                path = location.removeprefix(self.url)
                continue
            wait = answer.rate_limit_wait(tries)
            # A POST that failed may have been carried out, and a second would leave two comments.
            if wait is None and answer.status >= 500 and method != "POST":
                wait = tries
            if wait is None or tries == MAX_TRIES or self.waited + wait > MAX_WAIT:
                break
            self.waited += wait
            time.sleep(wait)
        if answer.status >= 300:
            raise self._refusal(answer)
        return answer

    def _refusal(self, answer: _Answer) -> ReconcilerError:
        said = f"{self.host} answered {answer.status}"
        if answer.rate_limit_wait(1) is not None:
            return Unreachable(f"{said}: its rate limit has not lifted. Run the job again later.")
        if answer.status >= 500:
            return Unreachable(f"{said}. Run the job again later.")
        if answer.status == 403:
            return Forbidden(f"{said}: {self.token_variable} may not do this.")
        if answer.status == 401:
            return ReconcilerError(f"{said}: {self.token_variable} is wrong or has expired. Replace it.")
        if answer.status < 400:
            return ReconcilerError(f"{said}, a redirect that leaves the API or never ends. Give its final address.")
        if answer.status == 422:
            return ReconcilerError(f"{said}: it takes the comment for invalid, or for spam. Run the job again later.")
        return ReconcilerError(f"{said}. Check that the request exists and that {self.token_variable} can see it.")

    def _send(self, method: str, path: str, body: object) -> _Answer:
        # No API version is named: GitHub refuses one that it has retired, and gives its oldest by default.
        headers = {
            "Authorization": f"Bearer {self.token}",
            "Accept": "application/json",
            "Content-Type": "application/json",
            "User-Agent": "gitops-reconciler",
        }
        data = None if body is None else json.dumps(body).encode()
        try:
            request = Request(self.url + path, data, headers, method=method)
            with build_opener(_EveryAnswer).open(request, timeout=TIMEOUT) as response:
                return _Answer(response.status, {k.lower(): v for k, v in response.headers.items()}, response.read())
        except (OSError, HTTPException, ValueError) as error:
            cause = getattr(getattr(error, "reason", error), "strerror", None) or type(error).__name__
            raise Unreachable(f"{self.host} gave no answer ({cause}). Run the job again later.") from None
