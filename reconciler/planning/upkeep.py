"""The objects that outlive jobs, kept as Git says: back-end queues, and the storage of Volumes."""

from collections.abc import Iterator
from dataclasses import replace

from reconciler.model.clusters import qualified
from reconciler.model.diagnostics import warning
from reconciler.model.objects import (
    ASK_AGAIN_AFTER,
    CLAIM,
    ELASTIC_QUOTA,
    ON_REMOVE_ANNOTATION,
    QUEUE_UNIT,
    VOLCANO_QUEUE,
    Manifest,
    Ref,
)
from reconciler.model.phases import FINAL
from reconciler.model.plan import SyncStep
from reconciler.model.queues import Queue
from reconciler.model.snapshot import ManagedObject
from reconciler.model.times import MINUTE
from reconciler.planning.draft import Draft
from reconciler.planning.outcomes import is_over
from reconciler.planning.queue_units import keep_units
from reconciler.workloads import backends

STUCK_AFTER = MINUTE


def keep_up(draft: Draft) -> None:
    """Nothing is deleted while any spec has an error: what is missing may only be unreadable."""
    for cluster in () if draft.specs.halted else draft.snapshot.identities:
        first = len(draft.steps)
        _keep_up(draft, cluster)
        keep_units(draft, cluster)
        draft.steps[first:] = [
            replace(step, cluster=cluster) for step in draft.steps[first:] if isinstance(step, SyncStep)
        ]


def _fixtures(draft: Draft, cluster: str) -> Iterator[ManagedObject]:
    return (each for each in draft.snapshot.fixtures if each.cluster == cluster and each.ref.kind != QUEUE_UNIT)


def _keep_up(draft: Draft, cluster: str) -> None:
    may_delete = not any(diagnostic.severity == "error" for diagnostic in draft.specs.diagnostics)
    seen = {(f.ref.kind, f.ref.namespace, f.ref.name): f for f in _fixtures(draft, cluster)}
    for ref, queue, settings in _wanted(draft, cluster):
        if qualified(cluster, str(ref.kind)) in draft.snapshot.unserved:
            draft.is_due(draft.now + ASK_AGAIN_AFTER)
            _warn(draft, queue, f"the cluster does not serve {ref.kind}")
        else:
            _mirror(draft, ref, queue, settings, seen.pop((ref.kind, ref.namespace, ref.name), None))
    for fixture in (each for each in seen.values() if each.ours):
        if fixture.ref.kind not in backends.SETTINGS:
            # Unlike a queue, a Volume has no record to say that a file which no longer parses was its own.
            _keep_storage(draft, fixture, may_delete and not draft.specs.unreadable)
        elif may_delete and fixture.deleted is None and not _is_in_use(draft, fixture.ref):
            draft.steps.append(SyncStep("delete", fixture.ref, "no queue is mirrored to it any more"))


def _wanted(draft: Draft, cluster: str) -> Iterator[tuple[Ref, Queue, Manifest]]:
    by_namespace: dict[str, list[Queue]] = {}
    # A Volcano Queue with children takes no jobs, so one that is not ours must not be given any.
    foreign = {f.ref.name for f in _fixtures(draft, cluster) if f.ref.kind == VOLCANO_QUEUE and not f.ours}
    here = {link.name: link for q in draft.queues.values() if q.cluster == cluster for link in draft.tree.chain(q.name)}
    for queue in sorted(here.values(), key=lambda queue: (len(draft.tree.chain(queue.name)), queue.name)):
        if queue.backend == "volcano":
            parent = None if queue.parent in foreign else draft.queues.get(queue.parent or "")
            yield Ref(VOLCANO_QUEUE, "", queue.name), queue, backends.volcano_settings(queue, parent)
        elif queue.backend == "elastic-quota" and queue.name not in draft.parents and queue.name not in draft.renames:
            by_namespace.setdefault(queue.namespace, []).append(queue)
    offered = {name for node in draft.snapshot.nodes for name in node.allocatable} if by_namespace else set()
    for namespace, queues in by_namespace.items():
        ref = Ref(ELASTIC_QUOTA, namespace, backends.ELASTIC_QUOTA_NAME)
        yield ref, queues[0], backends.elastic_quota_settings(queues, offered)


def _mirror(draft: Draft, ref: Ref, queue: Queue, settings: Manifest, fixture: ManagedObject | None) -> None:
    others = (f for f in _fixtures(draft, queue.cluster) if f.ref.kind == ELASTIC_QUOTA and not f.ours)
    rival = next((f for f in others if f.ref.namespace == ref.namespace), None)
    if foreign := (fixture if fixture and not fixture.ours else rival):
        _warn(
            draft, queue, f"{foreign.ref.kind.kind} {foreign.ref.name} is not this repository's, and is left as it is"
        )
    elif fixture is None:
        draft.steps.append(SyncStep("create", ref, f"it mirrors queue {queue.name}", {"spec": settings}))
    elif differing := [key for key, value in settings.items() if not backends.holds(fixture.settings.get(key), value)]:
        why = f"its {', '.join(differing)} did not match queue {queue.name}"
        if draft.queues == {name: record.spec for name, record in draft.records.queues.items()}:
            _warn(draft, queue, f"the {', '.join(differing)} of its {ref.kind.kind} had drifted, and is put right")
        patch = {key: _replacing(fixture.settings.get(key), settings[key]) for key in differing}
        draft.steps.append(SyncStep("update", fixture.ref, why, {"spec": patch}))
    elif fixture.state == "Commanded":
        draft.is_due(draft.now + ASK_AGAIN_AFTER)
    elif ref.kind == VOLCANO_QUEUE and fixture.state:
        # Volcano refuses a new PodGroup in a closed queue, so it stays open for the jobs that may yet need one.
        closed = any(link.state == "closed" for link in draft.tree.chain(queue.name))
        closed = closed and not _has_live_jobs(draft, queue.name)
        if closed != (fixture.state in ("Closing", "Closed")):
            why = f"queue {queue.name} is closed" if closed else f"queue {queue.name} is open, or has jobs left"
            draft.steps.append(SyncStep("close" if closed else "open", fixture.ref, why))


def _replacing(found: object, wanted: object) -> object:
    return dict.fromkeys(found) | wanted if isinstance(found, dict) and isinstance(wanted, dict) else wanted


def _has_live_jobs(draft: Draft, queue: str) -> bool:
    """A job that was refused as new has a row and no record."""
    queues = {row.queue for row in draft.rows.values() if row.phase not in FINAL and draft.record(row.id)}
    return any(link.name == queue for name in queues for link in draft.tree.chain(name)) or queue in queues


def _is_in_use(draft: Draft, ref: Ref) -> bool:
    if ref.namespace:
        return any(job.id.startswith(f"{ref.namespace}/") for job in draft.running)
    has_children = any(fixture.settings.get("parent") == ref.name for fixture in draft.snapshot.fixtures)
    stamps = (workload.stamp for workload in draft.snapshot.workloads.values() if not is_over(workload))
    return has_children or any(ref.name in (stamp.queue, stamp.first_queue) for stamp in stamps)


def _keep_storage(draft: Draft, fixture: ManagedObject, may_delete: bool) -> None:
    name, on_remove = fixture.settings["volume"], fixture.settings["onRemove"]
    volumes = draft.specs.shared.volumes
    if name is None:
        # Something else made it, with labels that it copied from a workload.
        return
    if fixture.deleted is not None:
        if fixture.ref.kind == CLAIM and draft.is_due(fixture.deleted + STUCK_AFTER):
            _unstick(draft, fixture)
    elif volume := volumes.get(name):
        if volume.on_remove != on_remove:
            patch = {"metadata": {"annotations": {ON_REMOVE_ANNOTATION: volume.on_remove}}}
            draft.steps.append(
                SyncStep("update", fixture.ref, f"Volume {name} has onRemove: {volume.on_remove}", patch)
            )
    elif may_delete and on_remove == "delete" and name not in volumes and not _is_needed(draft, fixture, name):
        draft.steps.append(SyncStep("delete", fixture.ref, f"Volume {name} was removed, with onRemove: delete"))


def _is_needed(draft: Draft, fixture: ManagedObject, volume: str) -> bool:
    """A PersistentVolume goes after the claims, and another Volume may have taken a claim over by name."""
    if fixture.ref.kind != CLAIM:
        return any(f.ref.kind == CLAIM and f.settings["volume"] == volume for f in draft.snapshot.fixtures)
    if any(other and other.claim == fixture.ref.name for other in draft.specs.shared.volumes.values()):
        return True
    return any(volume in each.stamp.volumes and not is_over(each) for each in draft.snapshot.workloads.values())


def _unstick(draft: Draft, fixture: ManagedObject) -> None:
    ref = fixture.ref
    if fixture.state == "Unused":
        draft.steps.append(SyncStep("release", ref, "it was stuck on its finalizer, and no pod uses it"))
    else:
        why = "a pod still uses it" if fixture.state == "InUse" else "a finalizer that is not Kubernetes' own holds it"
        draft.diagnostics.add(warning(".", 1, f"claim {ref.namespace}/{ref.name} is being deleted, and {why}"))


def _warn(draft: Draft, queue: Queue, message: str) -> None:
    draft.diagnostics.add(warning(queue.file, queue.line, f"queue {queue.name}: {message}"))
