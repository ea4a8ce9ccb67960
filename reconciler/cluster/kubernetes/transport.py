"""Sends requests to an API server, and tells a definite no from no answer.

Nothing is sent twice unless the server said that it did not act: only the caller knows whether a repeat is safe.
"""

import threading
import time
from collections.abc import Iterator, Mapping
from urllib.parse import quote, urlencode

import orjson
from urllib3 import BaseHTTPResponse, Timeout
from urllib3.exceptions import HTTPError, NewConnectionError, ProxyError, SSLError
from urllib3.exceptions import TimeoutError as HttpTimeout

from reconciler.cluster.api import Rejected
from reconciler.cluster.kubernetes import ConfigFiles, Limits
from reconciler.cluster.kubernetes.pauses import Pauses, pause_asked_by
from reconciler.cluster.kubernetes.sessions import Session, Sessions
from reconciler.cluster.messages import safe_message
from reconciler.cluster.urgency import urgent_limit
from reconciler.model.errors import Unreachable
from reconciler.model.objects import KUEUE, Kind, Manifest, dig

JSON = "application/json"
Parameters = Mapping[str, str | int]
_UNSETTLED = {401: "refused the credentials", 408: "timed out", 429: "is overloaded"}
"""The 4xx statuses that say nothing about the request itself, and so count as no answer."""


class RejectedFields(Rejected):
    """A refusal, with the fields that the API server blamed."""

    def __init__(self, status: int, body: Manifest) -> None:
        super().__init__(status, safe_message(body) or f"the cluster answered {status}")
        self.fields = {cause.get("field") for cause in (body.get("details") or {}).get("causes") or []}


class Transport:
    """Sends requests to one API server, keeps to the pauses that it asks for, and signs in again when it refuses."""

    def __init__(self, source: ConfigFiles, limits: Limits) -> None:
        self.limits = limits
        self._sessions, self._pauses, self._closed = Sessions(source, limits), Pauses(), threading.Event()
        proxy = self._sessions.proxy
        self._name = f"The cluster at {self._sessions.address}" + (f" (by the proxy {proxy.netloc})" if proxy else "")

    def call(
        self, method: str, path: str, parameters: Parameters, body: Manifest | None = None, *, accept: str = JSON
    ) -> Manifest:
        """Sends one request and returns its answer. Raises Rejected for a definite no, and otherwise Unreachable."""
        response = self._open(method, path, parameters, body, stream=False, accept=accept)
        answer = _parse(response.data)
        if not answer:
            raise Unreachable(f"{self._name} did not answer as Kubernetes does. Check the server's address.")
        return answer

    def stream(self, path: str, parameters: Parameters) -> BaseHTTPResponse:
        """Opens a GET whose body the caller reads through `chunks`, and then closes."""
        return self._open("GET", path, parameters, None, stream=True, accept=JSON)

    def chunks(self, response: BaseHTTPResponse) -> Iterator[bytes]:
        """Yields a streamed body as it arrives. Raises Unreachable if the connection breaks or falls silent."""
        try:
            while chunk := response.read1(1 << 16):
                yield chunk
        except (HTTPError, OSError) as error:
            raise self._lost(error) from None

    def _lost(self, error: Exception) -> Unreachable:
        """Returns the error for a request that failed on the way."""
        if isinstance(error, ProxyError):
            return Unreachable(f"{self._name} cannot be reached. Check the proxy and its password, or set NO_PROXY.")
        if isinstance(error, NewConnectionError):
            return Unreachable(f"{self._name} accepts no connection. Check its address and the network.")
        if isinstance(error, HttpTimeout):
            return Unreachable(f"{self._name} did not answer in time.")
        if isinstance(error, SSLError):
            return Unreachable(f"{self._name} cannot be reached over TLS: {error}")
        return Unreachable(f"{self._name} did not answer ({type(error).__name__}).")

    def close(self) -> None:
        self._closed.set()
        self._sessions.close()

    def _open(
        self, method: str, path: str, parameters: Parameters, body: Manifest | None, *, stream: bool, accept: str
    ) -> BaseHTTPResponse:
        """Returns the successful response to a request. None is sent during a pause, unless it is urgent.

        A read or a dry run waits out a short pause. A write does not, since the lease may be lost meanwhile, and nor
        does a watch, whose handler has to learn that it is behind.
        """
        if urgent_limit() is not None:
            return self._exchange(method, path, parameters, body, stream=stream, accept=accept)
        waits = (method == "GET" and "watch" not in parameters) or parameters.get("dryRun")
        give_up_at = time.monotonic() + (self.limits.patience_seconds if waits else 0)
        while True:
            try:
                self._pauses.check(method, path)
                return self._exchange(method, path, parameters, body, stream=stream, accept=accept)
            except Unreachable as failure:
                pause = failure.retry_after
                if not pause or time.monotonic() + pause > give_up_at or self._closed.wait(pause):
                    raise

    def _exchange(
        self, method: str, path: str, parameters: Parameters, body: Manifest | None, *, stream: bool, accept: str
    ) -> BaseHTTPResponse:
        """Sends a request, and once more with fresh credentials after a 401. Raises unless it succeeds."""
        query = urlencode({key: value for key, value in parameters.items() if value})
        url = self._sessions.host + path + (f"?{query}" if query else "")
        data = None if body is None else orjson.dumps(body)
        session = self._session(refused=None)
        try:
            response = self._send(session, method, url, data, stream=stream, accept=accept)
            if response.status == 401:
                response.drain_conn()
                response = self._send(self._session(refused=session), method, url, data, stream=stream, accept=accept)
            if response.status != 401:
                self._sessions.note_accepted()
            if 200 <= response.status < 300:
                return response
            status, answer = response.status, _parse(response.data)
        except (HTTPError, OSError, ValueError) as error:
            raise self._lost(error) from None
        # Only a 404 that names the object says that it is gone. One that names nothing is about its kind, and can pass.
        if status == 404 and method in ("PATCH", "DELETE") and not dig(answer, "details", "name"):
            raise Unreachable(f"{self._name} does not serve {path} at the moment")
        if 400 <= status < 500 and status not in _UNSETTLED:
            raise RejectedFields(status, answer)
        detail = safe_message(answer)
        failure = Unreachable(
            f"{self._name} {_UNSETTLED.get(status, 'failed')} ({status})" + (f": {detail}" if detail else "")
        )
        failure.retry_after = pause_asked_by(response)
        self._pauses.note(method, path, failure)
        raise failure

    def _session(self, refused: Session | None) -> Session:
        """Returns the session to send with, which is a new one if the server has `refused` the last."""
        try:
            if refused:
                return self._sessions.renewed(refused, urgent_limit())
            return self._sessions.current(urgent_limit())
        except Unreachable as error:
            problem = "refused the credentials" if refused else "needs credentials"
            raise Unreachable(f"{self._name} {problem}. {error}") from None

    def _send(
        self, session: Session, method: str, url: str, data: bytes | None, *, stream: bool, accept: str
    ) -> BaseHTTPResponse:
        headers = {
            "Accept": accept,
            "Content-Type": "application/merge-patch+json" if method == "PATCH" else JSON,
            "User-Agent": "gitops-reconciler",
        }
        if session.authorization:
            headers["Authorization"] = session.authorization
        read = self.limits.silence_seconds if stream else self.limits.reply_seconds
        timeout = Timeout(total=urgent_limit(), connect=self.limits.connect_seconds, read=read)
        return session.pool.urlopen(
            method,
            url,
            body=data,
            headers=headers,
            timeout=timeout,
            retries=False,
            redirect=False,
            preload_content=not stream,
        )


def path_of(kind: Kind, namespace: str, name: str | None = None) -> str:
    """Returns the URL path of an object, or with no name that of its collection."""
    # Such a name would address the whole collection, or the namespace.
    if name in ("", ".", ".."):
        raise Rejected(400, f'"{name}" is not the name of a {kind.kind}')
    root = "/apis" if "/" in kind.api_version else "/api"
    scope = f"/namespaces/{quote(namespace, safe='')}" if namespace and kind.namespaced else ""
    return f"{root}/{kind.api_version}{scope}/{kind.plural}" + (f"/{quote(name, safe='')}" if name else "")


def tidy(kind: Kind, manifest: Manifest) -> Manifest:
    """Gives a manifest its `apiVersion` and `kind`, which items of a list lack, and drops its bulky `managedFields`.

    Kueue's entries are kept, because nothing else shows that it was Kueue that suspended a workload.
    """
    manifest["apiVersion"], manifest["kind"] = kind.api_version, kind.kind
    entries = manifest["metadata"].pop("managedFields", None)
    if entries and kind.api_version != "v1" and (kept := [each for each in entries if each.get("manager") == KUEUE]):
        manifest["metadata"]["managedFields"] = kept
    return manifest


def _parse(data: bytes) -> Manifest:
    """Returns the JSON object in a body, or an empty one if the body is anything else."""
    try:
        value = orjson.loads(data)
    except orjson.JSONDecodeError:
        return {}
    return value if isinstance(value, dict) else {}
