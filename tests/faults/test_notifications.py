"""Whatever fails and when, each receiver hears of each event, and only after the push that records it."""

from dataclasses import replace

import pytest

from reconciler.service.notifications import outbox
from reconciler.service.notifications.notifier import Notifier
from tests.faults.injection import CRASHES
from tests.faults.memory_host import MemoryHost
from tests.faults.notifying import CHAT, FIRST_NOTIFYING_SEED, NotifyingSchedule
from tests.faults.scenarios import EVICTION, RETRIES, TTL
from tests.faults.seeds import play
from tests.faults.violation import Violation

SEEDS = range(FIRST_NOTIFYING_SEED, FIRST_NOTIFYING_SEED + 400, 27)
CHAT_IS_DOWN = {number: {"chat down"} for number in range(8)}


def test_with_no_fault_each_event_is_told_once_and_in_order(shortcuts):
    told = NotifyingSchedule(EVICTION, MemoryHost()).run().told[CHAT]
    assert [each.title for each in told] == [
        "ml/low started",
        "ml/low was evicted",
        "ml/low started",
        "ml/low succeeded",
    ]


def test_a_crash_before_or_after_any_write_loses_no_notification(shortcuts):
    for number in range(NotifyingSchedule(RETRIES, MemoryHost()).run().faults.writes):
        for crash in CRASHES:
            told = NotifyingSchedule(RETRIES, MemoryHost(), {number: crash}).run().told[CHAT]
            assert 3 <= len(told) <= 4


def test_a_branch_that_is_restored_or_given_up_sends_no_history(shortcuts):
    lost_for_good = {7: {"mirrored", "collected", "killed"}}
    schedules = [NotifyingSchedule(TTL, MemoryHost(), mishaps=lost_for_good, seed=seed).run() for seed in range(8)]
    assert {each.oracle.loss_accepted for each in schedules} == {False, True}
    for each in schedules:
        last = ["Notifications may be missing"] if each.oracle.loss_accepted else []
        assert [message.title for message in each.told[CHAT]] == ["ml/x started", "ml/x succeeded", *last]


def test_no_mix_of_faults_loses_one(shortcuts):
    tally = play(SEEDS)
    assert tally.violations == {}
    assert tally.struck["notification repeated"] and tally.struck["chat down"] and tally.worlds["a matrix"]


def forget_the_last_outbox(patch):
    patch.setattr(outbox, "_unsent", lambda *_: [])


def count_a_refusal_as_taken(patch, error_of=Notifier._error_of):
    patch.setattr(Notifier, "_error_of", lambda *arguments: error_of(*arguments) and "")


def tell_of_an_end_too_soon(patch, happenings=outbox.happenings):
    def with_an_end(before, after):
        return happenings(before, replace(after, phase=type(after.phase).FAILED))

    patch.setattr(outbox, "happenings", with_an_end)


@pytest.mark.parametrize(
    ("break_it", "reported"),
    [
        (forget_the_last_outbox, "notification lost"),
        (count_a_refusal_as_taken, "notification lost"),
        (tell_of_an_end_too_soon, "not pushed"),
    ],
)
def test_the_oracle_notices_when_a_guard_is_taken_out(shortcuts, monkeypatch, break_it, reported):
    NotifyingSchedule(RETRIES, MemoryHost(), mishaps=CHAT_IS_DOWN).run()
    break_it(monkeypatch)
    with pytest.raises(Violation, match=reported):
        NotifyingSchedule(RETRIES, MemoryHost(), mishaps=CHAT_IS_DOWN).run()
