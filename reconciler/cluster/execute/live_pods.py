"""Puts a job's labels and annotations on live pods, where the reconciler did not write their templates.

Those are the pods of submitted and adopted jobs, and of a TrainJob under a Trainer that takes no pod metadata. Their
templates belong to their submitters, and most cannot be changed once they have run.
"""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

from reconciler.cluster.api import Api, Rejected
from reconciler.cluster.observe.cache import ClusterCache
from reconciler.model.containment import contain
from reconciler.model.errors import Unreachable
from reconciler.model.objects import JOB_LABEL, POD, Ref, ref_of
from reconciler.model.runtimes import TRAIN_JOB
from reconciler.model.snapshot import Workload
from reconciler.model.stamps import Stamp
from reconciler.model.times import MINUTE
from reconciler.workloads.pod_metadata import pod_metadata

_MOST_IN_A_PASS = 64
"""How many pods a pass labels, so that it is not held up. Each patch brings on another pass."""
_RESTS_FOR = 5 * MINUTE
"""How long no pod is labelled after a patch had no answer. A webhook that hangs would otherwise delay every pass."""


class Unlabelled(NamedTuple):
    """A pod that lacks its job's labels and annotations."""

    pod: Ref
    stamp: Stamp


class LivePods:
    """Labels such pods in one cluster. No job depends on that, so a pod whose patch is refused is left as it is."""

    def __init__(self, api: Api, cache: ClusterCache, clock: Callable[[], int]) -> None:
        self._api, self._cache, self._clock = api, cache, clock
        self._rests_until = 0
        self._settled: set[str] = set()
        """The UIDs of the pods that are not to be looked at again."""

    def unlabelled(self) -> list[Unlabelled]:
        """Returns the next pods of the last snapshot to label."""
        found = [each for workload in self._cache.last.workloads.values() for each in self._of(workload)]
        self._settled &= {each.pod.uid for each in found}
        return list(islice((each for each in found if each.pod.uid not in self._settled), _MOST_IN_A_PASS))

    def label(self, unlabelled: Unlabelled) -> None:
        """Patches one pod's metadata. If the pod changes meanwhile or there is no answer, a later pass tries again."""
        if self._clock() < self._rests_until:
            return
        ref = unlabelled.pod
        try:
            found = self._api.get(ref)
            if found and found["metadata"]["uid"] == ref.uid:
                patched = self._api.patch(ref_of(POD, found), {"metadata": pod_metadata(unlabelled.stamp, found)})
                self._cache.note_pod(ref, patched)
        except Rejected as rejection:
            if rejection.status == 409:
                return
        except Unreachable:
            self._rests_until = self._clock() + _RESTS_FOR
            return
        except Exception as error:
            contain(error, unlabelled.stamp.id)
        self._settled.add(ref.uid)

    def _of(self, workload: Workload) -> Iterator[Unlabelled]:
        stamp = workload.stamp
        may_lack_them = stamp.admitted or stamp.adopted is not None or workload.ref.kind == TRAIN_JOB
        if not may_lack_them or stamp.skipped_line or workload.deleted is not None:
            return
        for pod in workload.pods:
            view = self._cache.pod(workload.ref.namespace, pod.name)
            if view is None or view.traits is None or view.deleted:
                continue
            # An adopted bare Pod has the job's label as a workload, which says nothing of its annotations.
            if workload.ref.kind == POD or all(key != JOB_LABEL for key, _ in view.traits.labels):
                yield Unlabelled(Ref(POD, workload.ref.namespace, pod.name, view.uid), stamp)
