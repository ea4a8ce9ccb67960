"""The log names a job's phase when it changes, and not for each change of one of its pods."""

import logging

from reconciler.service.daemon.pass_log import PassLog
from tests.support.world import World


def test_each_phase_of_a_job_is_logged_once(caplog):
    caplog.set_level(logging.INFO, "reconciler")
    world, log = World().queue("a").waiting("a", "train", runtime="1m"), PassLog()
    for _ in range(2):
        done = world.reconciler.reconcile()
    log.write(done)
    log.write(done)
    log.write(world.sleep(60).reconciler.reconcile())
    assert [each.phase for each in caplog.records if hasattr(each, "phase")] == ["Starting", "Succeeded"]
