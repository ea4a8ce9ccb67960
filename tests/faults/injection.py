"""What lies between the reconciler and the cluster or the Git host, and makes writes and watches go wrong."""

from collections import Counter
from contextlib import suppress
from functools import partial

from reconciler.cluster.api import Rejected
from reconciler.git.plumbing.process import GitFailed, NoAnswer
from reconciler.model.objects import BATCH_JOB, NODE, POD

CRASHES = ("crash before", "crash after")
WRITE_FAULTS = (*CRASHES, "refused", "reply lost", "late", "crash in flight")


class Crash(BaseException):
    """The process dies here, with all that it held in memory."""


class Faults:
    """`planned` gives a fault by the number of the write, counted over the cluster and Git together."""

    def __init__(self, planned):
        self.planned, self.writes, self.struck = planned, 0, Counter()
        self.down = set()
        """Of "cluster", "second cluster" and "git"."""
        self.in_flight = []

    def reach(self, side):
        if side in self.down:
            raise NoAnswer(f"{side} is down")

    def write(self, side, send):
        self.reach(side)
        fault = self.planned.get(self.writes)
        self.writes += 1
        if fault is None:
            return send()
        self.struck[f"{side}: {fault}"] += 1
        if fault in ("crash after", "reply lost"):
            _unheard(send)
        elif fault in ("late", "crash in flight"):
            self.in_flight.append(send)
        if fault.startswith("crash"):
            raise Crash
        raise GitFailed("the push was rejected") if (side, fault) == ("git", "refused") else NoAnswer("no answer")

    def land(self):
        while self.in_flight:
            _unheard(self.in_flight.pop(0))


def _unheard(send):
    with suppress(Rejected, GitFailed):
        send()


class FaultyApi:
    def __init__(self, api, faults, side):
        self._api, self._faults, self._side = api, faults, side
        self.watches = {}
        self.on_listing_pods = lambda: None

    def list(self, query):
        self._faults.reach(self._side)
        if query.kind == POD:
            self.on_listing_pods()
        return self._api.list(query)

    def get(self, ref):
        self._faults.reach(self._side)
        return self._api.get(ref)

    def watch(self, query, since, sink):
        if query.kind not in (BATCH_JOB, POD, NODE):
            return self._api.watch(query, since, sink)
        watch = self.watches[query] = _LaggingWatch(self._api, query, since, sink)
        return watch

    def create(self, kind, manifest, *, dry_run=False):
        if dry_run:
            self._faults.reach(self._side)
            return self._api.create(kind, manifest, dry_run=True)
        return self._faults.write(self._side, partial(self._api.create, kind, manifest))

    def patch(self, ref, patch):
        return self._faults.write(self._side, partial(self._api.patch, ref, patch))

    def delete(self, ref, propagation, **options):
        return self._faults.write(self._side, partial(self._api.delete, ref, propagation, **options))

    def close(self):
        self._api.close()


class _LaggingWatch:
    """While it lags, it holds its events back and reports no trouble, as a real one does until its timeout."""

    def __init__(self, api, query, since, sink):
        self._sink, self._held, self.lags = sink, [], False
        self.close = api.watch(query, since, self).close

    def lag(self, lags):
        self.lags = lags
        while self._held and not self.lags:
            self._held.pop(0)()

    def trouble(self):
        return None

    def replace(self, listing):
        self._deliver(self._sink.replace, listing)

    def update(self, manifest):
        self._deliver(self._sink.update, manifest)

    def remove(self, manifest):
        self._deliver(self._sink.remove, manifest)

    def _deliver(self, to, event):
        self._held.append(partial(to, event))
        self.lag(self.lags)
