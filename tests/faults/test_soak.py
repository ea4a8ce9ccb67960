"""Jobs come, run and go for many passes on real Git, and the process keeps nothing that the records do not need.

SOAK_PASSES sets the length. `make test-soak` runs 5,000.
"""

import gc
import os
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from reconciler.commands.simulate.virtual_time import VirtualClock
from reconciler.service.daemon.loop import SNAPSHOT_SECONDS
from reconciler.service.specs.source import Source
from reconciler.service.target import Simulation
from reconciler.service.wiring import open_reconciler
from tests.support.repos import Remote, git
from tests.support.site import job, queue, scripted
from tests.support.world import START, node

PASSES = int(os.environ.get("SOAK_PASSES", "500"))
PASSES_PER_PUSH, PASSES_PER_COMMIT, JOBS_PER_COMMIT = 10, 50, 5
SAMPLES = 10

BLOCKS_PER_JOB = 120
"""For a recent job's record with what its run asked for, its run time, and the UIDs of its deleted objects."""
PACKED_KIB_PER_COMMIT = 8
LOOSE_OBJECTS = 4000
"""Git packs them at about 1,000, and is asked to after every 50 changes."""


class Footprint(NamedTuple):
    passes: int
    blocks: int
    resident_kib: int
    descriptors: int
    children: int
    threads: int
    loose: int
    packs: int
    packed_kib: int
    clone_kib: int


def footprint(passes, clone):
    gc.collect()
    tasks = list(Path("/proc/self/task").iterdir())
    counts = dict(line.split(": ") for line in git(clone, "count-objects", "-v").splitlines())
    return Footprint(
        passes,
        blocks=sys.getallocatedblocks(),
        resident_kib=int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") // 1024,
        descriptors=len(list(Path("/proc/self/fd").iterdir())),
        children=sum(len(path.read_text().split()) for path in Path("/proc/self/task").glob("*/children")),
        threads=len(tasks),
        loose=int(counts["count"]),
        packs=int(counts["packs"]),
        packed_kib=int(counts["size-pack"]),
        clone_kib=sum(path.stat().st_size for path in clone.rglob("*") if path.is_file()) // 1024,
    )


def batch(number):
    """New jobs, and the removal of those from two commits ago, which have finished."""
    names = [f"job-{number}-{index}" for index in range(JOBS_PER_COMMIT)]
    files = {f"{name}.yaml": job(name, metadata=scripted("1m")) for name in names}
    return files | {f"job-{number - 2}-{index}.yaml": None for index in range(JOBS_PER_COMMIT) if number >= 2}


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.timeout(1200)
@pytest.mark.long
def test_churn_leaves_memory_descriptors_children_and_the_clone_flat(tmp_path):
    remote, clock, samples = Remote(tmp_path), VirtualClock(START), []
    remote.commit({"a.yaml": queue(gpus=2, keepFinished={"succeeded": "1m"})})
    target, source = Simulation([node("n1", 8)], clock), Source(remote.url)

    with open_reconciler(source, target, writes=True, on_change=lambda: None) as reconciler:
        for number in range(PASSES):
            if number % PASSES_PER_COMMIT == 0:
                remote.commit(batch(number // PASSES_PER_COMMIT))
                source.fetch()
                source.refresh()
                reconciler.sync()
            clock.now += 10
            target.advance()
            assert reconciler.reconcile().applied.failures == {}
            if (number + 1) % PASSES_PER_PUSH == 0:
                reconciler.publish(SNAPSHOT_SECONDS)
            if (number + 1) % (PASSES // SAMPLES) == 0:
                samples.append(footprint(number + 1, source.repository.git_dir))
        store = reconciler.store
        finished = [record.phase for record in store.branch.finished(store.pushed().commit)]

    commits = int(remote.git("rev-list", "--count", "--all"))
    print("", *samples, f"{len(finished)} jobs, {commits} commits", sep="\n")
    assert finished == ["Succeeded"] * (PASSES // PASSES_PER_COMMIT * JOBS_PER_COMMIT)
    early, late = samples[: SAMPLES // 2], samples[SAMPLES // 2 :]
    for measure in ("descriptors", "children", "threads"):
        assert max(getattr(each, measure) for each in late) <= max(getattr(each, measure) for each in early), measure
    assert late[-1].blocks - early[-1].blocks <= BLOCKS_PER_JOB * len(finished) // 2
    assert max(each.loose for each in samples) <= LOOSE_OBJECTS
    assert late[-1].packed_kib <= PACKED_KIB_PER_COMMIT * commits
