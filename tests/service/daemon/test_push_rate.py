"""How often a busy cluster's status is pushed."""

from itertools import pairwise

from reconciler.planning.lifecycle.pending import KEEPS_ITS_TURN
from reconciler.service.daemon.loop import BATCH_SECONDS, PUSH_BURST, PUSH_GAP, PushRateLimit


def gaps(limit, now, pushes):
    times = []
    for _ in range(pushes):
        now += limit.delay(now)
        limit.count(now)
        times.append(now)
    return [later - earlier for earlier, later in pairwise(times)]


def test_a_burst_goes_at_once_and_then_six_a_minute_until_a_quiet_spell():
    limit = PushRateLimit()
    for start in (0, 3600):
        assert gaps(limit, start, PUSH_BURST + 12) == [0] * (PUSH_BURST - 1) + [10] * 12


def test_a_further_attempt_keeps_its_turn_until_its_outcome_can_be_pushed():
    assert KEEPS_ITS_TURN > PUSH_GAP + BATCH_SECONDS
