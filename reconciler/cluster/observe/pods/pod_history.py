"""What the watch has shown of an attempt's pods, and their last status no longer does.

A deleted pod is gone within seconds, and so is a failed one that its controller cleans up. Its workload then reads like
any other failure. And once a kubelet has stopped a deleted pod, it deletes the pod again with no grace period. That
moves the time of the deletion to after the pod's end, as if the pod had ended by itself.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import TypeVar

from reconciler.cluster.observe.pods.pod_views import AttemptKey, PodView, Tag
from reconciler.model.phases import Cause
from reconciler.model.snapshot import Pod, Workload

T = TypeVar("T")
_MOST_PODS = 4096
"""How many pods of one attempt are remembered as they were last seen."""


def as_first_seen(view: PodView, before: PodView | None) -> PodView:
    """Returns the view of a deleted or evicted pod, with whether that cut it short taken from the view before."""
    if before is None or before.uid != view.uid or before.pod.disrupted:
        return view
    pod, earlier = view.pod, before.pod
    if pod.disrupted and (earlier.live or pod.node_fault):
        return view
    if pod.disrupted:
        # A drain also evicts the pods that have ended, often seconds later. To requeue the job would repeat its work.
        return view._replace(pod=earlier)
    if earlier.interrupted or not earlier.live:
        pod = replace(pod, interrupted=earlier.interrupted, detail=earlier.detail)
    if pod.interrupted:
        pod = replace(pod, main_exit_code=earlier.main_exit_code)
    return view._replace(pod=pod)


class PodHistory:
    """Remembers the pods that may explain an attempt's outcome, for as long as that attempt exists."""

    def __init__(self) -> None:
        self._pods: dict[tuple[AttemptKey, str, str], Pod] = {}
        """The first pod to end in each way, by attempt, controller and way, in the order in which they were seen."""
        self._last_seen: dict[tuple[AttemptKey, str], dict[str, Pod]] = {}
        """Each pod as it was last seen, by attempt, controller and name. They tell whether a pause came too late."""

    def note(self, view: PodView) -> None:
        pod = view.pod
        if view.attempt:
            seen = self._last_seen.setdefault((view.attempt, view.controller), {})
            if len(seen) < _MOST_PODS or pod.name in seen:
                seen[pod.name] = pod
        if view.attempt is None or pod.disrupted or not (pod.interrupted or pod.phase == "Failed"):
            return
        ways = ["deleted" if pod.interrupted else "failed"]
        if pod.phase == "Succeeded":
            ways.append("deleted, and exited with 0")
        for way in ways:
            key = view.attempt, view.controller, way
            if self._pods.get(key, pod).name == pod.name:
                self._pods[key] = _as_gone(pod)

    def by_job(self, workloads: Mapping[str, Workload], copies: Collection[str]) -> dict[str, tuple[Pod, ...]]:
        """Returns the pods of these workloads by job id, and forgets all others. `copies` are controllers to ignore."""
        found: dict[str, tuple[Pod, ...]] = {}
        for key, pod in list(self._pods.items()):
            attempt, controller, _ = key
            if not _is_present(attempt, controller, workloads, copies):
                self._pods.pop(key, None)
            elif pod not in found.get(attempt[0], ()):
                found[attempt[0]] = (*found.get(attempt[0], ()), pod)
        for attempt, controller in list(self._last_seen):
            if not _is_present(attempt, controller, workloads, copies):
                del self._last_seen[attempt, controller]
            elif (mark := workloads[attempt[0]].mark) and mark.reason == Cause.PAUSED:
                pods = map(_as_gone, self._last_seen[attempt, controller].values())
                found[attempt[0]] = (*found.get(attempt[0], ()), *pods)
        return found


def _as_gone(pod: Pod) -> Pod:
    return replace(pod, cost=(), terminating=None, awaits_removal="")


def _is_present(
    attempt: AttemptKey, controller: str, workloads: Mapping[str, Workload], copies: Collection[str]
) -> bool:
    """True if the attempt is that of its job's workload, and the controller is no copy of that."""
    stamp = workloads[attempt[0]].stamp if attempt[0] in workloads else None
    is_copy = bool(controller) and controller in copies
    return stamp is not None and attempt[1:] == (str(stamp.run), str(stamp.attempt)) and not is_copy


class DisruptedPods:
    """Remembers a pod of each attempt that the cluster has disrupted, for as long as that attempt exists.

    A drained pod may be gone before a pass sees it, and its workload would then look like any other failure.
    """

    def __init__(self) -> None:
        self._by_attempt: dict[tuple[AttemptKey, str], Pod] = {}
        """By attempt and controller."""
        self._by_tag: dict[Tag, Pod] = {}
        """The pods that lack our labels, as those of an adopted workload do."""

    def note(self, view: PodView) -> None:
        if view.attempt:
            _note_disruption(self._by_attempt, (view.attempt, view.controller), view.pod)
        for tag in view.tags:
            _note_disruption(self._by_tag, tag, view.pod)

    def add_those_gone(
        self,
        pods: dict[str, list[Pod]],
        attempts: Collection[AttemptKey],
        copies: Collection[str],
        tagged: Mapping[Tag, str],
    ) -> None:
        """Adds each remembered pod to the `pods` of its job, and forgets those of all but these attempts.

        `copies` are controllers to ignore, and `tagged` has the ids of the jobs from Git whose pods lack our labels.
        """
        for (attempt, controller), pod in list(self._by_attempt.items()):
            if attempt in attempts and controller not in copies:
                _add_if_gone(pods.setdefault(attempt[0], []), pod)
            else:
                self._by_attempt.pop((attempt, controller), None)
        for tag, pod in list(self._by_tag.items()):
            if tag in tagged:
                _add_if_gone(pods.setdefault(tagged[tag], []), pod)
            else:
                self._by_tag.pop(tag, None)


def _note_disruption(disrupted: dict[T, Pod], key: T, pod: Pod) -> None:
    """Remembers a pod if the cluster has disrupted it."""
    if pod.disrupted:
        disrupted[key] = pod
    elif (known := disrupted.get(key)) and known.name == pod.name:
        # Kubernetes takes the condition back from a pod that was not deleted after all.
        disrupted.pop(key, None)


def _add_if_gone(pods: list[Pod], disrupted: Pod) -> None:
    """Adds a disrupted pod to its workload's pods, as failed, unless it is still among them."""
    if all(each.name != disrupted.name for each in pods):
        phase = "Failed" if disrupted.live else disrupted.phase
        pods.append(replace(disrupted, phase=phase, terminating=None, awaits_removal=""))
