"""A new attempt builds its record anew, so each field of a record needs a rule for where its value comes from."""

from dataclasses import fields, replace

from reconciler.model.phases import Phase
from reconciler.model.recorded_runs import RecordedRun
from reconciler.model.records import Outcome, Record
from reconciler.model.stamps import Nomination
from reconciler.planning.lifecycle.attempts.observe import observe_job
from tests.support.world import World

FROM_THE_WORKLOAD = {
    *("id", "phase", "run", "queue", "first_seen", "status", "file", "commit", "author", "revision", "digest"),
    *("submitted", "parent", "labels", "attempts", "kind", "user", "notify", "time_of", "session"),
}
COPIED = {
    "trial": "abc",
    "matrix_run": 1,
    "companion_files": ("data.yaml",),
    "frozen_by": ("broken.yaml",),
    "runs": (RecordedRun(1, 5),),
}
ONLY_UNTIL_A_START = {
    "reason": "NoCapacity",
    "message": "it waits",
    "log_url": "https://logs.example/1",
    "previous": Outcome(1, Phase.FAILED),
    "restrained": True,
    "nomination": Nomination("a", {"worker": {"n0": 1}}),
    "skipped_for": "ml/other",
    "skipped_until": 5,
    "unserved_since": 5,
    "silent_since": 5,
    "unadopted": "uid",
    "removed": True,
}


def test_every_field_of_a_record_is_stamped_copied_or_meant_to_end_with_a_start():
    assert {each.name for each in fields(Record)} == {*FROM_THE_WORKLOAD, *COPIED, *ONLY_UNTIL_A_START}
    world = World().queue("a").running("a", "x")
    _, snapshot, _, now, policy, *_ = world.reconciler.decision().context
    workload, started = snapshot.workloads["ml/x"], world.record("x")
    assert observe_job(None, workload, policy, now).record == replace(started, runs=())

    queued = replace(started, phase=Phase.QUEUED, attempts=(), **COPIED, **ONLY_UNTIL_A_START)
    assert observe_job(queued, workload, policy, now).record == replace(started, **COPIED)
