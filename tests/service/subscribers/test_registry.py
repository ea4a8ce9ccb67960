"""What a new subscriber can count on, and that it cannot harm the loop."""

import dataclasses
from concurrent.futures import ThreadPoolExecutor

import pytest

from reconciler.cluster.simulated import default_objects
from reconciler.model.transitions import Change
from reconciler.service.daemon.daemon import Daemon
from reconciler.service.subscribers.registry import Subscribers
from reconciler.service.target import Simulation
from reconciler.service.wiring import wall_clock
from tests.service.subscribers.process import Process
from tests.support import eventually
from tests.support.repos import Remote
from tests.support.site import job, queue, scripted
from tests.support.world import World


class Notifier:
    """A whole subscriber."""

    def __init__(self):
        self.sent = []

    def on_pass(self, report):
        for transition in report.transitions:
            if transition.change is Change.FINISHED:
                self.sent.append(f"{transition.record.id} {transition.record.phase}")


class LockProbe:
    """Tries the records' lock from another thread, since its own thread could take it again."""

    def __init__(self, lock):
        self.lock, self.was_free = lock, []

    def on_pass(self, _):
        with ThreadPoolExecutor(1) as other:
            self.was_free.append(other.submit(self._take).result())

    def _take(self):
        taken = self.lock.acquire(timeout=10)
        if taken:
            self.lock.release()
        return taken


class Broken:
    def on_pass(self, report):
        raise KeyError("a-secret-from-a-spec")


def test_run_calls_a_class_that_is_added_to_the_list_without_the_lock_and_past_one_that_raises(
    tmp_path, monkeypatch, caplog, contained
):
    notifier, probes = Notifier(), []

    def with_more(self, reconciler, *arguments, real=Subscribers.__init__, **options):
        real(self, reconciler, *arguments, **options)
        probes.append(LockProbe(reconciler.store.lock))
        self.all = [Broken(), *self.all, probes[0], notifier]

    monkeypatch.setattr(Subscribers, "__init__", with_more)
    monkeypatch.setenv("RECONCILER_CACHE", str(tmp_path / "cache"))
    remote = Remote(tmp_path)
    remote.commit({"queue.yaml": queue(), "train.yaml": job("train", 0, metadata=scripted("0s"))})
    daemon = Daemon(
        remote.url,
        None,
        lambda: Simulation(default_objects(), wall_clock),
        interval=60,
        lease_duration=15,
        observe=False,
    )
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(daemon.run)
        try:
            eventually(lambda: notifier.sent or running.done())
        finally:
            daemon.stop()
        running.result()

    assert notifier.sent == ["ml/train Succeeded"]
    assert len(probes[0].was_free) > 1
    assert all(probes[0].was_free)
    assert caplog.text.count("The subscriber Broken failed (KeyError)") == 1
    assert "a-secret" not in caplog.text


def test_all_subscribers_get_the_same_frozen_report():
    class Keeper(list):
        on_pass = list.append

    process, reports = Process(World().queue("a").waiting("a")), Keeper()
    process.subscribers.all += [reports, reports]
    process.passes()
    assert reports[0] is reports[1]
    with pytest.raises(dataclasses.FrozenInstanceError):
        reports[0].transitions = ()
