"""The reconciler on a large simulated cluster with bad and failing nodes, from the first job's arrival to the last end.

Programs save their work after each whole hour, and a further attempt carries on from there.
"""

from collections import Counter
from dataclasses import replace
from functools import partial

from reconciler.commands.simulate.virtual_time import VirtualClock, instants
from reconciler.model.objects import BATCH_JOB, JOB_LABEL, SIMULATE_RUNTIME
from reconciler.model.records import Records
from reconciler.model.times import DAY, HOUR, MINUTE
from reconciler.service.reconciler import Reconciler
from reconciler.service.records.store import RecordStore
from reconciler.service.specs.cache import SpecCache
from reconciler.service.target import Simulation
from tests.faults.attempts import CRASH, Attempts
from tests.faults.month_workload import NODE_GPUS, TEAMS
from tests.faults.node_faults import labelled_node
from tests.faults.violation import require
from tests.support import site
from tests.support.failing_nodes import FailingCluster
from tests.support.site import GPU
from tests.support.trees import MemoryTree, errors
from tests.support.world import START

CRASHES_AFTER = 5 * MINUTE
"""How long a program gets on a node that crashes it, which is about what it takes to load and first use a GPU."""
_NOTICED_AFTER = 50
_REPAIRED_AFTER = DAY
_GRACE = 30
_LONGEST_TAIL = 60 * DAY
_CAUSES = ("refused", "crashed", "rebooted", "lost")


class _Cluster(FailingCluster):
    """Gives each attempt the run time that its job has left."""

    def create(self, kind, manifest, *, dry_run=False):
        if kind == BATCH_JOB:
            meta = manifest["metadata"]
            left = {SIMULATE_RUNTIME: f"{self.time_left(meta['labels'][JOB_LABEL])}s"}
            manifest = manifest | {"metadata": meta | {"annotations": meta["annotations"] | left}}
        return super().create(kind, manifest, dry_run=dry_run)


class _Repository:
    """The specs of the jobs that have arrived. Those that have ended are archived whenever another arrives."""

    outage = None

    def __init__(self, documents):
        tree = MemoryTree({f"{each['metadata']['name']}.yaml": each for each in documents})
        self._all = SpecCache().specs(tree, Records())
        assert not errors(self._all)
        self._present = replace(self._all, jobs={})

    def add(self, job_id, live):
        self._present = replace(self._all, jobs={each: self._all.jobs[each] for each in (*live, job_id)})

    def specs(self, records, generation=0):
        return self._present

    def identity(self, recorded):
        return replace(recorded, installation="month")


class Month:
    """One run. It raises Violation as soon as two attempts of a job run at once, or quota is held for nothing."""

    def __init__(self, names, jobs, refusing=(), crashing=(), failures=(), quarantine=True):
        self.jobs = {job.name: job for job in jobs}
        self.quarantined = Counter()
        """How often each node was put in quarantine."""
        self.most_in_quarantine = 0
        self._clock, self._store, self._open, self._seen = VirtualClock(START), RecordStore(None), [], set()
        self._target = Simulation([], self._clock)
        self._api = self._target.api = _Cluster([labelled_node(name, NODE_GPUS) for name in names], self._clock)
        self._api.time_left = lambda name: self.jobs[name].runtime - self._saved(self.attempts.of(name))
        self.attempts = Attempts({"": self._api}, self._clock, self)
        self._source = _Repository(_documents(len(names), jobs, quarantine))
        for name in refusing:
            self._api.nodes.refuse(name, "UnexpectedAdmissionError")
        for name in crashing:
            self._api.nodes.crash(name, CRASHES_AFTER, CRASH)
        for failure in failures:
            self._api.nodes.after(failure.at, partial(self._fail, failure))

    def run(self):
        """Plays until all jobs have ended."""
        reconciler = Reconciler(self._source, self._store, self._target.fleet("month", lambda: None), self._clock)
        jobs = list(self.jobs.values())
        ends = [*(job.arrives for job in jobs[1:]), jobs[-1].arrives + _LONGEST_TAIL]
        for job, until in zip(jobs, ends, strict=True):
            self._clock.now = START + job.arrives
            self._source.add(f"ml/{job.name}", self._store.records().live)
            for plan, failures in instants(reconciler, self._target, self._clock, START + until):
                assert not failures, failures
                self._judge_charges(plan)
                self._note_quarantines()
        return self

    def repairing(self, names, after):
        """Has these nodes repaired so many seconds into the month."""
        for name in names:
            self._api.nodes.after(after, partial(self._api.nodes.repair, name))
        return self

    @property
    def days(self):
        """How long it has played."""
        return (self._clock() - START) / DAY

    def record(self, name):
        return self._store.records().find(f"ml/{name}")

    def gpu_hours_lost(self):
        """What the attempts that a node harmed held, less the work that they saved, by what the node did.

        An attempt holds all its GPUs from its creation until its last pod has ended or is written off. If a node's
        crash makes the job fail, the work that it had saved is lost too.
        """
        lost = Counter()
        for name in self.attempts.by_job:
            job, attempts = self.jobs[name], self.attempts.of(name)
            for attempt in attempts:
                cause = next((each for each in _CAUSES if each in attempt.events), None)
                if cause and not attempt.objects:
                    lost[cause] += job.gpus * (_released(attempt) - attempt.created - self._saved([attempt])) / HOUR
            if "crashed" in attempts[-1].events and not job.fails and self.record(name).phase == "Failed":
                lost["crashed"] += job.gpus * self._saved(attempts) / HOUR
        return lost

    def created(self, attempt, workload, cluster):
        self._open.append(attempt)

    def deleted(self, attempt, workload):
        """Any stop is accepted here. The fault simulation judges those."""

    def started(self, attempt, pod):
        others = (each for each in self.attempts.of(attempt.job) if each is not attempt)
        require(not any(each.running_pods() for each in others), f"two at once: {attempt.key}")

    def _saved(self, attempts):
        """The seconds of work that these attempts saved: each one's whole hours with all of its pods at work."""
        seconds = 0
        for attempt in attempts:
            pods = attempt.pods.values()
            if pods and all(pod.started for pod in pods) and not self.jobs[attempt.job].fails:
                end = min(pod.cut_off or pod.stopped or self._clock() for pod in pods)
                ran = min(end - max(pod.started for pod in pods), self.jobs[attempt.job].runtime - seconds - 1)
                seconds += max(0, ran) // HOUR * HOUR
        return seconds

    def _judge_charges(self, plan):
        """The queues may be charged only for attempts that hold something."""
        self._open = [each for each in self._open if each.gpus_held(self._clock()) or each.created == self._clock()]
        charged = sum(row.used_after.get(GPU, 0) for row in plan.queues) // 1000
        held = sum(self.jobs[each.job].gpus for each in self._open)
        require(charged <= held, f"quota held: {charged} GPUs are charged and {held} in use, on day {self.days}")

    def _note_quarantines(self):
        records = self._store.records().summary.nodes
        now = {(name, each.quarantine.since) for name, each in records.items() if each.quarantine}
        self.quarantined.update(name for name, _ in now - self._seen)
        self._seen |= now
        self.most_in_quarantine = max(self.most_in_quarantine, len(now))

    def _fail(self, failure):
        """A node that is down already, or has been replaced, cannot fail again."""
        nodes, name = self._api.nodes, failure.node
        if nodes.is_silent(name):
            return
        if failure.kind == "reboots":
            nodes.reboot(name)
            return
        nodes.silence(name, _NOTICED_AFTER, failure.powered)
        if failure.kind == "returns":
            nodes.after(failure.lasts, partial(nodes.recover, name))
        elif failure.kind == "tainted":
            nodes.after(failure.lasts, partial(nodes.out_of_service, name))
            nodes.after(failure.lasts + _REPAIRED_AFTER, partial(nodes.reboot, name))
        else:
            nodes.after(failure.lasts, partial(nodes.delete, name))
            nodes.after(failure.lasts + _REPAIRED_AFTER, partial(nodes.add, labelled_node(f"{name}-new", NODE_GPUS)))


def _released(attempt):
    ends = (min(filter(None, (pod.freed, pod.written_off))) for pod in attempt.pods.values() if pod.freed)
    return max(ends, default=attempt.created)


def _documents(nodes, jobs, quarantine):
    """Each team is guaranteed its share of nine tenths of the GPUs, and borrows the rest."""
    yield site.cluster("east", **({} if quarantine else {"quarantine": False}))
    for team, tenths in TEAMS.items():
        guarantee = {GPU: nodes * NODE_GPUS * tenths * 9 // 100}
        yield site.queue(team, min=guarantee, keepFinished={"succeeded": "0s", "failed": "0s"})
    for job in jobs:
        pod = {"spec": {"terminationGracePeriodSeconds": _GRACE}}
        task = {"replicas": max(1, job.gpus // NODE_GPUS), "podTemplate": pod}
        spec = {"queue": job.queue, "retries": job.retries, "timeLimit": f"{2 * job.runtime // HOUR + 1}h"}
        yield site.job(job.name, min(job.gpus, NODE_GPUS), task, site.scripted(f"{job.runtime}s", job.fails), **spec)
