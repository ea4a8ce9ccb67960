"""`extend` for a job that was submitted outside Git, such as a session: a patch of its object, with the user's rights.

The reconciler has the last word, as for any edit of such a job. So that the user gets its answer at once, the edit is
first decided on from the status branch, with the object as it is now.
"""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from reconciler.analysis.forecast import forecast
from reconciler.cluster.api import Api, Rejected
from reconciler.cluster.multicluster.names import merged
from reconciler.cluster.observe.released import limit_ends
from reconciler.cluster.observe.views import workload_view
from reconciler.commands.changes.types import Base
from reconciler.commands.extend.limits import (
    no_limit,
    notes_on,
    require_budget_to_start,
    require_time_left,
    require_within_queue,
    too_late,
)
from reconciler.commands.shared.offline import decide_from
from reconciler.git.status.snapshots import Dated
from reconciler.model.errors import ReconcilerError, Unreachable
from reconciler.model.jobs import Job
from reconciler.model.objects import OWNER_LABEL, QUEUE_LABEL, TEAM_ROLE, Manifest, Ref, dig, ref_of
from reconciler.model.phases import FINAL
from reconciler.model.queues import Queue
from reconciler.model.sessions import LONGEST_SESSION, is_session
from reconciler.model.snapshot import Snapshot, Submission, Workload
from reconciler.model.times import DAY, format_duration
from reconciler.planning.decide import Decision
from reconciler.planning.lifecycle.checks import time_limit
from reconciler.planning.lifecycle.workload import present_stamp
from reconciler.specs.documents.native import TIME_LIMIT_ANNOTATION
from reconciler.workloads.merging import within
from reconciler.workloads.registry import adapter_of
from reconciler.workloads.run_options import own_deadline

_TRIES = 10
_PATIENCE = 5
"""For how many seconds the reconciler's answer is waited for."""
_DEADLINE = "activeDeadlineSeconds"
_LONGEST_DEADLINE = 100 * 365 * DAY
"""Controllers count a deadline in nanoseconds, which overflow at 292 years. They then end the job at once."""


class Extended(NamedTuple):
    """An extension that has been worked out for one version of an object."""

    patch: Manifest
    limit: int
    ends: int | None
    """When the new limit ends, if the job runs."""
    notes: list[str]
    warnings: list[str]
    """What it means for a reservation, or for the jobs that wait."""


def extend_object(api: Api, ref: Ref, more: int, base: Base, dated: Dated, *, dry_run: bool) -> Extended:
    """Give the object `more` seconds. Raises ReconcilerError.

    The patch goes with the version that it was worked out for, so two extensions at once both count.
    """
    for _ in range(_TRIES):
        try:
            found = api.get(ref)
            if found is None:
                raise too_late(f"{ref.namespace}/{ref.name}", f"this cluster has no {ref}")
            extended = _Subject(ref, found, base, dated).extended(more)
            if not dry_run:
                api.patch(ref_of(ref.kind, found), extended.patch)
            return extended
        except Rejected as rejection:
            if rejection.status == 403:
                raise ReconcilerError(
                    f"You may not get and patch {ref.kind.plural} in namespace {ref.namespace}. Ask to be bound to "
                    f"its Role {TEAM_ROLE}, which `reconciler init --team` writes. The cluster says: {rejection}"
                ) from None
            if rejection.status not in (404, 409):
                raise
    raise Unreachable(f"{ref} changed {_TRIES} times while it was being extended, so it was not. Try again.")


def is_taken_up(api: Api, ref: Ref, ends: int) -> bool:
    """Wait a little for the reconciler to stamp the new end on a running job, and return whether it has."""
    give_up = time.monotonic() + _PATIENCE
    # The patch has arrived, so nothing may fail the command any more: its user would repeat it.
    with suppress(ReconcilerError):
        while (found := api.get(ref)) and time.monotonic() < give_up:
            if (limit_ends(found) or 0) >= ends:
                return True
            time.sleep(0.2)
    return False


class _Subject:
    """One version of a submitted object, with what Git knows of its queue and its cluster."""

    def __init__(self, ref: Ref, manifest: Manifest, base: Base, dated: Dated) -> None:
        self._id, self._manifest, self._base, self._dated = f"{ref.namespace}/{ref.name}", manifest, base, dated
        self._adapter = adapter_of(ref.kind)
        name = dig(manifest, "metadata", "labels", QUEUE_LABEL) or ""
        queue = base.specs.queues.get(base.records.renames().get(name, name))
        if queue is None or queue.namespace != ref.namespace:
            raise ReconcilerError(f"{ref} is in no queue of this repository, so it has no time limit to extend.")
        self._queue: Queue = queue

    def extended(self, more: int) -> Extended:
        """The extension of this version. Raises ReconcilerError if the reconciler would not grant it."""
        seen, now = self._seen(self._manifest), self._base.now
        before = self._decision(seen)
        granted, began = self._granted(seen, before)
        # The cluster ends it at its own deadline, if that comes first.
        limit = min(granted, own_deadline({"spec": self._manifest["spec"]}) or granted)
        if began:
            require_time_left(self._id, limit, began + limit, now)
        longer, stated = limit + more, max(granted, limit + more)
        require_within_queue(self._id, limit, more, self._queue)
        self._require_pods_to_last(longer)
        self._require_a_valid_deadline(longer)
        notes = list(notes_on(self._id, limit, longer, began and began + limit, now))
        patch, warnings = self._patch(stated, longer, more), []
        if isinstance(seen, Submission):
            require_budget_to_start(self._id, stated, before)
        else:
            warnings = self._warnings_for(stated, before)
        return Extended(patch, longer, began and began + longer, notes, warnings)

    def _seen(self, manifest: Manifest) -> Workload | Submission:
        """The object as the reconciler sees it. Raises ReconcilerError if no limit can be moved any more."""
        owner = dig(manifest, "metadata", "labels", OWNER_LABEL) or self._dated.snapshot.owner
        view = workload_view(owner, self._adapter, manifest)
        seen = view.workload or view.submission
        if seen is None or seen.progress.phase in FINAL or manifest["metadata"].get("deletionTimestamp"):
            raise too_late(self._id, "it has ended")
        if isinstance(seen, Submission):
            if not seen.suspended:
                raise no_limit(self._id)
            return replace(seen, cluster=self._queue.cluster)
        if not seen.stamp.admitted or seen.stamp.adopted or owner != self._dated.snapshot.owner:
            raise ReconcilerError(f"{self._id} was not submitted to this repository's queues. Pull, or check --repo.")
        if seen.mark or seen.suspended:
            raise too_late(self._id, f"it has been stopped: {seen.mark.message if seen.mark else 'it is suspended'}")
        return merged({self._queue.cluster: Snapshot(workloads={self._id: seen})}).workloads[self._id]

    def _granted(self, seen: Workload | Submission, decision: Decision) -> tuple[int, int | None]:
        """Its time limit, with an earlier extension that the reconciler has yet to see, and when that began."""
        if isinstance(seen, Submission):
            spec = Job(self._id, "", 1, (), time_limit=seen.time_limit, deadline=seen.deadline)
            limit, began = time_limit(spec, self._queue), None
        else:
            limit, began = present_stamp(decision.jobs[self._id], seen).time_limit, seen.created
        if limit is None:
            raise no_limit(self._id)
        return limit, began

    def _decision(self, seen: Workload | Submission) -> Decision:
        """The decision from the stored snapshot, with this job in place of what that has of it."""
        snapshot, base = self._dated.snapshot, self._base
        workloads = {key: each for key, each in snapshot.workloads.items() if key != self._id}
        submissions = {key: each for key, each in snapshot.submissions.items() if key != self._id}
        if isinstance(seen, Submission):
            submissions[self._id] = replace(seen, heartbeat=None)
        else:
            stored = snapshot.workloads.get(self._id)
            pods = stored.pods if stored and stored.ref.uid == seen.ref.uid else ()
            workloads[self._id] = replace(seen, pods=pods, heartbeat=None)
        dated = self._dated._replace(snapshot=replace(snapshot, workloads=workloads, submissions=submissions))
        return decide_from(base.specs, dated, base.records, base.now).decision

    def _warnings_for(self, stated: int, before: Decision) -> list[str]:
        """The warnings that a running job would get for this limit. Raises ReconcilerError if it would be refused."""
        metadata = self._manifest["metadata"]
        annotations = metadata["annotations"] | {TIME_LIMIT_ANNOTATION: format_duration(stated)}
        seen = self._seen(self._manifest | {"metadata": metadata | {"annotations": annotations}})
        if isinstance(seen, Workload) and seen.edited and seen.edited.trouble:
            raise ReconcilerError(f"No edit of {self._id} counts until this is fixed: {seen.edited.trouble}.")
        after = self._decision(seen)
        if why := after.jobs[self._id].job.extension_refused:
            raise ReconcilerError(f"A time limit of {format_duration(stated)} for {self._id} {why}.")
        new = set(forecast(after).diagnostics) - set(before.plan.diagnostics)
        return sorted(each.message for each in new if each.message.startswith(f"{self._id}: "))

    def _require_pods_to_last(self, longer: int) -> None:
        pods = (own_deadline(template.pod) for template in self._adapter.templates(self._manifest))
        deadline = min(filter(None, pods), default=longer)
        if deadline < longer:
            raise ReconcilerError(
                f"{self._id} would need {format_duration(longer)}, and the {_DEADLINE} of its pods ends them after "
                f"{format_duration(deadline)}. Kubernetes lets nobody raise that."
            )

    def _require_a_valid_deadline(self, longer: int) -> None:
        needs = f"{self._id} would need {format_duration(longer)}"
        if longer > LONGEST_SESSION and is_session(self._adapter.kind, self._manifest):
            raise ReconcilerError(f"{needs}, and a session may last {format_duration(LONGEST_SESSION)}. Add less.")
        if longer > _LONGEST_DEADLINE and any(self._deadlines()):
            raise ReconcilerError(f"{needs}, and Kubernetes cannot count so long an {_DEADLINE}. Add less.")

    def _patch(self, stated: int, longer: int, more: int) -> Manifest:
        """The patch for the limit to state. A session's deadline is its limit, and any other moves by as much."""
        is_the_limit = is_session(self._adapter.kind, self._manifest)
        patch: Manifest = {"metadata": {"annotations": {TIME_LIMIT_ANNOTATION: format_duration(stated)}}}
        for path, seconds in self._deadlines():
            within(patch, *path)[_DEADLINE] = longer if is_the_limit else seconds + more
        return patch

    def _deadlines(self) -> Iterator[tuple[tuple[str, ...], int]]:
        for path in (("spec",), ("spec", "runPolicy")):
            if isinstance(seconds := dig(self._manifest, *path, _DEADLINE), int):
                yield path, seconds
