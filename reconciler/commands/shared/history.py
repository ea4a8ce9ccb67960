"""Reads a repository's status branch as jobs to replay."""

import logging
from collections.abc import Callable
from dataclasses import replace

from reconciler.analysis.history.scenario import recorded_jobs
from reconciler.git.status.branch import StatusBranch
from reconciler.git.status.snapshots import BadSnapshot, Dated
from reconciler.model.errors import Unreachable, UsageError
from reconciler.model.recorded_jobs import RecordedJobs
from reconciler.model.specs import Specs
from reconciler.service.specs.source import Source

log = logging.getLogger(__name__)


class NoRecords(UsageError):
    """The repository has no status branch, real or simulated."""


def read_history(
    source: Source,
    specs: Specs | None = None,
    *,
    since: int | None = None,
    until: int | None = None,
    length: int | None = None,
    progress: Callable[[int, int], None] = lambda _done, _total: None,
) -> RecordedJobs:
    """The recorded runs from `since` on and before `until`: the real ones, or else the simulated ones.

    `length` sets `until` from the start. The specs fill in what the records of earlier releases lack. `progress` is
    told how many records have been read, of how many. Raises NoRecords.
    """
    branch, commit, simulated = _branch_of(source)
    # This refuses a branch of a later format, or one that holds no records at all.
    branch.summary(commit)
    snapshot, taken_at = _snapshot_in(branch, commit) or (None, 0)
    records = branch.readable(commit, progress)
    recorded = recorded_jobs(
        records, snapshot, specs or Specs(), since=since, until=until, length=length, taken_at=taken_at
    )
    return replace(recorded, simulated=simulated)


def _branch_of(source: Source) -> tuple[StatusBranch, str, bool]:
    """The branch with the records, its tip, and whether it is that of a simulation."""
    if source.home is None:
        raise NoRecords("The records are on a branch, and this folder is not in a Git repository. Name a clone.")
    name = source.settings().status_branch
    for simulated in (False, True):
        # `Source.status_branch` would make this the branch that a plan's own records are checked against.
        branch = StatusBranch(source.home, f"{name}-simulated" if simulated else name)
        if commit := _tip_of(branch):
            return branch, commit, simulated
    raise NoRecords(f"There are no records to replay: no branch {name} exists. `reconciler apply` or `run` writes it.")


def _tip_of(branch: StatusBranch) -> str | None:
    """The branch's newest commit. While Git is down, the one that was last fetched will do."""
    try:
        branch.fetch(history=False)
    except Unreachable as outage:
        try:
            commit = branch.tip()
        except Unreachable:
            raise outage from None
        log.warning("Going on with what was last fetched: %s", outage)
        return commit
    return branch.tip()


def _snapshot_in(branch: StatusBranch, commit: str) -> Dated | None:
    try:
        return branch.snapshots.read(commit)
    except BadSnapshot as error:
        log.warning("%s", error)
        return None
