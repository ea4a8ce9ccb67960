"""Marks on the status branch that `run` has stopped, unless another process has taken over from it.

Standbys write nothing, so the only way to learn of one is to free the lease and see whether it is taken. The mark is
therefore pushed without the lease. It holds nothing else, and fits only on the last commit that this process knew.
"""

import time
from dataclasses import replace

from reconciler.model.absence import Shutdown
from reconciler.model.records import Changes
from reconciler.service.reconciler import Reconciler
from reconciler.service.target import Target

PUSH_SECONDS = 10.0
"""How long a stop waits for its mark, so that a silent Git does not hold it up."""
_LOOKS_AFTER = (1 / 20, 1 / 7.5)
"""The pauses before each look for a successor, in lease durations. A standby checks the lease every 1/30 of one.

The second look finds a successor that was itself about to stop, as when a Deployment is scaled to zero.
"""


def mark_stop(reconciler: Reconciler, target: Target) -> None:
    """Push the mark, for a reconciler that has pushed its records and resigned. Anyone's next pass removes it."""
    store = reconciler.store
    commit, summary = store.pushed().commit, store.pushed().records.summary
    if commit is None or summary.shutdown or _has_successor(reconciler, target, summary.installation):
        return
    store.drop_unpushed()
    store.record(Changes(summary=replace(summary, shutdown=Shutdown("stopped", reconciler.clock()))))
    store.push(reconciler.clock())


def _has_successor(reconciler: Reconciler, target: Target, owner: str) -> bool:
    """Whether another process holds the lease. An observer has freed none, so it need not wait for that."""
    if reconciler.leadership is None:
        return reconciler.observing and bool(target.lease_holder(owner))
    lease = reconciler.leadership.lease
    for share in _LOOKS_AFTER:
        time.sleep(share * lease.duration)
        if target.lease_holder(owner) in ("", lease.identity):
            return False
    return True
