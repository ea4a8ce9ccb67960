"""What the stored snapshot knows from dry runs, for a command that cannot make them.

A `plan` with the read-only role may not, and a simulation has no server to ask.
"""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from reconciler.cluster.observe.tolerations import NOT_COUNTED_ON
from reconciler.git.status.branch import StatusBranch
from reconciler.git.status.snapshots import BadSnapshot
from reconciler.model.clusters import qualified
from reconciler.model.errors import ReconcilerError
from reconciler.model.mutations import PodVerdict
from reconciler.model.snapshot import Snapshot
from reconciler.service.specs.source import Source


class Learnt(NamedTuple):
    """What a simulation takes over from the dry runs in the real clusters."""

    tolerating: Collection[str] = ()
    """The keys of the clusters that add tolerations."""
    pod_verdicts: Mapping[str, Mapping[str, PodVerdict]] = {}
    """As in `Snapshot`, for the pods that were accepted."""


def stored_summary(branch: StatusBranch | None, commit: str | None) -> Snapshot:
    """A status commit's snapshot without its nodes and workloads. It is empty if there is none, or it is damaged."""
    try:
        return branch.snapshots.read_summary(commit) if branch and commit else Snapshot()
    except BadSnapshot:
        return Snapshot()


def with_stored_tolerations(snapshot: Snapshot, branch: StatusBranch | None, commit: str | None) -> Snapshot:
    """The snapshot, with the answers in that status commit wherever a server gave none."""
    unknown = [name for name, is_added in snapshot.added_tolerations.items() if is_added is None]
    if not unknown or branch is None or commit is None:
        return snapshot
    stored = stored_summary(branch, commit).added_tolerations
    answers = {**snapshot.added_tolerations, **{name: stored.get(name) for name in unknown}}
    still_unknown = {_cluster_of(name, snapshot) for name in unknown if answers[name] is None}
    disabled = (each for each in snapshot.disabled if each.effect != NOT_COUNTED_ON or each.cluster in still_unknown)
    return replace(snapshot, added_tolerations=answers, disabled=tuple(disabled))


def learnt_from_real_clusters(source: Source) -> Learnt:
    """What the repository knows of the pods in its real clusters.

    A simulation needs no network, so a checkout is taken as it was last fetched, and no failure is an error.
    """
    with suppress(ReconcilerError):
        # `Source.status_branch` would make this the branch that the simulation's own records are checked against.
        branch = StatusBranch(source.home, source.settings().status_branch) if source.home else None
        if branch and source.path is None:
            branch.fetch(history=False)
        if branch and (commit := branch.tip()):
            stored = stored_summary(branch, commit)
            tolerating = {_cluster_of(name, stored) for name, is_added in stored.added_tolerations.items() if is_added}
            accepted = {
                namespace: {key: each for key, each in verdicts.items() if each.is_accepted}
                for namespace, verdicts in stored.pod_verdicts.items()
            }
            return Learnt(tolerating, accepted)
    return Learnt()


def _cluster_of(name: str, snapshot: Snapshot) -> str:
    """The key of the cluster in a resource's qualified name."""
    return next((key for key in (*snapshot.identities, *snapshot.outages) if name.startswith(qualified(key, ""))), "")
