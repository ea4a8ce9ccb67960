"""What the seeded schedules leave out or remember, so that they are cheap and the same every time."""

from concurrent.futures import Future
from functools import lru_cache

import orjson

from reconciler.compiler.file import declarations_of
from reconciler.model.objects import BATCH_JOB
from reconciler.workloads.registry import adapters
from reconciler.workloads.shapes import shape_of
from tests.support.containment import raise_what_is_contained


class _OnThisThread:
    """Stands in for a connection's threads, so that the writes to several clusters come in one order."""

    def __init__(self, _workers):
        pass

    def submit(self, work, *arguments):
        future = Future()
        try:
            future.set_result(work(*arguments))
        except Exception as error:
            future.set_exception(error)
        return future

    def shutdown(self, **_):
        pass


class _NoKeptLogs:
    """Stands for no keeper of logs, which has threads of its own. Simulated pods write none."""

    def __bool__(self):
        return False

    def close(self):
        pass


def use_one_thread(patch):
    patch.setattr("reconciler.service.wiring.KeptLogs", lambda *_: _NoKeptLogs())
    patch.setattr("reconciler.cluster.multicluster.connection.ThreadPoolExecutor", _OnThisThread)


def take_shortcuts(patch):
    """Leaves out what no decision in these worlds reads, and remembers what follows from its arguments alone.

    The schedules on real Git take none of these.
    """
    use_one_thread(patch)
    raise_what_is_contained(patch)
    batch_jobs = [adapter for adapter in adapters() if adapter.kind == BATCH_JOB]
    replacements = {
        "service.records.store.dashboard_files": lambda *_: {},
        "service.publishing.stored_snapshot.redact": lambda snapshot, *_: snapshot,
        "cluster.observe.cache.adapters": lambda: batch_jobs,
        "cluster.observe.runtimes.RuntimeObserver.start_if_served": lambda *_: None,
        "cluster.leader.installations.adapters": lambda: batch_jobs,
        "cluster.simulated.api._check_workload": lambda manifest: manifest["kind"] == BATCH_JOB.kind,
        "service.specs.cache.declarations_of": lru_cache(maxsize=256)(declarations_of),
        "workloads.adapter.shape_of": _shape_of,
        "cluster.observe.pods.pod_views.shape_of": _shape_of,
        "cluster.simulated.scheduler.shape_of": _shape_of,
    }
    for name, replacement in replacements.items():
        patch.setattr(f"reconciler.{name}", replacement)


def _shape_of(pod_spec):
    return _shape_of_text(orjson.dumps(pod_spec))


@lru_cache(maxsize=256)
def _shape_of_text(text):
    return shape_of(orjson.loads(text))
