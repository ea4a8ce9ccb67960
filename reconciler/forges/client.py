"""A JSON client for the API of one Git host, which waits out rate limits and keeps its token secret.

Every address starts with the API's own, also after a redirect, so the token cannot leave the host. No text of an answer
is repeated, so a host that echoes the token cannot put it in a log.

It uses urllib3 and not requests, because urllib3 trusts the system's certificates and never reads `~/.netrc`, whose
login would replace the token.
"""

import json
import logging
import ssl
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote
from urllib.request import getproxies, proxy_bypass

from urllib3 import BaseHTTPResponse, PoolManager, ProxyManager, make_headers
from urllib3.exceptions import HTTPError
from urllib3.util import parse_url

from reconciler.model.errors import ReconcilerError, Unreachable

TIMEOUT = 30
"""The seconds of silence after which a request fails."""
MAX_TRIES = 4
MAX_WAIT = 180
"""The most seconds that one client sleeps between tries, over all of its requests."""
MAX_PAGES = 100
_UNSTATED_WAIT = 60
"""The seconds to wait at first for a rate limit that does not say when it lifts."""
_REDIRECTS = (301, 302, 307, 308)

# urllib3 warns of a malformed header by quoting it.
logging.getLogger("urllib3.connection").setLevel(logging.ERROR)


class Forbidden(ReconcilerError):
    """The token is valid, but may not do this."""


@dataclass
class Client:
    """Sends requests to one API with one token, and turns failures into errors that say what to do."""

    host: str
    """The host's name for messages, such as GitHub."""
    url: str = field(repr=False)
    token: str = field(repr=False)
    token_variable: str
    """The environment variable that the token came from. Messages name it in place of the token."""
    tls: ssl.SSLContext | None = None
    """The TLS settings, if they are not those of `tls_context`."""
    scheme: str = "Bearer"
    """The word before the token in its header."""
    header: str = "Authorization"
    waited: float = 0
    status: int = 0
    """The HTTP status of the last answer, or 0 if the last request got none."""

    def call(self, method: str, path: str, body: object = None) -> Any:
        """Returns the parsed answer to one request, or None if the answer is not JSON."""
        return _json(self._answer(method, path, body))

    def pages(self, path: str, query: str = "") -> Iterator[Any]:
        """Yields each item of a paged list, fetching a page when it is reached."""
        for page in range(1, MAX_PAGES + 1):
            answer = self._answer("GET", f"{path}?per_page=100&page={page}{query}", None)
            items = _json(answer)
            if not isinstance(items, list):
                raise self.malformed()
            yield from items
            if 'rel="next"' not in answer.headers.get("link", "") and not answer.headers.get("x-next-page"):
                return
        raise ReconcilerError(
            f"{self.host} lists over {MAX_PAGES} pages of comments. Open a new pull or merge request."
        )

    def malformed(self) -> ReconcilerError:
        """Returns the error for an answer that lacks the shape which the host documents."""
        return ReconcilerError(f"The answer is not one of {self.host}'s API. Check the API address and any proxy.")

    def _answer(self, method: str, path: str, body: object) -> BaseHTTPResponse:
        """Returns a successful answer, after any redirects within the API and any retries that are safe."""
        for tries in range(1, MAX_TRIES + 1):
            self.status = 0
            answer = self._send(method, path, body)
            self.status = answer.status
            location = answer.headers.get("location", "")
            # GitHub answers so for a repository that was renamed or transferred.
            if answer.status in _REDIRECTS and location.startswith(f"{self.url}/"):
                path = location.removeprefix(self.url)
                continue
            wait = rate_limit_wait(answer, tries)
            # A POST that failed may have been carried out, and a second would leave two comments.
            if wait is None and answer.status >= 500 and method != "POST":
                wait = tries
            if wait is None or tries == MAX_TRIES or self.waited + wait > MAX_WAIT:
                break
            self.waited += wait
            time.sleep(wait)
        if answer.status >= 300:
            raise self._error_for(answer)
        return answer

    def _error_for(self, answer: BaseHTTPResponse) -> ReconcilerError:
        summary = f"{self.host} answered {answer.status}"
        if rate_limit_wait(answer, 1) is not None:
            return Unreachable(f"{summary}: its rate limit has not lifted. Run the job again later.")
        if answer.status >= 500:
            return Unreachable(f"{summary}. Run the job again later.")
        # Gitea answers 423 for a repository that is archived.
        if answer.status in (403, 423):
            return Forbidden(f"{summary}: {self.token_variable} may not do this.")
        if answer.status == 401:
            return ReconcilerError(f"{summary}: {self.token_variable} is wrong or has expired. Replace it.")
        if answer.status < 400:
            return ReconcilerError(f"{summary}, a redirect that leaves the API or never ends. Give its final address.")
        if answer.status == 422:
            return ReconcilerError(
                f"{summary}: it takes the comment for invalid, or for spam. Run the job again later."
            )
        return ReconcilerError(f"{summary}. Check that the request exists and that {self.token_variable} can see it.")

    def _send(self, method: str, path: str, body: object) -> BaseHTTPResponse:
        """Sends one request, and returns the answer whatever its status."""
        # No API version is named: GitHub refuses one that it has retired, and gives its oldest by default.
        headers = {
            **({self.header: f"{self.scheme} {self.token}".lstrip()} if self.token else {}),
            "Accept": "application/json",
            "Content-Type": "application/json",
            "User-Agent": "gitops-reconciler",
        }
        data = None if body is None else json.dumps(body).encode()
        try:
            with pool_for(self.url, self.tls) as pool:
                # `_answer` decides on retries and redirects. A compressed body is not asked for, nor unpacked.
                return pool.request(
                    method,
                    self.url + path,
                    body=data,
                    headers=headers,
                    timeout=TIMEOUT,
                    retries=False,
                    redirect=False,
                    decode_content=False,
                )
        except (HTTPError, OSError, ValueError) as error:
            raise Unreachable(f"{self.host} gave no answer {_cause_and_advice(error)}") from None


def tls_context() -> ssl.SSLContext:
    """Returns TLS settings that trust the system's certificates, and judge a chain as Git does."""
    # Unlike urllib3's own context, Python's takes a certificate that names its host only as the common name.
    context = ssl.create_default_context()
    # GitLab's runner passes a chain that may lack its root. Many private authorities fail the strict checks.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


def pool_for(url: str, context: ssl.SSLContext | None = None) -> PoolManager:
    """Returns a connection pool that goes through the proxy which the environment names for the URL, if any."""
    target = parse_url(url)
    address = getproxies().get(target.scheme or "")
    if context is None and target.scheme == "https":
        context = tls_context()
    if not address or proxy_bypass(target.netloc or ""):
        return PoolManager(ssl_context=context)
    scheme, _, rest = address.partition("://") if "://" in address else ("http", "", address)
    # A password may hold a `#` or a `/`. Parsed as a URL, the user's name would then be taken for the proxy's host.
    credentials, _, proxy = rest.rpartition("@")
    # urllib3 encodes the credentials as Latin-1, so decoding them the same way keeps their bytes.
    headers = make_headers(proxy_basic_auth=unquote(credentials, "latin-1"))
    return ProxyManager(f"{scheme}://{proxy}", proxy_headers=headers, ssl_context=context)


def _cause_and_advice(error: BaseException) -> str:
    """Returns the system's words for a failure or else its type, and what to do. Its own text may quote the answer."""
    while not isinstance(error, OSError) and error.__context__:
        error = error.__context__
    cause = getattr(error, "strerror", None) or type(error).__name__
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"({cause}). If a private authority has signed its certificate, name that one's file in SSL_CERT_FILE."
    return f"({cause}). Run the job again later."


def _json(answer: BaseHTTPResponse) -> Any:
    """Returns the parsed body, or None if it is not JSON."""
    try:
        return json.loads(answer.data)
    except ValueError:
        return None


def rate_limit_wait(answer: BaseHTTPResponse, tries: int) -> float | None:
    """Returns the seconds to wait, or None if the answer is not a rate limit. GitHub prefixes the headers with `x-`."""
    if answer.status not in (403, 429):
        return None
    headers = {name.lower().removeprefix("x-"): value for name, value in answer.headers.items()}
    if headers.get("retry-after", "").isdecimal():
        return float(headers["retry-after"])
    spent = headers.get("ratelimit-remaining") == "0"
    if spent and headers.get("ratelimit-reset", "").isdecimal():
        return max(1, float(headers["ratelimit-reset"]) - time.time())
    if spent or answer.status == 429 or b"rate limit" in answer.data.lower():
        return _UNSTATED_WAIT * 2.0 ** (tries - 1)
    return None
