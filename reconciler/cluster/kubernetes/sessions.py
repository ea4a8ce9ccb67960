"""Keeps the credentials for one API server fresh.

Signing in may run a plug-in or ask an issuer, and either can fail or hang. So it has a thread of its own, and all
requests share one try at a time. Credentials that say when they end are renewed ahead of that, while requests go on
with the old ones. No request is ever sent without the credentials that the kubeconfig calls for: the answer would be a
403, which reads as a lack of rights and leads to no new try.
"""

import logging
import math
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any, NamedTuple, TypeVar

from urllib3 import PoolManager
from urllib3.exceptions import HTTPError
from urllib3.util import parse_url

from reconciler.cluster.kubernetes import ConfigFiles, Limits, kubeconfig
from reconciler.cluster.kubernetes.exec_plugin import Credential, PluginRunner, is_attended
from reconciler.cluster.kubernetes.kubeconfig import Settings
from reconciler.cluster.kubernetes.pools import open_pool, proxy_for, tls_context
from reconciler.model.errors import ReconcilerError, Unreachable, UsageError

log = logging.getLogger(__name__)

T = TypeVar("T")

_RENEW_AFTER = 0.8
"""The share of its remaining life after which a credential is renewed."""
_FREE_TRIES = 3
"""How many tries in a row may be of no use before the next has to wait. The waits double from `_FIRST_PAUSE`."""
_FIRST_PAUSE = 0.25
_TRY_TIMEOUTS = 5
"""After how many times `Limits.reply_seconds` a try is given up, if its own limits have not ended it."""


class Session(NamedTuple):
    """One set of credentials, and the connection pool that presents them."""

    authorization: str
    """The value of that header, or an empty string if there is none."""
    pool: PoolManager
    issued: Credential
    """What a plug-in or an OIDC issuer gave for it. It is empty if the kubeconfig itself holds the credentials."""


class Sessions:
    """Hands out the session for one API server, and signs in when there is none or it has gone stale."""

    def __init__(self, source: ConfigFiles, limits: Limits) -> None:
        """Reads the kubeconfig, and raises UsageError if it is wrong. A plug-in is not run before the first request."""
        self._source, self._limits = source, limits
        self._plugins = PluginRunner(limits.reply_seconds)
        try:
            settings = _in_background(partial(kubeconfig.load, source)).result(limits.reply_seconds)
        except TimeoutError:
            raise Unreachable(f"{source}: the auth-provider did not answer in time.") from None
        self.host: str = settings.configuration.host
        try:
            self.address = parse_url(self.host).netloc
        except HTTPError:
            raise UsageError(f"{source}: the server is not a URL. Write it as https://HOST:PORT.") from None
        self.proxy = proxy_for(self.host, settings.proxy_url)
        self._is_issued = settings.is_issued
        session = self._session_for(settings, Credential())
        self._session = None if settings.is_issued or settings.lacks_token else session
        self._lock = threading.Lock()
        self._try: Future[Session] | None = None
        """The last try to sign in, which may still be under way."""
        self._tried_at, self._useless_tries = 0.0, 0
        """When that try began, and how many have been made since the server last accepted a request."""
        self._renew_at = math.inf
        """When to renew the session ahead of its end. It is on the wall clock, which goes on while a laptop sleeps."""
        self._warned = ""

    def current(self, seconds: float | None) -> Session:
        """Returns the session to send a request with. If there is none yet, it waits as `renewed` does."""
        session = self._session
        if session is None:
            return self.renewed(None, seconds)
        if time.time() >= self._renew_at:
            self._renew_at = time.time() + self._limits.sign_in_pause
            self._begin_try(session).add_done_callback(self._warn_of_failure)
        return session

    def renewed(self, stale: Session | None, seconds: float | None) -> Session:
        """Returns a session to replace one that the server has refused. Raises Unreachable if there is none.

        With `seconds` it waits no longer than that, and the try goes on for a later request to use.
        """
        if self._session and self._session is not stale:
            return self._session
        if seconds is None and not is_attended():
            seconds = _TRY_TIMEOUTS * self._limits.reply_seconds
        try:
            return self._begin_try(stale).result(seconds)
        except TimeoutError:
            raise Unreachable(f"{self._source}: the credentials did not come in time.") from None
        except Unreachable as error:
            # Each of the threads that share a try gets an error of its own.
            raise Unreachable(str(error)) from None

    def note_accepted(self) -> None:
        """Notes that the server has accepted the credentials, so that the next try to sign in need not wait."""
        self._useless_tries = 0

    def close(self) -> None:
        self._plugins.close()
        if self._session:
            self._session.pool.clear()

    def _begin_try(self, stale: Session | None) -> Future[Session]:
        """Returns the try whose result replaces a stale session. That is the last one, unless a new one is due."""
        with self._lock:
            if self._try is None or (self._session is stale and self._is_try_due(self._try)):
                self._tried_at, self._useless_tries = time.monotonic(), self._useless_tries + 1
                self._try = _in_background(partial(self._sign_in, stale))
            return self._try

    def _is_try_due(self, last: Future[Session]) -> bool:
        """True if a new try may begin. Without the pause, each refused request would run the plug-in again."""
        age = time.monotonic() - self._tried_at
        if not last.done():
            return age > _TRY_TIMEOUTS * self._limits.reply_seconds and not is_attended()
        if not self._is_issued or self._useless_tries < _FREE_TRIES:
            return True
        doublings = min(self._useless_tries - _FREE_TRIES, 16)
        return age >= min(_FIRST_PAUSE * 2.0**doublings, self._limits.sign_in_pause)

    def _sign_in(self, stale: Session | None) -> Session:
        """Reads the kubeconfig again, gets the credentials that it calls for, and makes them the session."""
        try:
            settings = kubeconfig.load(self._source)
            # After `kubectl config use-context`, the file holds another cluster's credentials.
            if settings.configuration.host != self.host:
                raise UsageError(f"{self._source} now names another.")
            credential = self._issue(settings, stale.issued if stale else None)
            session = self._session_for(settings, credential)
        except UsageError as error:
            raise Unreachable(str(error)) from None
        # A token file reads as empty while it is rewritten.
        had_token = stale is None or stale.authorization
        if had_token and not (session.authorization or credential.certificate or settings.configuration.cert_file):
            raise Unreachable(f"{self._source} now gives no token.")
        life = math.inf if credential.expires is None else credential.expires - time.time()
        self._renew_at = time.time() + max(_RENEW_AFTER * life, self._limits.sign_in_pause)
        self._session, self._is_issued, self._warned = session, settings.is_issued, ""
        return session

    def _issue(self, settings: Settings, stale: Credential | None) -> Credential:
        """Returns what the kubeconfig's plug-in or OIDC issuer gives, or an empty credential if it has neither."""
        context = settings.context
        if context is None or not settings.is_issued:
            return Credential()
        try:
            if not context.uses_oidc:
                return self._plugins.credential(context.user["exec"], context.cluster, stale)
            from reconciler.cluster.kubernetes import oidc

            return oidc.credential(context, stale.token if stale else "", self._limits.reply_seconds)
        except ReconcilerError as error:
            raise Unreachable(f"{context.user_file}: {error}") from None
        except (AttributeError, KeyError, TypeError, ValueError):
            raise UsageError(
                f'{context.user_file}: the user "{context.user_name}" is not valid. Check it with `kubectl version`.'
            ) from None

    def _session_for(self, settings: Settings, credential: Credential) -> Session:
        """Returns a session with the credential, and with whatever the kubeconfig itself holds."""
        configuration: Any = settings.configuration
        try:
            context = tls_context(configuration.ssl_ca_cert, verify=configuration.verify_ssl)
            if credential.certificate:
                # Python reads a key only from a file. This one is private, and is gone at once.
                with tempfile.NamedTemporaryFile("w") as file:
                    file.write(credential.certificate)
                    file.flush()
                    context.load_cert_chain(file.name, password="")
            elif configuration.cert_file:
                context.load_cert_chain(configuration.cert_file, configuration.key_file, password="")
        except (OSError, ValueError):
            raise kubeconfig.unreadable(self._source) from None
        stated = next(iter(configuration.api_key.values()), "").strip()
        pool = open_pool(context, proxy_for(self.host, settings.proxy_url), configuration.tls_server_name)
        return Session(f"Bearer {credential.token}" if credential.token else stated, pool, credential)

    def _warn_of_failure(self, ended: Future[Session]) -> None:
        """Logs a renewal that failed while the old credentials still serve, unless the last failed in the same way."""
        error = ended.exception()
        if isinstance(error, Unreachable) and str(error) != self._warned:
            self._warned = str(error)
            log.warning("The credentials for %s end soon, and cannot be renewed yet. %s", self.address, error)


def _in_background(work: Callable[[], T]) -> Future[T]:
    """Starts `work` on a daemon thread, which unlike a thread pool's does not keep the process from exiting."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, name="sign-in", daemon=True).start()
    return future
