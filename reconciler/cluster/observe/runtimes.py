"""Watches Trainer's runtimes, and gives each TrainJob that we did not create the one that it runs under."""

from collections.abc import Callable, Mapping
from typing import Any

import orjson

from reconciler.cluster.api import Query
from reconciler.cluster.observe import views
from reconciler.cluster.observe.informer import Informer
from reconciler.cluster.observe.views import WorkloadView
from reconciler.model.objects import Kind, Manifest
from reconciler.model.runtimes import RUNTIME_KINDS, TRAIN_JOB, TRAINER_GROUP, RuntimeRef
from reconciler.workloads.adapter import Adapter
from reconciler.workloads.kinds.jobset import JobSet
from reconciler.workloads.kinds.trainer.outlines import outline_of, outline_of_job_set, runtime_ref, with_runtime
from reconciler.workloads.kinds.trainer.patches import release_of
from reconciler.workloads.live import maps
from reconciler.workloads.registry import adapter_of

_CRD = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", namespaced=False)
_CRD_NAME = f"{TRAIN_JOB.plural}.{TRAINER_GROUP}"

AddInformer = Callable[[Query, Callable[[Manifest], Any], str], Informer[Any]]


def view_for_runtimes(owner: str, adapter: Adapter, manifest: Manifest) -> WorkloadView:
    """Returns a workload's view, with what `RuntimeObserver` needs of a submitted TrainJob and of its JobSet."""
    view = views.workload_view(owner, adapter, manifest)
    if adapter.kind == TRAIN_JOB and view.submission:
        return view._replace(train_job=orjson.dumps(manifest))
    if adapter.kind == JobSet.kind:
        for each in maps(manifest["metadata"].get("ownerReferences")):
            if each.get("kind") == TRAIN_JOB.kind:
                return view._replace(made_for=(each["uid"], outline_of_job_set(manifest)))
    return view


class RuntimeObserver:
    """Holds the runtimes of one cluster. It asks for nothing until TrainJobs can be listed there."""

    def __init__(self, owner: str, workloads: Mapping[Kind, Informer[WorkloadView]], add_informer: AddInformer) -> None:
        self._owner, self._workloads, self._add_informer = owner, workloads, add_informer
        self._runtimes: dict[str, Informer[str]] = {}
        self._crd: Informer[str] | None = None
        self._views: dict[bytes, tuple[object, WorkloadView]] = {}
        """The last view of each submitted TrainJob, with what was attached to it."""

    def start_if_served(self, now: int) -> None:
        """Lists the runtimes and the CRD for the first time, once there can be TrainJobs. Raises Unreachable."""
        train_jobs = self._workloads[TRAIN_JOB]
        if self._crd or not train_jobs.served or train_jobs.disabled:
            return
        for name, kind in RUNTIME_KINDS.items():
            self._runtimes[name] = self._add_informer(Query(kind), outline_of, f"TrainJobs that name a {name} wait")
        guessed = "a TrainJob with no patches of its own is taken to be for the latest Trainer"
        self._crd = self._add_informer(Query(_CRD, fields=f"metadata.name={_CRD_NAME}"), release_of, guessed)
        for informer in (*self._runtimes.values(), self._crd):
            informer.refresh(now)

    def outlines(self) -> dict[str, str]:
        """Returns the outline of each runtime, for `Snapshot.runtimes`."""
        return {
            RuntimeRef(kind, name).key(namespace): outline
            for kind, informer in self._runtimes.items()
            for (namespace, name), outline in sorted(informer.values().items())
        }

    def release(self) -> str:
        """Returns the release of Trainer that the CRD is from, or an empty string if that is not known."""
        return (self._crd.get("", _CRD_NAME) if self._crd else None) or ""

    def attached(self, manifest: Manifest) -> Manifest:
        """Returns a live TrainJob with its runtime, whatever its annotation claims. Other objects are unchanged."""
        if (manifest.get("apiVersion"), manifest.get("kind")) != TRAIN_JOB[:2]:
            return manifest
        return with_runtime(manifest, self._outline_for(manifest), self.release())

    def completed(self, submitted: list[WorkloadView]) -> list[WorkloadView]:
        """Returns the views of submissions, in which each TrainJob has the pods that its runtime gives it."""
        known, self._views = self._views, {}
        for data in filter(None, (view.train_job for view in submitted)):
            manifest = self.attached(orjson.loads(data))
            basis = manifest["metadata"]["annotations"]
            if data in known and known[data][0] == basis:
                self._views[data] = known[data]
            else:
                self._views[data] = basis, views.workload_view(self._owner, adapter_of(TRAIN_JOB), manifest)
        return [self._views[view.train_job][1] if view.train_job else view for view in submitted]

    def _outline_for(self, train_job: Manifest) -> str | None:
        """Returns the outline of a TrainJob's JobSet if the operator has made that, and otherwise that of its runtime.

        The operator keeps to the runtime as it first saw it, so the JobSet is right where that has been edited since.
        """
        metadata, ref = train_job["metadata"], runtime_ref(train_job)
        job_set = self._workloads[JobSet.kind].get(metadata["namespace"], metadata["name"])
        if job_set and job_set.made_for and job_set.made_for[0] == metadata["uid"]:
            return job_set.made_for[1]
        informer = self._runtimes.get(ref.kind)
        if informer is None:
            return None
        return informer.get(metadata["namespace"] if informer.query.kind.namespaced else "", ref.name)
