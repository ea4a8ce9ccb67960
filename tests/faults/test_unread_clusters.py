"""A repository that loses its history and its records repeats no job of a cluster that could not be asked just then."""

import pytest

from reconciler.cluster.api import Query
from reconciler.model.objects import CONFIG_MAP, OWNER_LABEL, SYSTEM_NAMESPACE, ref_of
from reconciler.model.phases import Phase
from reconciler.service.records.identity import Identity
from tests.faults.memory_host import MemoryHost
from tests.faults.scenarios import AWAY, HOME, Job, Queue, Scenario
from tests.faults.schedule import ROUND_SECONDS, Schedule
from tests.faults.seeds import play
from tests.faults.spec_files import DAMAGE
from tests.faults.violation import Violation
from tests.support.world import START

FAR = Scenario("far", (Queue("a", 1), Queue("b", 1, AWAY)), (Job("x", queues=("b",), runtime=30), Job("y", arrives=4)))


class DamagedInTurn(Schedule):
    """The first Cluster's file is damaged until `x` has ended in the second. Then all is lost, and the second's is."""

    def __init__(self, host):
        super().__init__(FAR, host, mishaps={4: {"mirrored", "collected", "killed"}})

    def _commit(self):
        number = (self._clock() - START) // ROUND_SECONDS
        if number < 6:
            self._files._damaged = {HOME if number < 4 else AWAY: DAMAGE["a failed download"]}
        super()._commit()


def starts(schedule):
    return {each.job: each.created for each in schedule.oracle.attempts}


def test_a_job_that_has_ended_there_does_not_run_again_and_admission_goes_on_meanwhile(shortcuts):
    schedule = DamagedInTurn(MemoryHost()).run()
    assert starts(schedule) == {"x": START, "y": START + 4 * ROUND_SECONDS}


def test_a_workload_that_is_left_there_is_taken_up(shortcuts):
    assert play([1_001_029]).violations == {}


def test_a_cluster_that_knows_the_repository_by_another_name_is_not_used_until_that_is_settled(shortcuts, monkeypatch):
    names = iter(("former", "present"))
    monkeypatch.setattr(Identity, "name_from_place", lambda *_: next(names))
    host = MemoryHost()
    schedule = DamagedInTurn(host)
    with pytest.raises(Violation, match="not converged: x is Queued, ClusterUnavailable"):
        schedule.run()
    assert host.records()["ml/y"].phase is Phase.SUCCEEDED

    reconciler, away = schedule._start(), schedule._clusters.by_name[AWAY]
    assert (
        f"delete the ConfigMap {SYSTEM_NAMESPACE}/reconciler-former" in reconciler.reconcile().plan.jobs["ml/x"].message
    )
    for anchor in away.list(Query(CONFIG_MAP, SYSTEM_NAMESPACE, f"{OWNER_LABEL}=former")).items:
        away.delete(ref_of(CONFIG_MAP, anchor), "Background")
    assert not reconciler.decision().context.snapshot.outages
    schedule._stop()
