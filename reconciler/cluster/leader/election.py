"""Leader election: which process may write to a repository's clusters.

The lease in the default context's cluster names the leader. Each other cluster has a lease of its own as well. That
guards against two processes with different default contexts, which would each lead and write to the same cluster.
"""

import os
import secrets
import socket
import time
from collections.abc import Callable

from reconciler.cluster.api import Api
from reconciler.cluster.leader.fence import Fenced
from reconciler.cluster.leader.lease import Lease, NotLeader
from reconciler.model.errors import Unreachable

_RUN = "run"
"""What the identity of a `reconciler run` starts with. Unlike an `apply`, such a holder will not end by itself."""
_WAIT_DURATIONS = 4
"""For how many lease durations a process waits for another holder before it gives up."""


class Leadership:
    """One process's leases: the leader's lease, and one in each other cluster that it writes to."""

    def __init__(self, api: Api, owner: str, duration: int, on_change: Callable[[], None] | None) -> None:
        """`on_change` is called when a lease is won or lost. Without it, this is for one `apply` and not for `run`."""
        self._owner, self._on_change = owner, on_change or (lambda: None)
        identity = f"{_RUN if on_change else 'apply'}/{socket.gethostname()}/{os.getpid()}-{secrets.token_hex(3)}"
        self.lease = Lease(api, owner, identity, duration, self._on_change)
        self._other_leases: dict[str, Lease] = {}

    def win(self) -> None:
        """Blocks until this process leads, or raises NotLeader.

        It waits for another `apply` to end, or for a dead leader's lease to run out, but not for a live `run`.
        """
        self._acquire(self.lease)
        self.lease.keep()

    def fence(self, key: str, api: Api, *, home: bool) -> Api:
        """Returns `api` fenced by the leader's lease and, unless it is the `home` cluster, by that cluster's own.

        Raises NotLeader if another process leads in that cluster.
        """
        if home:
            return Fenced(api, [self.lease])
        own = Lease(api, self._owner, self.lease.identity, self.lease.duration, self._on_change)
        try:
            self.lease.check()
            self._acquire(own)
        except BaseException:
            api.close()
            raise
        # Another context may lead to the default context's cluster, where the two leases are one object.
        if own.uid == self.lease.uid:
            return Fenced(api, [self.lease])
        own.keep()
        self._other_leases[key] = own
        return Fenced(api, [self.lease, own], own)

    def may_release(self, key: str) -> bool:
        """True if finalizers may be released in that cluster, as no earlier holder's create can still land there."""
        return not (self._other_leases.get(key) or self.lease).delays_releases()

    def close(self) -> None:
        self.lease.close()

    def _acquire(self, lease: Lease) -> None:
        began = time.monotonic()
        while True:
            try:
                lease.try_acquire()
            except Unreachable as error:
                # A server that sheds load is waited for as long as another holder is.
                if not 0 < error.retry_after < began + _WAIT_DURATIONS * lease.duration - time.monotonic():
                    raise
                time.sleep(error.retry_after)
                continue
            if lease.is_held():
                return
            waited = (time.monotonic() - began) / lease.duration
            if lease.is_renewed() and lease.holder.startswith(_RUN) and lease.holder != lease.identity:
                raise NotLeader(f"{lease.holder} holds the lease and applies each commit by itself. Nothing was done.")
            if waited > _WAIT_DURATIONS:
                raise NotLeader(
                    f"{lease.holder or 'Another process'} still holds the lease. Try again when it is done."
                )
            time.sleep(min(0.2, lease.duration / 30))
