"""The cache of one cluster's objects, listed once or kept current by watches, and the snapshot made from it."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from reconciler.cluster.api import Api, Query
from reconciler.cluster.observe import views
from reconciler.cluster.observe.adoptables import Adoptables
from reconciler.cluster.observe.assembly import with_leftover_pods, with_parts
from reconciler.cluster.observe.devices.observer import DeviceObserver
from reconciler.cluster.observe.disruption_budgets import budget_view
from reconciler.cluster.observe.informer import Informer
from reconciler.cluster.observe.limit_ranges import by_namespace, limit_range_view
from reconciler.cluster.observe.mutations import PodDefaults
from reconciler.cluster.observe.pods.node_loss import with_node_loss
from reconciler.cluster.observe.pods.pod_events import POD_WARNINGS, PodEvent, add_causes, pod_event_view
from reconciler.cluster.observe.pods.pod_history import DisruptedPods, PodHistory, as_first_seen
from reconciler.cluster.observe.pods.pod_views import AttemptKey, PodView, Tag, pod_view
from reconciler.cluster.observe.resource_quotas import QuotaObserver
from reconciler.cluster.observe.runtimes import RuntimeObserver, view_for_runtimes
from reconciler.cluster.observe.tolerations import TolerationProbe
from reconciler.cluster.observe.unread import set_aside_of, stand_in_for
from reconciler.cluster.observe.volumes import VolumeObserver
from reconciler.model.containment import SetAside, contain
from reconciler.model.disruption_budgets import DRAINS_NOT_BLOCKED
from reconciler.model.limit_ranges import LimitRange
from reconciler.model.objects import (
    ASK_AGAIN_AFTER,
    BARE_POD_LABEL,
    CLAIM,
    DISRUPTION_BUDGET,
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
from reconciler.model.pod_traits import PodTraits
from reconciler.model.pods import Amounts
from reconciler.model.quantities import UNIT, add_into
from reconciler.model.snapshot import ManagedObject, Pod, Snapshot, Submission, Workload, by_job_id
from reconciler.workloads.registry import adapters

T = TypeVar("T")


class ClusterCache:
    """Holds an informer for each kind that decisions depend on, and joins their objects into a snapshot."""

    def __init__(self, api: Api, owner: str, clock: Callable[[], int], on_change: Callable[[], None] | None) -> None:
        """With `on_change`, the cluster is watched, and it is called whenever the snapshot would differ."""
        self._api, self._owner, self._clock, self._on_change = api, owner, clock, on_change
        self._tag_keys = frozenset(key for adapter in adapters() for key in adapter.pod_labels)
        self.on_pod_ending: Callable[[str, PodView], None] = lambda namespace, view: None
        """Called, on the watch's thread, with each report of a pod that may be a job's and has ended or is deleted."""
        self._informers: list[Informer[Any]] = []
        """Every informer, in the order in which they list."""
        # Workloads are listed before pods, so that no workload is seen to have ended with its pods still to come.
        self.workloads = {
            adapter.kind: self._add_informer(
                Query(adapter.kind, labels=adapter.selector),
                partial(view_for_runtimes, owner, adapter),
                adapter.if_refused,
            )
            for adapter in adapters()
        }
        self._pods = self._add_informer(Query(POD), self._reduce_pod)
        self.runtimes = RuntimeObserver(owner, self.workloads, self._add_informer)
        self.adoptables = Adoptables(api, owner, self.workloads, self._pods, self.runtimes.attached)
        self.namespaces = self._add_informer(Query(NAMESPACE), views.namespace_view)
        self._nodes = self._add_informer(Query(NODE), views.node_view)
        self._limit_ranges = self._add_informer(Query(LIMIT_RANGE), limit_range_view)
        self._devices = DeviceObserver(self._add_informer, owner)
        self.quotas = QuotaObserver(self._add_informer)
        self._volumes = VolumeObserver(self._add_informer)
        self._tolerations = TolerationProbe(api, on_change)
        self.last = Snapshot()
        """The last snapshot."""
        self._runtime_classes = self._add_informer(Query(RUNTIME_CLASS), views.runtime_class_view)
        self._events = self._add_informer(Query(EVENT, fields="reason=FailedCreate"), views.event_view)
        self._pod_events = self._add_informer(POD_WARNINGS, self._reduce_pod_event)
        self._history, self._disrupted = PodHistory(), DisruptedPods()
        ours = f"{OWNER_LABEL}={owner}"
        managed = (
            Query(VOLCANO_QUEUE),
            Query(ELASTIC_QUOTA),
            Query(QUEUE_UNIT),
            Query(CLAIM, labels=ours),
            Query(PERSISTENT_VOLUME, labels=ours),
        )
        self._managed = {
            query.kind: self._add_informer(query, partial(views.managed_object_view, owner, query.kind))
            for query in managed
        }
        budgets = self._add_informer(Query(DISRUPTION_BUDGET), partial(budget_view, owner), DRAINS_NOT_BLOCKED)
        self._managed[DISRUPTION_BUDGET] = budgets
        self._commands = self._add_informer(Query(VOLCANO_COMMAND, labels=ours), lambda _: True)
        self._written: dict[Kind, Informer[Any]] = {
            **self.workloads,
            **self._managed,
            NAMESPACE: self.namespaces,
            VOLCANO_COMMAND: self._commands,
        }
        """The informers of the kinds that we write to, which also take the replies to those writes."""
        self._commanded: dict[str, tuple[str, int]] = {}
        """Each Volcano queue's state when it was last given a command, and until when Volcano is left to act on it."""
        self._joined: dict[str, tuple[object, Workload]] = {}
        """Each workload of the last snapshot, by job id, with the inputs that it was made from."""

    def snapshot(self, unanswered: Iterable[Workload]) -> Snapshot:
        """Returns the cluster's state. Raises Unreachable rather than return a snapshot that may be stale.

        `unanswered` are the placeholders of the creates that have been sent and have no answer yet.
        """
        now = self._clock()
        for informer in self._informers:
            if informer.is_due(now):
                informer.refresh(now)
            informer.forget_recovered()
        self.runtimes.start_if_served(now)
        generations = self._nodes.generation, self.namespaces.generation
        index = _WorkloadIndex(unanswered, self.workloads)
        all_pods = self._pods.values()
        add_causes(all_pods, self._pod_events.values().values())
        pod_views = all_pods.values()
        pods, foreign, foreign_pods = self._assign_pods(pod_views, index)
        nodes = tuple(node for _, node in sorted(self._nodes.values().items()))
        nodes, pods, devices, of_claims = self._devices.observe(nodes, pods, all_pods)
        workloads, unjoined = self._join_workloads(index, pods, generations)
        limit_ranges = by_namespace(self._limit_ranges.values())
        default_limits = {namespace: each.limits for namespace, each in limit_ranges.items()}
        quotas, workloads = self.quotas.observe(all_pods, workloads, default_limits, now, of_claims)
        submitted = self.runtimes.completed(index.submitted)
        submissions = (each for each in _submissions(submitted, pod_views) if not _is_admitted(each, workloads))
        system = self.namespaces.get("", "kube-system")
        managed = (each for informer in self._managed.values() for _, each in sorted(informer.values().items()))
        added_tolerations = self._tolerations.ask(nodes, generations[0], now, self._devices.resources())
        # Planning warns of the budgets' rights itself, since only a queue with `blockDrains` needs them.
        always_needed = (informer for informer in self._informers if informer.query.kind != DISRUPTION_BUDGET)
        disabled = [self._tolerations.disabled(), *(informer.disabled for informer in always_needed)]
        release = self.runtimes.release()
        self.last = Snapshot(
            owner=self._owner,
            identities={"": system.uid if system else ""},
            nodes=nodes,
            foreign=foreign,
            foreign_pods=foreign_pods,
            namespace_labels={name: each.labels for (_, name), each in self.namespaces.values().items() if each.labels},
            volume_nodes=self._volumes.observe(),
            workloads=workloads,
            default_requests={namespace: each.requests for namespace, each in limit_ranges.items()},
            limit_ranges=limit_ranges,
            runtime_classes={name: value for (_, name), value in self._runtime_classes.values().items()},
            resource_quotas=quotas,
            added_tolerations=added_tolerations,
            devices=devices,
            disabled=self._devices.joined(disabled),
            submissions=by_job_id(sorted(submissions, key=lambda each: (each.created, each.ref.uid))),
            taken=frozenset(index.taken),
            adoptable=self.adoptables.find(workloads, partial(self._join, troubles={})),
            unserved=frozenset(str(informer.query.kind) for informer in self._informers if not informer.served),
            unlisted=frozenset(str(informer.query.kind) for informer in self._informers if informer.disabled),
            runtimes=self.runtimes.outlines(),
            trainer_releases={"": release} if release else {},
            fixtures=tuple(map(self._with_state, managed)),
            set_aside=tuple(sorted({*unjoined, *self._unread(index)})),
        )
        return self.last

    def pod(self, namespace: str, name: str) -> PodView | None:
        return self._pods.get(namespace, name)

    def pod_defaults(self, namespace: str) -> PodDefaults:
        """Returns what the last snapshot predicts a namespace's pods from."""
        last = self.last
        return PodDefaults(last.limit_ranges.get(namespace, LimitRange()), last.runtime_classes, last.added_tolerations)

    def note(self, ref: Ref, reply: Manifest | None) -> None:
        """Takes in the reply to one of our writes, ahead of the watch. None means that the object is gone."""
        self.quotas.note_write(ref.namespace)
        informer = self._written.get(ref.kind)
        if informer is None:
            return
        # A Pod that we did not create is in the informer of all pods, and a workload only once it is labelled.
        known = self._pods.get(ref.namespace, ref.name) if ref.kind == POD else None
        is_adopted = ref.kind == POD and Ref(POD, ref.namespace, ref.name) in self.adoptables.wanted
        if is_adopted or (known and known.submission):
            self.note_pod(ref, reply)
            if reply and dig(reply, "metadata", "labels", BARE_POD_LABEL) is None:
                return
        # The patch that removes the last finalizer answers with the object, although it is gone by then.
        metadata = reply["metadata"] if reply else {}
        kept = metadata.get("finalizers") or metadata.get("deletionGracePeriodSeconds")
        if reply is None or (metadata.get("deletionTimestamp") and not kept):
            informer.forget(ref.namespace, ref.name, ref.uid)
        else:
            informer.update(reply)

    def note_pod(self, ref: Ref, reply: Manifest | None) -> None:
        """Takes in the reply to a write to one of a workload's pods. None means that the pod is gone."""
        if reply is None:
            self._pods.forget(ref.namespace, ref.name, ref.uid)
        else:
            self._pods.update(reply)

    def note_command(self, queue: Ref) -> None:
        """Remembers that a Volcano queue was told to open or close, so that it is not told again at once.

        The Command does not show that, because Volcano deletes it before it acts on it, and may then decline to.
        """
        if found := self._managed[VOLCANO_QUEUE].get("", queue.name):
            self._commanded[queue.name] = found.state, self._clock() + ASK_AGAIN_AFTER

    def expire(self) -> None:
        """Makes the next snapshot list everything again, so that it is no older than this call."""
        for informer in self._informers:
            informer.expire()

    def close(self) -> None:
        for informer in self._informers:
            informer.close()

    def _add_informer(self, query: Query, reduce: Callable[[Manifest], T | None], if_refused: str = "") -> Informer[T]:
        informer = Informer(self._api, query, reduce, self._on_change, if_refused, stand_in_for(query, self._owner))
        self._informers.append(informer)
        return informer

    def _unread(self, index: "_WorkloadIndex") -> Iterator[SetAside]:
        for informer in self._informers:
            yield from (
                set_aside_of(informer.query.kind, each, self._owner, index.tagged) for each in informer.unread()
            )

    def _reduce_pod(self, manifest: Manifest) -> PodView | None:
        """Returns a pod's view, and remembers the pod if it may be ours and the cluster has disrupted it."""
        view = pod_view(self._owner, self._tag_keys, manifest)
        if view and view.uid:
            if view.deleted or view.pod.disrupted:
                view = as_first_seen(view, self._pods.get(manifest["metadata"]["namespace"], view.pod.name))
            self._history.note(view)
            self._disrupted.note(view)
            if view.deleted or not view.pod.live:
                self.on_pod_ending(manifest["metadata"]["namespace"], view)
        return view

    def _reduce_pod_event(self, manifest: Manifest) -> PodEvent | None:
        """Returns the view of a warning about a job's pod. Those about other pods are dropped, and so cause no pass."""
        event = pod_event_view(manifest)
        view = self._pods.get(*event.pod) if event else None
        return event if view and view.uid else None

    def _assign_pods(
        self, pod_views: Iterable[PodView], index: "_WorkloadIndex"
    ) -> tuple[dict[str, list[Pod]], dict[str, dict[str, int]], dict[str, tuple[PodTraits, ...]]]:
        """Returns the pods of each workload by job id, and by node what all other pods take, and their traits."""
        attempts, copies, tagged = set(map(_attempt, index.workloads.values())), index.copies - {""}, index.tagged
        own: dict[str, list[Pod]] = {}
        others: Counter[tuple[str, Amounts]] = Counter()
        traits_on: dict[str, list[PodTraits]] = {}
        for attempt, controller, pod, tags, _, _, _, _, traits in pod_views:
            if attempt and attempt in attempts and controller not in copies:
                own.setdefault(attempt[0], []).append(pod)
            elif job_id := tags and tagged and index.job_of(tags, controller):
                own.setdefault(job_id, []).append(pod)
            elif pod.node and pod.live:
                others[pod.node, pod.cost] += 1
                if traits:
                    traits_on.setdefault(pod.node, []).append(traits)
        stamps = ((tag, index.workloads[job_id].stamp) for tag, job_id in tagged.items())
        from_git = {tag: stamp.id for tag, stamp in stamps if stamp.adopted or not stamp.admitted}
        self._disrupted.add_those_gone(own, attempts, copies, from_git)
        foreign: dict[str, dict[str, int]] = {}
        for (node, cost), count in others.items():
            add_into(foreign.setdefault(node, {}), {**dict(cost), "pods": UNIT}, count)
        return own, foreign, {node: tuple(each) for node, each in traits_on.items()}

    def _join_workloads(
        self, index: "_WorkloadIndex", pods: Mapping[str, list[Pod]], generations: tuple[int, int]
    ) -> tuple[dict[str, Workload], list[SetAside]]:
        """Returns each job's workload, joined with its parts, its pods and what its controller has complained of.

        A workload whose inputs are unchanged is the same object as in the last snapshot, so that a pass can skip it.
        `generations` stand for the nodes and the namespaces among those inputs. A job whose join raises is set
        aside, with its bare workload and its pods.
        """
        troubles = {uid: message for uid, _, message in sorted(self._events.values().values())}
        past_pods = self._history.by_job(index.workloads, index.copies)
        joined, set_aside = {}, []
        for job_id, workload in index.workloads.items():
            own_pods = pods.get(job_id, [])
            try:
                if job_id in past_pods:
                    workload = replace(workload, past_pods=past_pods[job_id])
                if workload.stamp.parts and workload.ref.uid:
                    parts = sorted(index.parts.get(_attempt(workload), ()), key=lambda part: part.ref.name)
                    parts = [replace(part, trouble=troubles.get(part.ref.uid, "")) for part in parts]
                    workload = with_parts(replace(workload, pods=tuple(own_pods)), parts)
                inputs = workload, own_pods, troubles.get(workload.ref.uid), generations
                last = self._joined.get(job_id)
                joined[job_id] = (
                    last if last and last[0] == inputs else (inputs, self._join(workload, own_pods, troubles))
                )
            except Exception as error:
                set_aside.append(SetAside("", contain(error, job_id), job=job_id))
                joined[job_id] = None, replace(workload, pods=tuple(own_pods))
        self._joined = joined
        return {job_id: workload for job_id, (_, workload) in joined.items()}, set_aside

    def _join(self, workload: Workload, pods: list[Pod], troubles: Mapping[str, str]) -> Workload:
        """Returns the workload with what other objects tell of it: its pods, its nodes, its namespace and Events."""
        # A terminating namespace may lose its pods before their workloads are marked as deleted.
        namespace = self.namespaces.get("", workload.ref.namespace)
        times = [time for time in (workload.deleted, namespace and namespace.deleted) if time]
        chosen = workload.stamp.placement.values() if workload.stamp.pinned else ()
        nodes = (self._nodes.get("", name) for names in chosen for name in names)
        joined = replace(
            workload,
            lost_node=any(node is None or not node.usable for node in nodes),
            pods=tuple(sorted((self._with_its_node(pod, workload) for pod in pods), key=lambda pod: pod.name)),
            deleted=min(times, default=None) if workload.ref.uid else None,
            trouble=troubles.get(workload.ref.uid, workload.trouble) if workload.ref.uid else "",
        )
        return joined if joined.stamp.parts else with_leftover_pods(joined)

    def _with_its_node(self, pod: Pod, workload: Workload) -> Pod:
        if not (pod.awaits_removal or (pod.node and pod.live)):
            return pod
        node = self._nodes.get("", pod.node)
        is_up = not pod.node or (node and node.down_since is None)
        if pod.awaits_removal:
            return replace(pod, awaits_removal="") if is_up or workload.stamp.skipped_line else pod
        if is_up:
            return pod
        # The pods of a workload that was never handed over are not ours to stop.
        view = None if workload.stamp.skipped_line else self._pods.get(workload.ref.namespace, pod.name)
        return with_node_loss(pod, node, view.uid if view else "")

    def _with_state(self, managed: ManagedObject) -> ManagedObject:
        """Returns a managed object with the state that only other objects show: a claim's use, or a queue's command."""
        if managed.ref.kind == CLAIM and managed.state == "Protected":
            return replace(managed, state="InUse" if self._is_mounted(managed.ref) else "Unused")
        if managed.ref.kind != VOLCANO_QUEUE:
            return managed
        state, until = self._commanded.get(managed.ref.name, ("", 0))
        if state != managed.state or until <= self._clock():
            self._commanded.pop(managed.ref.name, None)
        pending = self._commands.get(SYSTEM_NAMESPACE, views.command_ref(managed.ref).name)
        return replace(managed, state="Commanded") if pending or managed.ref.name in self._commanded else managed

    def _is_mounted(self, claim: Ref) -> bool:
        """True if a pod that has not ended refers to the claim. This asks the API server: views keep no volumes."""
        pods = self._api.list(Query(POD, claim.namespace, fields="status.phase!=Succeeded,status.phase!=Failed")).items
        volumes = (volume for pod in pods for volume in pod["spec"].get("volumes") or ())
        return any(dig(volume, "persistentVolumeClaim", "claimName") == claim.name for volume in volumes)


class _WorkloadIndex:
    """The cached objects of all workload kinds, grouped by what each is to this installation."""

    def __init__(self, unanswered: Iterable[Workload], informers: Mapping[Kind, Informer[views.WorkloadView]]) -> None:
        self.workloads = {workload.stamp.id: workload for workload in unanswered}
        """The workload of each job's latest attempt, by job id."""
        self.parts: dict[AttemptKey, list[Workload]] = {}
        """The further workloads that each of those owns."""
        self.submitted: list[views.WorkloadView] = []
        """The workloads from outside Git that name a queue and have no stamp of their own."""
        self.tagged: dict[Tag, str] = {}
        """The id of each admitted job from outside Git, by the labels that its pods carry."""
        self.taken: set[str] = set()
        """The names that a job from Git cannot use."""
        self.copies: set[str] = set()
        """The UIDs of the workloads whose pods belong to no job from Git, whatever their labels say."""
        for kind, informer in informers.items():
            for (namespace, name), view in informer.values().items():
                self.copies.add(view.copy)
                workload = view.workload
                if workload is None or workload.stamp.admitted:
                    self.taken.add(f"{kind} {namespace}/{name}")
                if workload and view.part:
                    self.parts.setdefault(_attempt(workload), []).append(workload)
                elif workload:
                    self.workloads[workload.stamp.id] = views.newest(self.workloads.get(workload.stamp.id), workload)
                    self.tagged |= dict.fromkeys(view.tags, workload.stamp.id)
                elif view.submission:
                    self.submitted.append(view)

    def job_of(self, tags: tuple[Tag, ...], controller: str) -> str | None:
        """Returns the id of the job that a pod without our labels belongs to, if any.

        Workloads of two kinds may share a name, and with it their pods' labels. The pod's owner then decides.
        """
        job_id = next(filter(None, map(self.tagged.get, tags)), None)
        is_anothers = (
            job_id and controller and controller in self.copies and controller != self.workloads[job_id].ref.uid
        )
        return None if is_anothers else job_id


def _submissions(submitted: Iterable[views.WorkloadView], pod_views: Collection[PodView]) -> Iterator[Submission]:
    """Yields the workloads and bare Pods that name a queue. One that has failed comes with the pods that tell why."""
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


def _is_admitted(submission: Submission, workloads: Mapping[str, Workload]) -> bool:
    """True if a submission counts as a workload already, because the patch that admits it has been sent."""
    sent = workloads.get(submission.job_id)
    unanswered = (
        sent and (sent.stamp.admitted or sent.stamp.adopted) and sent.ref == replace(submission.ref, uid="", version="")
    )
    # Pods are watched twice, so a bare Pod that has just been stamped may still show as it was.
    return bool(unanswered or (sent and sent.ref.uid == submission.ref.uid))


def _attempt(workload: Workload) -> AttemptKey:
    return workload.stamp.id, str(workload.stamp.run), str(workload.stamp.attempt)
