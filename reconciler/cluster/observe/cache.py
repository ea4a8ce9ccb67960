"""Everything that is observed of a cluster, listed once or kept current by watches, and the snapshot made from it."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from reconciler.cluster.api import Api, Query
from reconciler.cluster.execute.managed_objects import command_ref, fixture_view, with_use
from reconciler.cluster.observe import views
from reconciler.cluster.observe.assembly import with_leftover_pods, with_parts
from reconciler.cluster.observe.informer import Informer
from reconciler.cluster.observe.pod_views import AttemptKey, PodView, Tag, pod_view
from reconciler.model.objects import (
    ASK_AGAIN_AFTER,
    BARE_POD_LABEL,
    CLAIM,
    ELASTIC_QUOTA,
    EVENT,
    LIMIT_RANGE,
    NAMESPACE,
    NODE,
    OWNER_LABEL,
    PERSISTENT_VOLUME,
    POD,
    QUEUE_UNIT,
    RUNTIME_CLASS,
    SYSTEM_NAMESPACE,
    VOLCANO_COMMAND,
    VOLCANO_QUEUE,
    Kind,
    Manifest,
    Ref,
    dig,
)
from reconciler.model.phases import Phase
from reconciler.model.pods import Amounts, amounts
from reconciler.model.quantities import UNIT, add_into, larger
from reconciler.model.snapshot import ManagedObject, Pod, Snapshot, Submission, Workload, newest
from reconciler.workloads.registry import adapters

T = TypeVar("T")


class ClusterCache:
    def __init__(self, api: Api, owner: str, clock: Callable[[], int], on_change: Callable[[], None] | None) -> None:
        """With `on_change`, the cluster is watched, and it is called whenever the snapshot would differ."""
        self._api, self._owner, self._on_change = api, owner, on_change
        self._clock = clock
        self._whole: dict[str, tuple[object, Workload]] = {}
        self._generations = (0, 0)
        self._tag_keys = frozenset(key for adapter in adapters() for key in adapter.pod_labels)
        self._feeds: list[Informer[Any]] = []
        # Workloads are listed before pods, so that no workload is seen to have ended with its pods still to come.
        self.workloads = {
            adapter.kind: self._store(
                Query(adapter.kind, labels=adapter.selector), partial(views.workload_view, owner, adapter)
            )
            for adapter in adapters()
        }
        self._pods = self._store(Query(POD), self._pod_view)
        self._disrupted: dict[tuple[AttemptKey, str], Pod] = {}
        """A drained pod may be gone before a pass sees it, and its workload then looks like any failure.

        By attempt and controller.
        """
        self.namespaces = self._store(Query(NAMESPACE), views.namespace_view)
        self._nodes = self._store(Query(NODE), views.node_view)
        self._limit_ranges = self._store(Query(LIMIT_RANGE), views.limit_range_view)
        self._runtime_classes = self._store(Query(RUNTIME_CLASS), views.runtime_class_view)
        self._events = self._store(Query(EVENT, fields="reason=FailedCreate"), views.event_view)
        ours = f"{OWNER_LABEL}={owner}"
        queries = (
            Query(VOLCANO_QUEUE),
            Query(ELASTIC_QUOTA),
            Query(QUEUE_UNIT),
            Query(CLAIM, labels=ours),
            Query(PERSISTENT_VOLUME, labels=ours),
        )
        self._fixtures = {query.kind: self._store(query, partial(fixture_view, owner, query.kind)) for query in queries}
        self._commands = self._store(Query(VOLCANO_COMMAND, labels=ours), lambda _: True)
        self._commanded: dict[str, tuple[str, int]] = {}
        """Each queue's state when it was last given a command, and until when Volcano is left to act on that."""
        self._written: dict[Kind, Informer[Any]] = {
            **self.workloads,
            **self._fixtures,
            NAMESPACE: self.namespaces,
            VOLCANO_COMMAND: self._commands,
        }

    def snapshot(self, unanswered: Iterable[Workload]) -> Snapshot:
        """Raises Unreachable rather than return a snapshot that may be stale."""
        self._refresh()
        self._generations = self._nodes.generation, self.namespaces.generation
        workloads, taken, copies = {workload.stamp.id: workload for workload in unanswered}, set(), set()
        parts: dict[AttemptKey, list[Workload]] = {}
        submitted: list[views.WorkloadView] = []
        tags: dict[Tag, str] = {}
        for kind, store in self.workloads.items():
            for (namespace, name), view in store.values().items():
                copies.add(view.copy)
                if (workload := view.workload) is None or workload.stamp.admitted:
                    taken.add(f"{kind} {namespace}/{name}")
                if workload is None:
                    submitted += [view] if view.submission else []
                elif view.part:
                    parts.setdefault(_attempt(workload), []).append(workload)
                else:
                    workloads[workload.stamp.id] = newest(workloads.get(workload.stamp.id), workload)
                    tags |= dict.fromkeys(view.tags, workload.stamp.id)
        pod_views = self._pods.values().values()
        pods, foreign = self._sort_pods(pod_views, workloads, copies - {""}, tags)
        troubles = {uid: message for uid, _, message in sorted(self._events.values().values())}
        for key, workload in workloads.items():
            if workload.stamp.parts and workload.ref.uid:
                members = sorted(parts.get(_attempt(workload), ()), key=lambda part: part.ref.name)
                members = [replace(part, trouble=troubles.get(part.ref.uid, "")) for part in members]
                workloads[key] = with_parts(replace(workload, pods=tuple(pods.get(key, ()))), members)
        self._whole = {key: self._unchanged(key, w, pods.get(key, []), troubles) for key, w in workloads.items()}
        system = self.namespaces.get("", "kube-system")
        return Snapshot(
            owner=self._owner,
            identities={"": system.uid if system else ""},
            nodes=tuple(node for _, node in sorted(self._nodes.values().items())),
            foreign=foreign,
            workloads={key: whole for key, (_, whole) in self._whole.items()},
            default_requests=self._default_requests(),
            runtime_classes={name: value for (_, name), value in self._runtime_classes.values().items()},
            submissions=_by_id(_submissions(submitted, pod_views), workloads),
            taken=frozenset(taken),
            unserved=frozenset(str(feed.query.kind) for feed in self._feeds if not feed.served),
            fixtures=tuple(
                self._fixture(f) for feed in self._fixtures.values() for _, f in sorted(feed.values().items())
            ),
        )

    def note(self, ref: Ref, reply: Manifest | None) -> None:
        """Take in the reply to a write. None: the object is gone."""
        if (store := self._written.get(ref.kind)) is None:
            return
        if ref.kind == POD and (known := self._pods.get(ref.namespace, ref.name)) and known.submission:
            if reply is None:
                self._pods.forget(ref.namespace, ref.name, ref.uid)
                return
            self._pods.update(reply)
            if dig(reply, "metadata", "labels", BARE_POD_LABEL) is None:
                return
        # The patch that removes the last finalizer answers with the object, although it is gone by then.
        metadata = reply["metadata"] if reply else {}
        kept = metadata.get("finalizers") or metadata.get("deletionGracePeriodSeconds")
        if reply is None or (metadata.get("deletionTimestamp") and not kept):
            store.forget(ref.namespace, ref.name, ref.uid)
        else:
            store.update(reply)

    def note_command(self, queue: Ref) -> None:
        """Volcano deletes a command before it acts on it, and may then decline to."""
        if fixture := self._fixtures[VOLCANO_QUEUE].get("", queue.name):
            self._commanded[queue.name] = fixture.state, self._clock() + ASK_AGAIN_AFTER

    def expire(self) -> None:
        """List everything again before the next snapshot."""
        for feed in self._feeds:
            feed.expire()

    def close(self) -> None:
        for feed in self._feeds:
            feed.close()

    def _pod_view(self, manifest: Manifest) -> PodView | None:
        view = pod_view(self._owner, self._tag_keys, manifest)
        if view is None or view.attempt is None:
            return view
        key = view.attempt, view.controller
        if view.pod.disrupted:
            self._disrupted[key] = view.pod
        elif (known := self._disrupted.get(key)) and known.name == view.pod.name:
            # Kubernetes takes the condition back from a pod that was not deleted after all.
            self._disrupted.pop(key, None)
        return view

    def _store(self, query: Query, reduce: Callable[[Manifest], T | None]) -> Informer[T]:
        self._feeds.append(feed := Informer(self._api, query, reduce, self._on_change))
        return feed

    def _refresh(self) -> None:
        now = self._clock()
        for feed in self._feeds:
            if feed.is_due(now):
                feed.refresh(now)

    def _fixture(self, fixture: ManagedObject) -> ManagedObject:
        if fixture.ref.kind != VOLCANO_QUEUE:
            return with_use(self._api, fixture)
        state, until = self._commanded.get(fixture.ref.name, ("", 0))
        if state != fixture.state or until <= self._clock():
            self._commanded.pop(fixture.ref.name, None)
        pending = self._commands.get(SYSTEM_NAMESPACE, command_ref(fixture.ref).name)
        return replace(fixture, state="Commanded") if pending or fixture.ref.name in self._commanded else fixture

    def _sort_pods(
        self,
        pod_views: Iterable[PodView],
        workloads: Mapping[str, Workload],
        copies: set[str],
        tagged: Mapping[Tag, str],
    ) -> tuple[dict[str, list[Pod]], dict[str, dict[str, int]]]:
        """The pods of each workload, and what all other pods take of each node."""
        attempts = set(map(_attempt, workloads.values()))
        own: dict[str, list[Pod]] = {}
        others: Counter[tuple[str, Amounts]] = Counter()
        for attempt, controller, pod, tags, _ in pod_views:
            if attempt and attempt in attempts and controller not in copies:
                own.setdefault(attempt[0], []).append(pod)
            elif job_id := tags and tagged and next(filter(None, map(tagged.get, tags)), None):
                own.setdefault(job_id, []).append(pod)
            elif pod.node and pod.live:
                others[pod.node, pod.cost] += 1
        for (attempt, controller), pod in list(self._disrupted.items()):
            if attempt not in attempts or controller in copies:
                self._disrupted.pop((attempt, controller), None)
            elif all(each.name != pod.name for each in own.setdefault(attempt[0], [])):
                own[attempt[0]].append(replace(pod, phase="Failed") if pod.live else pod)
        foreign: dict[str, dict[str, int]] = {}
        for (node, cost), count in others.items():
            add_into(foreign.setdefault(node, {}), {**dict(cost), "pods": UNIT}, count)
        return own, foreign

    def _unchanged(
        self, job_id: str, workload: Workload, pods: list[Pod], troubles: Mapping[str, str]
    ) -> tuple[object, Workload]:
        """The same object as in the last snapshot, if it is made of the same, so that a pass can skip it."""
        inputs = workload, pods, troubles.get(workload.ref.uid), self._generations
        last = self._whole.get(job_id)
        return last if last and last[0] == inputs else (inputs, self._complete(workload, pods, troubles))

    def _complete(self, workload: Workload, pods: list[Pod], troubles: Mapping[str, str]) -> Workload:
        # A terminating namespace may lose its pods before their workloads are marked as deleted.
        namespace = self.namespaces.get("", workload.ref.namespace)
        times = [time for time in (workload.deleted, namespace and namespace.deleted) if time]
        chosen = workload.stamp.placement.values() if workload.stamp.pinned else ()
        nodes = (self._nodes.get("", name) for names in chosen for name in names)
        whole = replace(
            workload,
            lost_node=any(node is None or not node.usable for node in nodes),
            pods=tuple(sorted(pods, key=lambda pod: pod.name)),
            deleted=min(times, default=None) if workload.ref.uid else None,
            trouble=troubles.get(workload.ref.uid, workload.trouble) if workload.ref.uid else "",
        )
        return whole if whole.stamp.parts else with_leftover_pods(whole)

    def _default_requests(self) -> dict[str, Amounts]:
        # Which of several LimitRanges gives a default is not defined, so the larger is charged.
        defaults: dict[str, Amounts] = {}
        for (namespace, _), requests in self._limit_ranges.values().items():
            defaults[namespace] = amounts(larger(dict(defaults.get(namespace, ())), dict(requests)))
        return defaults


def _submissions(submitted: Iterable[views.WorkloadView], pod_views: Collection[PodView]) -> Iterator[Submission]:
    """The labelled workloads and bare pods. One that has failed comes with the pods that tell why."""
    failed: dict[Tag, list[Pod]] = {}
    for view in pod_views:
        if view.submission:
            yield replace(view.submission, pods=(view.pod,)) if view.pod.phase == "Failed" else view.submission
        elif view.pod.phase == "Failed":
            for tag in view.tags:
                failed.setdefault(tag, []).append(view.pod)
    for each in submitted:
        if each.submission and each.submission.progress.phase is Phase.FAILED:
            pods = sorted((pod for tag in each.tags for pod in failed.get(tag, ())), key=lambda pod: pod.name)
            yield replace(each.submission, pods=tuple(pods))
        elif each.submission:
            yield each.submission


def _by_id(submissions: Iterable[Submission], workloads: Mapping[str, Workload]) -> dict[str, Submission]:
    """Without those whose release has been sent and not answered."""
    found: dict[str, Submission] = {}
    for each in sorted(submissions, key=lambda each: (each.created, each.ref.uid)):
        job_id = f"{each.ref.namespace}/{each.ref.name}"
        sent = workloads.get(job_id)
        unanswered = sent and sent.stamp.admitted and sent.ref == replace(each.ref, uid="", version="")
        # Pods are watched twice, so a bare Pod that has just been stamped may still show as it was.
        if not unanswered and not (sent and sent.ref.uid == each.ref.uid):
            found[f"{job_id} {each.ref.uid}" if job_id in found else job_id] = each
    return found


def _attempt(workload: Workload) -> AttemptKey:
    return workload.stamp.id, str(workload.stamp.run), str(workload.stamp.attempt)
