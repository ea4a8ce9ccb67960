"""The objects that mirror queues in a gang scheduler: Volcano's Queues, and the scheduler plug-ins' ElasticQuotas."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from reconciler.model.clusters import qualified
from reconciler.model.diagnostics import Diagnostic, warning
from reconciler.model.objects import ASK_AGAIN_AFTER, ELASTIC_QUOTA, VOLCANO_QUEUE, Manifest, Ref
from reconciler.model.phases import FINAL
from reconciler.model.plan import SyncStep
from reconciler.model.queues import Queue, whole_guarantee
from reconciler.model.snapshot import ManagedObject
from reconciler.planning.context import Context
from reconciler.planning.lifecycle.attempts.outcomes import is_over
from reconciler.planning.lifecycle.types import JobDecision
from reconciler.planning.managed.types import Finding, LookAgain
from reconciler.planning.managed.volcano_tree import lowered, volcano_tree
from reconciler.workloads import backends
from reconciler.workloads.backends import VOLCANO_ROOT


def sync_backend_queues(cluster: str, jobs: Mapping[str, JobDecision], context: Context) -> Iterator[Finding]:
    """Create, correct and delete them. Nothing is deleted while a spec has an error, which may hide a queue."""
    objects = [
        each for each in context.snapshot.fixtures if each.cluster == cluster and each.ref.kind in backends.SETTINGS
    ]
    unwanted = {(each.ref.kind, each.ref.namespace, each.ref.name): each for each in objects}
    wanted = list(_wanted(cluster, objects, context))
    lowering = {step.ref.name: step for step in _lowering(objects, wanted, context)}
    yield from lowering.values()
    for ref, queue, settings in wanted:
        if qualified(cluster, str(ref.kind)) in context.snapshot.unserved:
            yield LookAgain(context.now + ASK_AGAIN_AFTER)
            yield _warning(queue, f"the cluster does not serve {ref.kind}")
            continue
        found = unwanted.pop((ref.kind, ref.namespace, ref.name), None)
        if foreign := _foreign_rival(ref, found, objects):
            kind, name = foreign.ref.kind.kind, foreign.ref.name
            yield _warning(queue, f"{kind} {name} is not this repository's, and is left as it is")
        elif found is None:
            yield SyncStep("create", ref, f"it mirrors queue {queue.name}", {"spec": settings})
        else:
            earlier = lowering.get(ref.name) if ref.kind == VOLCANO_QUEUE else None
            yield from _corrections(found, queue, settings, earlier, jobs, context)
    for each in unwanted.values():
        if (
            each.ours
            and each.deleted is None
            and not context.specs.has_errors
            and not _is_in_use(each.ref, jobs, context)
        ):
            yield SyncStep("delete", each.ref, "no queue is mirrored to it any more")


def _wanted(cluster: str, objects: Sequence[ManagedObject], context: Context) -> Iterator[tuple[Ref, Queue, Manifest]]:
    """Each object that the cluster's queues call for, parents first, with its queue and its settings."""
    policy, chain = context.policy, context.policy.tree.chain
    by_namespace: dict[str, list[Queue]] = {}
    # A Volcano Queue with children takes no jobs, so one that is not ours must not be given any.
    foreign = {each.ref.name for each in objects if each.ref.kind == VOLCANO_QUEUE and not each.ours}
    here = {link.name: link for each in policy.queues.values() if each.cluster == cluster for link in chain(each.name)}
    ordered = sorted(map(_without_flavors, here.values()), key=lambda queue: (len(chain(queue.name)), queue.name))
    not_ours = {*foreign, VOLCANO_ROOT}
    tree = volcano_tree({q.name: q for q in ordered if q.backend == "volcano" and q.name not in not_ours})
    for queue in ordered:
        if queue.backend == "volcano":
            settings = tree.get(queue.name) or backends.volcano_settings(queue, VOLCANO_ROOT, queue.max, queue.min)
            yield Ref(VOLCANO_QUEUE, "", queue.name), queue, settings
        elif queue.backend == "elastic-quota" and queue.name not in policy.parents and queue.name not in policy.renames:
            by_namespace.setdefault(queue.namespace, []).append(queue)
    offered = {name for node in context.snapshot.nodes for name in node.allocatable} if by_namespace else set()
    for namespace, queues in by_namespace.items():
        ref = Ref(ELASTIC_QUOTA, namespace, backends.ELASTIC_QUOTA_NAME)
        yield ref, queues[0], backends.elastic_quota_settings(queues, offered)


def _without_flavors(queue: Queue) -> Queue:
    """The queue as a back end is told of it, which knows no flavors: with the sum of their guarantees as its `min`.

    Their `max` is left to the reconciler. ElasticQuotas admit no more than the sum of all mins, so there a resource
    that some flavor has no `min` of gets none.
    """
    if not queue.flavors:
        return queue
    least = whole_guarantee(queue)
    if queue.backend == "elastic-quota":
        in_all = {name for name in least if all(name in quota.min for quota in queue.flavors)}
        least = {**queue.min, **{name: least[name] for name in in_all}}
    return replace(queue, min=least)


def _lowering(
    objects: Sequence[ManagedObject], wanted: Sequence[tuple[Ref, Queue, Manifest]], context: Context
) -> Iterator[SyncStep]:
    """The steps that make room in a tree of Volcano Queues for the changes that follow. A lone Queue needs none."""
    ours = {each.ref.name: each for each in objects if each.ref.kind == VOLCANO_QUEUE and each.ours}
    found = {name: each.settings for name, each in ours.items()}
    goals = {ref.name: settings for ref, _, settings in wanted if ref.kind == VOLCANO_QUEUE}
    if context.specs.has_errors:
        # An error may hide a queue, whose object then keeps its amounts.
        goals = {name: {"parent": VOLCANO_ROOT, **each} for name, each in found.items()} | goals
    parents = {each.get("parent") for each in found.values()}
    for name, amounts in lowered(found, goals).items():
        if name in parents or found[name].get("parent") in found:
            patch = {key: _replacing(found[name].get(key), value) for key, value in amounts.items()}
            yield SyncStep("update", ours[name].ref, f"its {', '.join(patch)} had to be lowered", {"spec": patch})


def _foreign_rival(ref: Ref, found: ManagedObject | None, objects: Sequence[ManagedObject]) -> ManagedObject | None:
    """Another owner's object that is in the way: one of the same name, or any ElasticQuota in the same namespace."""
    if found and not found.ours:
        return found
    quotas = (each for each in objects if each.ref.kind == ELASTIC_QUOTA and not each.ours)
    return next((each for each in quotas if each.ref.namespace == ref.namespace), None)


def _corrections(
    found: ManagedObject,
    queue: Queue,
    settings: Manifest,
    earlier: SyncStep | None,
    jobs: Mapping[str, JobDecision],
    context: Context,
) -> Iterator[Finding]:
    """What makes one of our objects match its queue: first its settings, then whether it is open.

    `earlier` is a step of the same pass that changes some of its settings for the time being.
    """
    changed = earlier.body["spec"] if earlier else {}
    differing = [k for k, value in settings.items() if k in changed or not backends.holds(found.settings.get(k), value)]
    if differing:
        names = ", ".join(differing)
        if context.policy.queues == {name: record.spec for name, record in context.records.queues.items()}:
            yield _warning(queue, f"the {names} of its {found.ref.kind.kind} had drifted, and is put right")
        patch = {key: _replacing(changed.get(key, found.settings.get(key)), settings[key]) for key in differing}
        yield SyncStep("update", found.ref, f"its {names} did not match queue {queue.name}", {"spec": patch})
    elif found.state == "Commanded":
        yield LookAgain(context.now + ASK_AGAIN_AFTER)
    elif found.ref.kind == VOLCANO_QUEUE and found.state:
        # Volcano refuses a new PodGroup in a closed queue, so it stays open for the jobs that may yet need one.
        closed = any(link.state == "closed" for link in context.policy.tree.chain(queue.name))
        closed = closed and not _has_live_jobs(queue.name, jobs, context)
        if closed != (found.state in ("Closing", "Closed")):
            why = f"queue {queue.name} is closed" if closed else f"queue {queue.name} is open, or has jobs left"
            yield SyncStep("close" if closed else "open", found.ref, why)


def _replacing(found: object, wanted: object) -> object:
    """A merge patch that replaces a value. A key that a map should lose has to be set to null."""
    return dict.fromkeys(found) | wanted if isinstance(found, dict) and isinstance(wanted, dict) else wanted


def _has_live_jobs(queue: str, jobs: Mapping[str, JobDecision], context: Context) -> bool:
    """True if a job waits or runs in the queue or below it. A new job that has an error does not count."""
    queues = {each.row.queue for each in jobs.values() if each.record and each.row and each.row.phase not in FINAL}
    return any(link.name == queue for name in queues for link in context.policy.tree.chain(name))


def _is_in_use(ref: Ref, jobs: Mapping[str, JobDecision], context: Context) -> bool:
    """True if a running job, or another Volcano Queue, still needs an object that no queue calls for."""
    if ref.namespace:
        return any(each.allocations and job_id.startswith(f"{ref.namespace}/") for job_id, each in jobs.items())
    has_children = any(each.settings.get("parent") == ref.name for each in context.snapshot.fixtures)
    stamps = (workload.stamp for workload in context.snapshot.workloads.values() if not is_over(workload))
    return has_children or any(ref.name in (stamp.queue, stamp.first_queue) for stamp in stamps)


def _warning(queue: Queue, message: str) -> Diagnostic:
    return warning(queue.file, queue.line, f"queue {queue.name}: {message}")
