"""What the status anchor remembers of the records is enough to repeat no job, or says that it is not."""

import hashlib

from reconciler.cluster.leader.status_anchor import MAX_RUNS_BYTES, StatusAnchor
from reconciler.cluster.namespaces import own_ref
from reconciler.git.status.branch import StatusBranch
from reconciler.model.objects import CONFIG_MAP
from reconciler.model.phases import Phase
from reconciler.model.records import LastRun, RememberedRuns
from tests.git.steps import put

EMPTY = StatusAnchor("commit", own_ref(CONFIG_MAP, "owner"))


def test_each_commit_adds_the_jobs_that_have_ended_and_none_that_only_wait(remote, opened):
    branch, remembered = StatusBranch(opened(remote.url), "status"), RememberedRuns()
    for job_id, phase in (("a/x", Phase.FAILED), ("a/y", Phase.QUEUED), ("a/z", Phase.SUCCEEDED)):
        remembered = branch.runs_at(put(branch, job_id, phase).commit, remembered)
    assert {key: last.phase for key, last in remembered.runs.items()} == {"a/x": "Failed", "a/z": "Succeeded"}
    assert remembered == branch.runs_at(branch.tip(), RememberedRuns()) == EMPTY.remembering(remembered).remembered()
    assert remembered.complete


def test_when_not_all_runs_fit_the_oldest_are_forgotten_and_it_says_so():
    hashes = [hashlib.sha256(b"%d" % number).hexdigest() for number in range(20_000)]
    runs = {f"ml/sweep-{each[:8]}": LastRun(1, "a", Phase.SUCCEEDED, each[-6:]) for each in hashes}
    anchor = EMPTY.remembering(RememberedRuns("commit", runs, complete=True))
    kept = anchor.remembered()
    assert len(anchor.packed_runs) <= MAX_RUNS_BYTES
    assert not kept.complete
    assert len(kept.runs) > 10_000
    assert list(kept.runs) == list(runs)[-len(kept.runs) :]


def test_runs_that_are_damaged_tell_nothing():
    assert EMPTY._replace(packed_runs="damaged", runs_commit="commit").remembered() == RememberedRuns()
