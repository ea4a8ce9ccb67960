"""One installation's view of, and hand on, one cluster. The same code drives the real and the simulated API."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeVar

from reconciler.cluster.api import Api, Propagation, Rejected
from reconciler.cluster.execute.creates import Starts
from reconciler.cluster.execute.managed_objects import command_ref, keep_up
from reconciler.cluster.execute.retries import Retries
from reconciler.cluster.leader.checkpoint import Checkpoint, read_checkpoint, write_checkpoint
from reconciler.cluster.observe.cache import ClusterCache
from reconciler.cluster.observe.submissions import admitting, handing_back, suspend
from reconciler.model.errors import ReconcilerError, Unreachable
from reconciler.model.objects import (
    FINALIZER,
    HALTED_ANNOTATION,
    MARK_ANNOTATION,
    QUEUE_LABEL,
    STAMP_ANNOTATION,
    Manifest,
    Ref,
)
from reconciler.model.plan import CleanUp, Complete, Evict, Halt, Hold, Start, Step, Stop, SyncStep, Update, job_of
from reconciler.model.snapshot import Snapshot, Workload
from reconciler.model.stamps import Mark
from reconciler.workloads.launch import annotation
from reconciler.workloads.registry import adapter_of

T = TypeVar("T")


class Outdated(Rejected):
    """The object changed after the snapshot. The next pass sees how, and decides again."""


class Applied(NamedTuple):
    done: list[Step]
    failures: dict[str, ReconcilerError]
    """By job id."""


class Cluster:
    def __init__(
        self, api: Api, owner: str, clock: Callable[[], int], on_change: Callable[[], None] | None, writers: int
    ) -> None:
        self.api, self._owner, self._writers = api, owner, writers
        self.retries = Retries()
        self._backs_off = on_change is not None and writers > 1
        """A single command tries a few times at once and reports, and a simulation has no real time to wait in."""
        self._mirror = ClusterCache(api, owner, clock, on_change)
        self._starts = Starts(api, self._mirror, owner, clock)

    def snapshot(self) -> Snapshot:
        return replace(self._mirror.snapshot(self._starts.placeholders()), refusals=self._starts.refusals())

    def unconfirmed_creates(self) -> dict[str, int]:
        return self._starts.unconfirmed_creates()

    def is_settled(self) -> bool:
        """Whether every create has had its answer."""
        return not self._starts.unanswered()

    def expire(self) -> None:
        """Make the next snapshot no older than this call."""
        self._mirror.expire()

    def apply(self, steps: Sequence[Step]) -> Applied:
        """Upkeep goes first and in order, since jobs need their back-end queues, and those their parents."""
        sync_steps = [step for step in steps if isinstance(step, SyncStep)]
        rest = [*self._starts.unanswered(), *(step for step in steps if not isinstance(step, SyncStep))]
        errors = [error for step in sync_steps for error in self._each(self._try, [step])] + self._each(self._try, rest)
        steps = [*sync_steps, *rest]
        self.retries.keep_only({job_of(step) for step, error in zip(steps, errors, strict=True) if error})
        done = [step for step, error in zip(steps, errors, strict=True) if error is None]
        return Applied(done, {job_of(step): error for step, error in zip(steps, errors, strict=True) if error})

    def release(self, workloads: Sequence[Workload]) -> dict[str, ReconcilerError]:
        """Take the finalizer off workloads whose outcome is safe. Returns the failures, by job id."""
        errors = self._each(self._release, workloads)
        return {workload.stamp.id: error for workload, error in zip(workloads, errors, strict=True) if error}

    def checkpoint(self) -> Checkpoint:
        return read_checkpoint(self.api, self._owner)

    def move_checkpoint(self, before: Checkpoint, commit: str | None) -> None:
        write_checkpoint(self.api, self._owner, before, commit)

    def close(self) -> None:
        self._mirror.close()
        self.api.close()

    def _each(self, write: Callable[[T], None], items: Sequence[T]) -> list[ReconcilerError | None]:
        def attempt(item: T) -> ReconcilerError | None:
            try:
                write(item)
            except (Rejected, Unreachable) as error:
                return error
            return None

        if min(self._writers, len(items)) <= 1:
            return [attempt(item) for item in items]
        with ThreadPoolExecutor(self._writers) as pool:
            return list(pool.map(attempt, items))

    def _try(self, step: Step) -> None:
        self.retries.check(job_of(step))
        try:
            self._take(step)
        except Unreachable as error:
            if self._backs_off:
                self.retries.failed(job_of(step), error)
            raise

    def _take(self, step: Step) -> None:
        match step:
            case SyncStep():
                self._keep_up(step)
            case Start():
                self._starts.start(step)
            case Complete(workload, rendered):
                self._starts.complete(Start(rendered, workload.stamp), workload.ref)
            case Halt():
                self._halt(step)
            case Hold(workload):
                self._hold(workload)
            case Stop(workload, mark):
                self._stop(workload, mark)
            case Evict(start, stops):
                self._starts.rehearse(start, [stop.workload for stop in stops])
                for stop in stops:
                    self._take(stop)
            case Update(workload, stamp, job):
                labels = _swap(workload.stamp.labels, job.labels) | {QUEUE_LABEL: stamp.queue}
                annotations = _swap(workload.stamp.annotations, job.annotations) | {STAMP_ANNOTATION: annotation(stamp)}
                self._patch(replace(workload.ref, version=""), {"labels": labels, "annotations": annotations})
            case CleanUp(workload):
                self._clean_up(workload)

    def _clean_up(self, workload: Workload) -> None:
        if workload.stamp.admitted:
            self._patch(workload.ref, handing_back(workload.stamp))
        else:
            self._delete(workload.ref, "Background")

    def _stop(self, workload: Workload, mark: Mark) -> None:
        """The version in the ref makes this fail if the job has ended by itself since the snapshot."""
        ref, notes = workload.ref, {MARK_ANNOTATION: annotation(mark)}
        if workload.stamp.admitted and workload.deleted is None:
            self._write(ref, partial(suspend, self.api, workload, notes))
            return
        # Without the finalizer, the workload would take its mark with it before any pass had read that.
        holding = self._holding(workload) if workload.lacks_finalizer and workload.deleted is None else {}
        if workload.mark is None or holding:
            self._patch(ref, {"annotations": notes} | holding)
        self._delete(ref, "Foreground")

    def _hold(self, workload: Workload) -> None:
        """One that skipped the line gets its stamp with the finalizer, and is seen as any other workload from then."""
        ref = workload.ref
        if not workload.stamp.skipped_line:
            self._patch(ref, self._holding(workload))
        elif (found := self.api.get(ref)) is None:
            self._mirror.note(ref, None)
        else:
            patch = admitting(adapter_of(ref.kind), found, workload.stamp, self._owner)
            self._patch(ref, patch["metadata"])

    def _holding(self, workload: Workload) -> Manifest:
        """The metadata that adds our finalizer. It replaces the whole list, so it must go with the ref's version."""
        view = self._mirror.workloads[workload.ref.kind].get(workload.ref.namespace, workload.ref.name)
        others = [each for each in view.finalizers if each != FINALIZER] if view else []
        return {"finalizers": [*others, FINALIZER]}

    def _halt(self, step: Halt) -> None:
        if step.note:
            self._patch(
                replace(step.workload.ref, version=""), {"annotations": {HALTED_ANNOTATION: annotation(step.note)}}
            )
        for ref in step.refs:
            self._write(ref, partial(self.api.patch, replace(ref, version=""), adapter_of(ref.kind).halting()))

    def _keep_up(self, step: SyncStep) -> None:
        ref = command_ref(step.ref) if step.verb in ("open", "close") else step.ref
        self._write(ref, lambda: keep_up(self.api, self._owner, step, self._starts.make_namespace))
        if ref != step.ref:
            self._mirror.note_command(step.ref)

    def _release(self, workload: Workload) -> None:
        # A merge patch replaces the whole list, so it goes with the version that the list was read from.
        for last_try in (False, True):
            view = self._mirror.workloads[workload.ref.kind].get(workload.ref.namespace, workload.ref.name)
            if not view or not view.workload or view.workload.ref.uid != workload.ref.uid or not view.workload.held:
                return
            metadata: Manifest = {"finalizers": [each for each in view.finalizers if each != FINALIZER]}
            try:
                self._patch(view.workload.ref, metadata)
                return
            except Outdated:
                if last_try:
                    raise

    def _patch(self, ref: Ref, metadata: Manifest) -> None:
        self._write(ref, lambda: self.api.patch(ref, {"metadata": metadata}))

    def _delete(self, ref: Ref, propagation: Propagation) -> None:
        self._write(ref, lambda: self.api.delete(replace(ref, version=""), propagation))

    def _write(self, ref: Ref, request: Callable[[], Manifest | None]) -> None:
        try:
            self._mirror.note(ref, request())
        except Rejected as rejection:
            if rejection.status not in (404, 409):
                raise
            self._mirror.note(ref, self.api.get(ref))
            raise Outdated(rejection.status, str(rejection)) from None


def _swap(old_keys: Iterable[str], new: Mapping[str, str]) -> dict[str, str | None]:
    return {**dict.fromkeys(old_keys), **new}
