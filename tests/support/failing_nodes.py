"""A simulated cluster whose nodes can fail, with what Kubernetes does about that.

It plays the faulty kubelets, the controllers of node lifecycle and taint eviction, and the pod garbage collector.
"""

import heapq
import itertools
from dataclasses import dataclass
from functools import partial

from reconciler.cluster.simulated import kubelet
from reconciler.cluster.simulated.api import SimulatedApi
from reconciler.cluster.simulated.store import is_deleting, owners_of, uid_of
from reconciler.model.objects import NODE, POD
from reconciler.model.pods import DEFAULT_GRACE
from reconciler.model.times import format_instant

UNREACHABLE = "node.kubernetes.io/unreachable"
OUT_OF_SERVICE = "node.kubernetes.io/out-of-service"
TOLERATED_FOR = 300
"""For how many seconds a pod stays on an unreachable node, unless it has a toleration of its own."""
COLLECTOR_PERIOD = 20
"""How often the pod garbage collector runs."""
ORPHANED_FOR = 40 + COLLECTOR_PERIOD
"""How long the pods of a deleted Node stay: the collector first waits to see whether the Node comes back."""


@dataclass(frozen=True, eq=False)
class Outage:
    """One time that a node is silent. It equals no other."""

    since: int


class FailingCluster(SimulatedApi):
    """A simulated cluster with `nodes`, whose timers take part in its steps."""

    def __init__(self, objects, clock):
        super().__init__(objects, clock)
        self.nodes = FailingNodes(self._store, clock, self.step, self._controllers.wake)
        self._scheduler.start = self.nodes.start_pod

    @property
    def version(self):
        """A number that rises with each write."""
        return self._store.version

    def step(self):
        with self._lock:
            super().step()
            while self.nodes.run_next_timer():
                super().step()

    def next_event(self):
        return min((due for due in (super().next_event(), self.nodes.next_timer()) if due is not None), default=None)


class FailingNodes:
    """Makes nodes fail and recover, by name. The cluster reacts at once, and the reconciler at its next pass."""

    def __init__(self, store, clock, step, wake):
        self._store, self._clock, self._step, self._wake = store, clock, step, wake
        self._faults = {}
        """What each faulty node makes of a new pod, as a function of the bound pod."""
        self._timers, self._order = [], itertools.count()
        self._outages = {}
        """Each silent node's present outage. The timers of an earlier one do nothing."""
        self.cut_off = set()
        """The silent nodes that still run their pods, whatever the API server says of those."""

    def refuse(self, name, reason="OutOfcpu"):
        """The kubelet turns every new pod away, before any container exists."""
        status = {"phase": "Failed", "reason": reason, "message": "Pod was rejected"}
        self._faults[name] = lambda pod: pod | {"status": status | {"startTime": self._time()}}

    def crash(self, name, after=30, exit_code=1):
        """Every program that starts here from now on exits with an error after that many seconds."""

        def start(pod):
            self.after(after, partial(self.end_pod, uid_of(pod), exit_code))
            return kubelet.started(pod, name, self._time())

        self._faults[name] = start

    def stall(self, name, reason="ImagePullBackOff"):
        """New pods stay Pending, with their containers waiting for this reason."""

        def start(pod):
            state = {"waiting": {"reason": reason}}
            containers = [{"name": each.get("name"), "state": state} for each in pod["spec"]["containers"]]
            since = pod["status"].get("startTime") or self._time()
            return pod | {"status": pod["status"] | {"startTime": since, "containerStatuses": containers}}

        self._faults[name] = start

    def repair(self, name):
        """Undoes `refuse`, `crash`, `stall` and `drain`."""
        self._step()
        self._faults.pop(name, None)
        if node := self._node(name):
            self._store.put(node | {"spec": {k: v for k, v in node["spec"].items() if k != "unschedulable"}})
        self._start_pending(name)
        self._step()

    def reboot(self, name):
        """The node restarts, and reports that its pods have ended. A silent node answers again."""
        self._step()
        for pod in self._pods(name):
            if pod["status"]["phase"] == "Running":
                self._store.put(kubelet.ended(pod, 255, self._time(), "Unknown"))
        self._answer(name)

    def silence(self, name, noticed_after=0, powered=True):
        """The node stops answering. If it is `powered`, only its network has failed, and its pods run on.

        A real control plane notices after 50 s. Five minutes later it deletes the pods, which then stay Terminating.
        """
        self._step()
        if name in self._outages:
            return
        self._store.silent_nodes.add(name)
        self._outages[name] = Outage(self._clock())
        if powered:
            self.cut_off.add(name)
        self._during_outage(name, noticed_after, partial(self._mark_unreachable, name))
        self._step()

    def recover(self, name):
        """A silent node answers again. It stops the pods that were deleted meanwhile, and the others carry on."""
        if name in self._outages and name not in self.cut_off:
            self.reboot(name)
        else:
            self._step()
            self._answer(name)

    def flap(self, name, down=60, up=60, times=3):
        """The node is silent for `down` seconds and then answers for `up`, that many times."""
        self.silence(name)
        self.after(down, partial(self.recover, name))
        if times > 1:
            self.after(down + up, partial(self.flap, name, down, up, times - 1))

    def out_of_service(self, name, collected=True):
        """An operator turns a silent node off and taints it. Unless `collected`, no garbage collector acts on that."""
        self._step()
        self.cut_off.discard(name)
        self._taint(name, {"key": OUT_OF_SERVICE, "value": "nodeshutdown", "effect": "NoExecute"})
        if collected:
            self._during_outage(name, COLLECTOR_PERIOD, partial(self._collect_terminating, name))
        self._step()

    def delete(self, name, collected=True):
        """The machine is gone, and its Node is deleted. Unless `collected`, no garbage collector removes its pods."""
        self._step()
        self.cut_off.discard(name)
        self._store.silent_nodes.add(name)
        self._outages.setdefault(name, Outage(self._clock()))
        self._store.delete(self._node(name), "Background")
        if collected:
            self._during_outage(name, ORPHANED_FOR, partial(self._collect_orphans, name))
        self._step()

    def add(self, node):
        """A new machine joins, from the manifest of its Node."""
        self._step()
        self._store.create(NODE, node)
        self._step()

    def drain(self, name):
        """The node is cordoned and its pods are evicted, as by `kubectl drain`. Each takes its whole grace period."""
        self._step()
        node = self._node(name)
        self._store.put(node | {"spec": node["spec"] | {"unschedulable": True}})
        for pod in self._pods(name):
            self._evict(uid_of(pod), "EvictionByEvictionAPI")
        self._step()

    def is_silent(self, name):
        return name in self._outages

    def has_a_silent_node(self):
        return bool(self._outages)

    def outage_of(self, name):
        return self._outages.get(name)

    def after(self, seconds, action):
        """Calls `action` in the cluster's step that many seconds from now."""
        heapq.heappush(self._timers, (self._clock() + seconds, next(self._order), action))

    def next_timer(self):
        return self._timers[0][0] if self._timers else None

    def run_next_timer(self):
        """Runs the first timer if it is due, and returns whether it was."""
        if not self._timers or self._timers[0][0] > self._clock():
            return False
        heapq.heappop(self._timers)[2]()
        return True

    def start_pod(self, pod, name, time):
        """Returns what the node makes of a pod that the scheduler has bound to it."""
        if name not in self._faults and name not in self._outages:
            return kubelet.started(pod, name, time)
        if not pod["spec"].get("nodeName"):
            status = {"phase": "Pending", "conditions": [{"type": "PodScheduled", "status": "True"}]}
            pod = pod | {"spec": pod["spec"] | {"nodeName": name}, "status": status}
        return pod if name in self._outages else self._faults[name](pod)

    def end_pod(self, uid, exit_code):
        """A pod's program exits, unless it has already or its node could not tell."""
        pod = self._store.by_uid.get(uid)
        if pod and kubelet.is_live(pod) and not self._store.is_unattended(pod):
            self._store.put(kubelet.ended(pod, exit_code, self._time()))

    def _mark_unreachable(self, name):
        if not self._node(name):
            return
        self._set_ready(name, "Unknown", "NodeStatusUnknown")
        for pod in filter(kubelet.is_live, self._pods(name)):
            self._set_condition(pod, "Ready", "False")
        self._taint(name, {"key": UNREACHABLE, "effect": "NoSchedule"})
        self._taint(name, {"key": UNREACHABLE, "effect": "NoExecute"})

    def _answer(self, name):
        """The kubelet reports again. An operator has taken the out-of-service taint off, if there was one."""
        if not self._node(name):
            return
        self._store.silent_nodes.discard(name)
        self.cut_off.discard(name)
        self._outages.pop(name, None)
        self._set_ready(name, "True", "KubeletReady")
        node = self._node(name)
        taints = [each for each in node["spec"].get("taints", ()) if each["key"] not in (UNREACHABLE, OUT_OF_SERVICE)]
        self._store.put(node | {"spec": node["spec"] | {"taints": taints}})
        for pod in filter(kubelet.is_live, self._pods(name)):
            # Its program may have ended meanwhile, and a silence that nobody noticed changes no pod.
            self._wake([uid_of(pod), *owners_of(pod)])
            if is_deleting(pod):
                self._store.delete(self._store.put(self._killed(pod)), "Background", grace=0)
            elif pod["status"]["phase"] == "Running":
                self._set_condition(pod, "Ready", "True")
        self._start_pending(name)
        self._step()

    def _killed(self, pod):
        if pod["status"]["phase"] == "Running":
            return kubelet.ended(pod, 143, self._time())
        return pod | {"status": pod["status"] | {"phase": "Failed"}}

    def _start_pending(self, name):
        for pod in self._pods(name):
            if pod["status"]["phase"] == "Pending" and not is_deleting(pod):
                self._store.put(self.start_pod(pod, name, self._time()))

    def _taint(self, name, taint):
        """Adds a taint. One with the effect NoExecute evicts each pod when its toleration runs out."""
        node, evicts = self._node(name), taint["effect"] == "NoExecute"
        taint = taint | {"timeAdded": self._time()} if evicts else taint
        self._store.put(node | {"spec": node["spec"] | {"taints": [*node["spec"].get("taints", ()), taint]}})
        if not evicts:
            return
        for pod in self._pods(name):
            seconds = _tolerated_for(pod, taint["key"])
            if seconds is not None:
                self._during_outage(name, seconds, partial(self._evict, uid_of(pod), "DeletionByTaintManager"))

    def _evict(self, uid, reason):
        if pod := self._store.by_uid.get(uid):
            pod = self._set_condition(pod, "DisruptionTarget", "True", reason=reason)
            stated = pod["spec"].get("terminationGracePeriodSeconds", DEFAULT_GRACE)
            self._store.delete(pod, "Background", stated if pod["status"]["phase"] == "Running" else None)

    def _collect_terminating(self, name):
        for pod in filter(is_deleting, self._pods(name)):
            self._collect(pod)

    def _collect_orphans(self, name):
        for pod in self._pods(name):
            if kubelet.is_live(pod):
                pod = self._set_condition(pod, "DisruptionTarget", "True", reason="DeletionByPodGC")
            self._collect(pod)

    def _collect(self, pod):
        """Marks a pod as failed, though its containers still read as running, and deletes it by force."""
        if kubelet.is_live(pod):
            pod = self._store.put(pod | {"status": pod["status"] | {"phase": "Failed"}})
        self._store.delete(pod, "Background", grace=0)

    def _during_outage(self, name, seconds, action):
        """Calls `action` after that many seconds, unless the node has answered by then."""
        outage = self._outages.get(name)
        self.after(seconds, lambda: self._outages.get(name) is outage and action())

    def _set_ready(self, name, status, reason):
        node = self._node(name)
        self._store.put(node | {"status": self._with_condition(node["status"], "Ready", status, reason=reason)})

    def _set_condition(self, pod, kind, status, **more):
        return self._store.put(pod | {"status": self._with_condition(pod["status"], kind, status, **more)})

    def _with_condition(self, of, kind, status, **more):
        conditions = of.get("conditions", [])
        if any((each["type"], each["status"]) == (kind, status) for each in conditions):
            return of
        new = {"type": kind, "status": status, "lastTransitionTime": self._time(), **more}
        return of | {"conditions": [*(each for each in conditions if each["type"] != kind), new]}

    def _node(self, name):
        return self._store.get(NODE, "", name)

    def _pods(self, name):
        return [pod for pod in self._store.of_kind(POD) if pod["spec"].get("nodeName") == name]

    def _time(self):
        return format_instant(self._clock())


def _tolerated_for(pod, key):
    """Returns for how many seconds a pod stays under a NoExecute taint, or None if it does for ever."""
    own = [
        each
        for each in pod["spec"].get("tolerations") or ()
        if each.get("key", "") in ("", key) and each.get("effect", "") in ("", "NoExecute")
    ]
    if not own:
        return TOLERATED_FOR if key == UNREACHABLE else 0
    return min((each["tolerationSeconds"] for each in own if "tolerationSeconds" in each), default=None)
