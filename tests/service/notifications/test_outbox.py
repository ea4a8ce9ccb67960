"""What is kept for a receiver that does not take its messages, and what that costs the status branch."""

import threading

from reconciler.model.times import DAY
from reconciler.service.notifications import couriers, outbox
from reconciler.service.notifications.couriers import Couriers
from reconciler.service.notifications.notifier import Notifier
from reconciler.service.subscribers.metrics import Metrics
from tests.support import eventually

BOTH = {"to": ["chat", "mail"]}


def outbox_of(world):
    return world.host.files[world.host.branches["status"]].get(outbox.OUTBOX_FILE)


def test_without_notify_there_is_no_outbox_and_nothing_in_the_cluster(world):
    world.queue("a").finished("a", "x").told()
    assert {name for files in world.host.files.values() for name in files} == {"run-times.json"}
    assert "notified" not in repr(world.api.objects())


def test_sending_makes_no_commit_and_the_next_commit_drops_what_was_sent(world):
    commits = world.queue("a", notify={"to": "chat"}).finished("a", "x").host.history()
    assert world.told() and world.settle().host.history() == commits
    assert outbox_of(world)
    assert outbox_of(world.restart().running("a", "y")) is None


def test_a_receiver_that_is_down_shows_in_the_metrics_and_gets_its_messages_from_the_next_process(world):
    world.down = {"mail"}
    world.queue("a", notify=BOTH).finished("a", "x").finished("a", "y")
    assert (world.told("mail"), world.told("chat")) == ([], ["ml/x succeeded", "ml/y succeeded"])
    metrics = Metrics({}, world.clock)
    metrics.notifier = world.notifier
    assert {
        b'reconciler_notifications_pending{receiver="mail"} 2.0',
        b'reconciler_notifications_oldest_seconds{receiver="mail"} 60.0',
    } <= set(metrics.text().splitlines())
    world.down = set()
    world.restart().running("a", "z")
    assert (world.told("mail"), world.told("chat")) == (["ml/x succeeded", "ml/y succeeded"], [])


def test_a_message_that_is_always_refused_holds_up_only_the_later_ones_of_its_job(world):
    world.down = {"ml/x"}
    world.queue("a", notify={"to": "chat", "events": ["started", "succeeded"]}).finished("a", "x").finished("a", "y")
    assert world.told() + world.told() == ["ml/y started", "ml/y succeeded"]
    world.down = set()
    assert world.told() == ["ml/x started", "ml/x succeeded"]


def test_past_the_limit_the_oldest_are_counted_in_one_message_for_that_receiver_alone(world, monkeypatch):
    monkeypatch.setattr(outbox, "MAX_PENDING", 2)
    world.queue("a", notify=BOTH)
    for name in "wxyz":
        assert world.finished("a", name).told("chat") == [f"ml/{name} succeeded"]
    assert world.told("mail") == ["2 notifications could not be sent", "ml/y succeeded", "ml/z succeeded"]


def test_so_are_those_of_over_a_week_ago_but_not_one_that_was_sent(world):
    world.queue("a", notify=BOTH).finished("a", "x").told("chat")
    world.sleep(8 * DAY).running("a", "y")
    assert (world.told("chat"), world.told("mail")) == ([], ["1 notification could not be sent"])


def test_a_damaged_outbox_keeps_no_record_and_no_later_message_back(world):
    world.queue("a", notify=BOTH).finished("a", "x")
    world.host.files[world.host.branches["status"]][outbox.OUTBOX_FILE] = b'{"notices": 3'
    assert world.restart().finished("a", "y").told() == ["ml/y succeeded"]


def test_a_process_sends_nothing_once_another_may_have_taken_over(world):
    world.queue("a", notify=BOTH).finished("a", "x").notifier.refresh()
    world.store.drop_unpushed()
    assert world.notifier.send_next("chat") is None


def test_a_receiver_that_hangs_delays_no_other_and_no_pass(world, monkeypatch):
    def send(receiver, message):
        if receiver == "chat":
            released.wait()
        taken.append((receiver, message.subject))

    monkeypatch.setattr(couriers, "FIRST_RETRY", 0)
    released, taken = threading.Event(), []
    threads = Couriers(Notifier(world.reconciler, world.store.outbox, send))
    # The simulated cluster is for one thread.
    monkeypatch.setattr(threads.notifier, "save_receipts", lambda: None)
    world.queue("a", notify=BOTH)
    try:
        for name in "xy":
            world.finished("a", name)
            threads.dispatch()
            eventually(lambda name=name: ("mail", f"ml/{name}") in taken)
        assert len(taken) == 2
    finally:
        released.set()
    threads.finish(60)
    assert taken[2:] == [("chat", "ml/x"), ("chat", "ml/y")]
