"""Holds starts and stops to the flavors, the limits for each user and the reservation of a world.

A process may rightly act on an older commit, so an attempt is held to the files of the commit that it names.
"""

from contextlib import contextmanager

import orjson

from reconciler.model.objects import STAMP_ANNOTATION
from tests.faults.scenarios import FLAVOR_LABEL, FLAVORS, HOME, WINDOW, flavor_of
from tests.faults.violation import require
from tests.support.world import START

_NOTICE = 60
"""How long before a reservation an eviction for it may come: the longest grace period, and as much again."""
_LATE = 150
"""How long after it was decided a stop may still land."""


class FleetOracle:
    """`whole` has, for each commit, the documents that are in it undamaged, by name."""

    def __init__(self, scenario, clock, attempts):
        self._scenario, self._clock, self._attempts = scenario, clock, attempts
        self.whole = {}
        self._flavors, self._known = {}, {}
        """The flavor that each attempt's pods are bound to, and the documents that it was started under, by its key."""

    def note(self, attempt, workload):
        """Reads a Job that the reconciler has created."""
        flavor = workload["spec"]["template"]["spec"].get("nodeSelector", {}).get(FLAVOR_LABEL)
        require(self._flavors.setdefault(attempt.key, flavor) == flavor, f"two flavors: {attempt.key}")
        stamp = orjson.loads(workload["metadata"].get("annotations", {}).get(STAMP_ANNOTATION, "{}"))
        self._known.setdefault(attempt.key, self.whole.get(stamp.get("revision"), {}))

    def judge_limits(self, attempt, held):
        """`held` pairs each attempt of its queue, itself included, with the GPUs that it holds."""
        job = self._scenario.job(attempt.job)
        queue = self._scenario.queue_of(job, attempt.cluster)
        own = [(each, gpus) for each, gpus in held if self._scenario.job(each.job).user == job.user]
        if queue.user_gpus:
            require(sum(gpus for _, gpus in own) <= queue.user_gpus, f"over perUser: {attempt.key} has too many GPUs")
        if queue.user_jobs:
            require(
                len({each.job for each, _ in own}) <= queue.user_jobs, f"over perUser: {attempt.key} is one too many"
            )
        if flavor := self._flavors[attempt.key]:
            require(flavor in (job.flavors or FLAVORS), f"wrong flavor: {attempt.key} is bound to {flavor}")
            most = next(each.max for each in queue.flavors if each.name == flavor)
            used = sum(self._held_of(flavor, each, gpus) for each, gpus in held)
            require(most is None or used <= most, f"over a flavor's max: {attempt.key} makes it {used} of {flavor}")
        else:
            # A queue whose new Flavor cannot be read stays as it was last recorded.
            known = self._known[attempt.key]
            has_flavors = "flavors" in known.get(queue.name, {}).get("spec", {}) and known.keys() >= set(FLAVORS)
            require(not has_flavors, f"wrong flavor: {attempt.key} is bound to none")

    def judge_place(self, attempt, pod):
        """No job of these worlds has a limit that is short enough to fit before the reservation."""
        if self._is_reserved_against(attempt, pod) and self._clock() < START + self._scenario.window.ends:
            require(WINDOW not in self._known.get(attempt.key, ()), f"reservation ignored: {attempt.key} on {pod.node}")

    def may_be_evicted(self, attempt):
        """Whether another queue's guarantee or the reservation is a ground for stopping the attempt now."""
        own, window = self._scenario.queue_of(self._scenario.job(attempt.job), attempt.cluster), self._scenario.window
        others = [each for each in self._scenario.queues if each is not own and each.cluster == own.cluster]
        if any(flavor.min for each in others for flavor in each.flavors):
            return True
        if not window or not window.begins - _NOTICE <= self._clock() - START < window.ends + _LATE:
            return False
        # The reservation is a guarantee to the queues that it lists.
        if any(each.name in window.queues for each in others):
            return True
        # One that has no pod yet may have been sent to the reserved nodes, by a create that landed late.
        is_there = not attempt.pods or any(self._is_reserved_against(attempt, pod) for pod in attempt.pods.values())
        return window.evicts and is_there

    @contextmanager
    def at_rest(self):
        """A process that sees everything waits for a change. No outsider may work in the reservation meanwhile."""
        window, since = self._scenario.window, self._clock() - START
        outsiders = [each.key for each in self._attempts if self._is_in_the_way(each)]
        yield
        if outsiders and window.evicts and since < window.ends and window.begins < self._clock() - START:
            require(False, f"reservation not cleared: {outsiders}")

    def _is_in_the_way(self, attempt):
        """Whether it works on reserved nodes, could be evicted, and has no end in sight."""
        is_adopted = self._scenario.job(attempt.job).adopted and attempt.number == 1
        if not attempt.objects or is_adopted or attempt.marked or attempt.decided or attempt.events:
            return False
        return any(self._is_reserved_against(attempt, pod) for pod in attempt.running_pods())

    def _held_of(self, flavor, attempt, gpus):
        """An attempt that is bound to no flavor counts with its pods on the flavor's nodes."""
        if bound := self._flavors.get(attempt.key):
            return gpus if bound == flavor else 0
        pods = (pod for pod in attempt.pods.values() if pod.live and pod.node and not attempt.nodes.is_silent(pod.node))
        return sum(pod.gpus for pod in pods if flavor_of(pod.node) == flavor)

    def _is_reserved_against(self, attempt, pod):
        window, queue = self._scenario.window, self._scenario.queue_of(self._scenario.job(attempt.job), attempt.cluster)
        return bool(window) and attempt.cluster == HOME and pod.node in window.nodes and queue.name not in window.queues
