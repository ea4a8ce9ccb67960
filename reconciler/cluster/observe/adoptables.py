"""Finds the live objects that manifests ask to adopt, and makes the patch that adopts one.

The cache keeps next to nothing of an object that is not ours. So each one that a manifest stands for is read by name,
and read again whenever its version changes.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from reconciler.cluster.api import Api, Query, Rejected
from reconciler.cluster.observe.informer import Informer
from reconciler.cluster.observe.pods.pod_views import PodView, Tag, pod_view
from reconciler.cluster.observe.submissions import admission_patch, is_held_back, readable_pod_sets
from reconciler.cluster.observe.views import WorkloadView, workload_view
from reconciler.model.adoption import TRACKING_KEYS, Handover
from reconciler.model.containment import contain
from reconciler.model.errors import Unreachable
from reconciler.model.jobs import Job
from reconciler.model.objects import KUEUE_QUEUE_LABEL, OWNER_LABEL, POD, QUEUE_LABEL, Kind, Manifest, Ref, dig, ref_of
from reconciler.model.phases import FINAL
from reconciler.model.runtimes import TRAIN_JOB
from reconciler.model.snapshot import Adoptable, Pod, Workload
from reconciler.model.stamps import Stamp
from reconciler.workloads.adapter import Adapter
from reconciler.workloads.live import mapping, maps, text
from reconciler.workloads.registry import adapter_of

Wanted = Mapping[Ref, Handover]
"""The objects that manifests stand for, each by its kind, namespace and name."""

_MULTIKUEUE = "kueue.x-k8s.io/multikueue"


class _Read(NamedTuple):
    """One object as it was last read."""

    version: tuple[int, str]
    """What its informer knew of it then."""
    found: Adoptable
    tags: tuple[Tag, ...]
    """The labels by which its pods are found."""


def wanted_by(jobs: Iterable[Job]) -> Wanted:
    """Returns the objects that these jobs stand for."""
    return {Ref(job.renderings[0].kind, job.namespace, job.name): job.handover for job in jobs if job.handover}


class Adoptables:
    """Looks up the wanted objects in one cluster."""

    def __init__(
        self,
        api: Api,
        owner: str,
        workloads: Mapping[Kind, Informer[WorkloadView]],
        pods: Informer[PodView],
        with_runtime: Callable[[Manifest], Manifest],
    ) -> None:
        self._with_runtime = with_runtime
        self._api, self._owner, self._workloads, self._pods = api, owner, workloads, pods
        self.wanted: Wanted = {}
        """The objects to look for. Another thread may replace it at any time."""
        self._read: dict[Ref, _Read] = {}

    def find(
        self, workloads: Mapping[str, Workload], join: Callable[[Workload, list[Pod]], Workload]
    ) -> dict[str, Adoptable | None]:
        """Returns what each wanted name leads to, for `Snapshot.adoptable`.

        `workloads` are that snapshot's, and `join` gives a workload its pods.
        """
        wanted = self.wanted
        looked_up = {ref: self._look_up(ref, handover, workloads) for ref, handover in wanted.items()}
        self._read = {ref: read for ref, read in looked_up.items() if read}
        pods = self._pods_of_found()
        result: dict[str, Adoptable | None] = {}
        for ref, read in looked_up.items():
            found = read.found if read else None
            if found and found.workload:
                found = replace(found, workload=join(found.workload, pods.get(ref, [])))
            result[f"{ref.kind} {ref.namespace}/{ref.name}"] = found
        return result

    def _look_up(self, ref: Ref, handover: Handover, workloads: Mapping[str, Workload]) -> _Read | None:
        """Returns the object of that name, unless there is none, it is another one, or it is a job from Git already."""
        view = self._workloads[ref.kind].get(ref.namespace, ref.name)
        own = workloads.get(f"{ref.namespace}/{ref.name}")
        # The watch may have brought the stamp since `workloads` were read. The object must not be missing from both.
        if view and view.workload and (view.part or (view.workload.stamp.digest and own and own.stamp.digest)):
            return None
        informer: Informer[Any] = self._pods if ref.kind == POD else self._workloads[ref.kind]
        version, known = informer.version(ref.namespace, ref.name), self._read.get(ref)
        if version is None or not handover.covers(version[1]):
            return None
        if known and known.version == version:
            return known
        try:
            # The rights of `plan` allow a list, and no get.
            listed = self._api.list(Query(ref.kind, ref.namespace, fields=f"metadata.name={ref.name}")).items
        except Rejected as rejection:
            raise Unreachable(f"cannot read {ref}: {rejection}") from None
        if not listed or not handover.covers(listed[0]["metadata"]["uid"]):
            return None
        try:
            return _Read(version, *_adoptable(self._owner, adapter_of(ref.kind), self._with_runtime(listed[0])))
        except Exception as error:
            obstacle = f"it cannot be read, because of {contain(error, str(ref))}"
            return _Read(version, Adoptable(ref_of(ref.kind, listed[0]), obstacle=obstacle), ())

    def _pods_of_found(self) -> dict[Ref, list[Pod]]:
        """Returns the pods of the objects that were found, apart from a bare Pod, which comes with itself."""
        tagged = {tag: ref for ref, read in self._read.items() for tag in read.tags}
        pods: dict[Ref, list[Pod]] = {}
        if tagged:
            for view in self._pods.values().values():
                if ref := next(filter(None, map(tagged.get, view.tags)), None):
                    pods.setdefault(ref, []).append(view.pod)
        for ref, read in self._read.items():
            if ref.kind == POD and read.found.workload:
                pods[ref] = list(read.found.workload.pods)
        return pods


def _adoptable(owner: str, adapter: Adapter, manifest: Manifest) -> tuple[Adoptable, tuple[Tag, ...]]:
    """Returns the object as it would be seen once it is stamped, and the labels by which its pods are found."""
    ref = ref_of(adapter.kind, manifest)
    if why := why_not_adoptable(owner, adapter, manifest):
        return Adoptable(ref, obstacle=why), ()
    stamp = Stamp(f"{ref.namespace}/{ref.name}", 1, 1, "", 0, 0, ref.name, adopted=0)
    own, added = manifest["metadata"], admission_patch(adapter, manifest, stamp, owner)["metadata"]
    merged = {part: mapping(own.get(part)) | added[part] for part in ("labels", "annotations")}
    stamped = manifest | {"metadata": own | merged}
    view = workload_view(owner, adapter, stamped)
    assert view.workload is not None
    workload = replace(view.workload, suspended=is_held_back(adapter, manifest))
    if adapter.kind == POD and (itself := pod_view(owner, frozenset(), stamped)):
        workload = replace(workload, pods=(itself.pod,))
    queue = text(dig(own, "labels", QUEUE_LABEL))
    return Adoptable(ref, workload, grace=adapter.grace_period(manifest), queue=queue), view.tags


def why_not_adoptable(owner: str, adapter: Adapter, manifest: Manifest) -> str:
    """Returns why a live object cannot be adopted, or an empty string. It names no other object: this is stored."""
    metadata = manifest["metadata"]
    labels, annotations = mapping(metadata.get("labels")), mapping(metadata.get("annotations"))
    if labels.get(OWNER_LABEL, owner) != owner:
        return f"it belongs to another installation. Once that is uninstalled, remove its label {OWNER_LABEL}"
    if owners := maps(metadata.get("ownerReferences")):
        return f"it belongs to a {text(owners[0].get('kind'))}, which may delete it or make it again"
    if _MULTIKUEUE in (dig(manifest, "spec", "managedBy"), dig(manifest, "spec", "runPolicy", "managedBy")):
        return "it belongs to MultiKueue, which runs it in another cluster"
    for key, tool in TRACKING_KEYS.items():
        if key in labels or key in annotations:
            part = "label" if key in labels else "annotation"
            return f"{tool} may prune it or make it again. Once {tool} no longer applies it, remove its {part} {key}"
    if not readable_pod_sets(adapter.pod_sets(manifest)):
        return "it has no pods, or their templates cannot be read"
    if adapter.progress(manifest).phase in FINAL or not is_held_back(adapter, manifest):
        return ""
    if KUEUE_QUEUE_LABEL in labels:
        return f"Kueue holds it back, and would suspend it again. Remove its label {KUEUE_QUEUE_LABEL}"
    if adapter.is_suspended(manifest) and not adapter.resuming():
        return "it is suspended, and only its own operator can resume it. Resume it first"
    if adapter.kind == TRAIN_JOB and (why := adapter.why_refused(manifest)):
        return why
    return adapter.why_gpus_are_uncounted(manifest)


def adoption_patch(adapter: Adapter, manifest: Manifest, stamp: Stamp, job: Job, owner: str) -> Manifest:
    """Returns the patch that makes a live object an attempt of a job. It changes nothing but metadata."""
    metadata = admission_patch(adapter, manifest, stamp, owner)["metadata"]
    metadata["labels"] = {**job.labels, **metadata["labels"]}
    metadata["annotations"] = {**job.annotations, **metadata["annotations"]}
    return {"metadata": metadata}
