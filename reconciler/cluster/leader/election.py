"""Who may write. The lease in the cluster that kubectl would use names the leader; other clusters have one each."""

import os
import secrets
import socket
import time
from collections.abc import Callable

from reconciler.cluster.api import Api
from reconciler.cluster.leader.fence import Fenced
from reconciler.cluster.leader.lease import Lease, NotLeader

_RUN = "run"
_WAIT_DURATIONS = 4


class Leadership:
    def __init__(self, api: Api, owner: str, duration: int, on_change: Callable[[], None] | None) -> None:
        """Without `on_change`, this is for one `apply`."""
        self._owner, self._on_change = owner, on_change or (lambda: None)
        identity = f"{_RUN if on_change else 'apply'}/{socket.gethostname()}/{os.getpid()}-{secrets.token_hex(3)}"
        self.lease = Lease(api, owner, identity, duration, self._on_change)
        self._others: dict[str, Lease] = {}

    def win(self) -> None:
        """Wait for another `apply` to end, or for a dead leader's lease to run out, but not for a live leader."""
        self._take(self.lease)
        self.lease.keep()

    def fence(self, key: str, api: Api, *, home: bool) -> Api:
        """Raises NotLeader if another process leads in that cluster."""
        if home:
            return Fenced(api, [self.lease])
        own = Lease(api, self._owner, self.lease.identity, self.lease.duration, self._on_change)
        try:
            self.lease.check()
            self._take(own)
        except BaseException:
            api.close()
            raise
        if own.uid == self.lease.uid:
            return Fenced(api, [self.lease])
        own.keep()
        self._others[key] = own
        return Fenced(api, [self.lease, own], own)

    def may_release(self, key: str) -> bool:
        return not (self._others.get(key) or self.lease).in_quarantine()

    def close(self) -> None:
        self.lease.close()

    def _take(self, lease: Lease) -> None:
        began = time.monotonic()
        while True:
            lease.claim()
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
