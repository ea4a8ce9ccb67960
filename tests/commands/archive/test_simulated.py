"""A job that has ended only in a simulation has yet to run, so `archive` leaves it unless it is told otherwise."""

import json

from reconciler.commands.apply import apply
from reconciler.service import wiring
from reconciler.service.specs.source import Source
from tests.support.repos import Remote, git
from tests.support.site import call, job, queue, scripted
from tests.support.world import node, write_state


def test_simulated_records_count_only_with_the_flag_and_never_over_real_ones(tmp_path):
    remote, state = Remote(tmp_path), write_state(tmp_path / "state.json", [node("n", 8)])
    git(remote.work, "config", "user.name", "someone")
    git(remote.work, "config", "user.email", "someone@example.com")
    tip = remote.commit({"a.yaml": json.dumps(queue()), "t.yaml": json.dumps(job("t", metadata=scripted("1m")))})
    for now in (1000, 2000):
        target = wiring.choose_target(state, None, None, lambda now=now: now)
        with wiring.open_reconciler(Source(str(remote.work), commits_only=True), target, writes=True) as reconciler:
            apply(reconciler)

    done = call("archive", "--repo", remote.work)
    assert (done.status, remote.tip("main")) == (0, tip)
    assert "--simulated" in done.err

    remote.git("branch", "status", "status-simulated")
    assert call("archive", "--repo", remote.work, "--simulated").status == 2
    remote.git("branch", "--delete", "--force", "status")

    assert call("archive", "--repo", remote.work, "--simulated", "--format", "json").json["jobs"] == ["ml/t"]
    assert (remote.work / ".archive/t.yaml").exists()
