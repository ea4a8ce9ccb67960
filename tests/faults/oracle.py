"""Judges a schedule by what the clusters did and what the Git host holds. It uses none of the reconciler's logic.

Where two things end an attempt at once, such as its own failure and a lost node, either verdict is accepted.
"""

from reconciler.model.objects import INCOMPLETE_ANNOTATION, OWNER_LABEL
from tests.faults.attempts import Attempts
from tests.faults.fleet_oracle import FleetOracle
from tests.faults.quarantine_oracle import QuarantineOracle
from tests.faults.scenarios import PRIORITIES, TIME_LIMIT
from tests.faults.violation import require

_DAY, _HOUR = 86_400, 3_600
_ENDED = ("Succeeded", "Failed", "Skipped", "Lost")
_START_TIMEOUTS = 3


class Oracle:
    """Judges each start and stop as it happens, and the records when nothing more does."""

    def __init__(self, clusters, clock, scenario):
        self._clock, self._scenario = clock, scenario
        self.loss_accepted = False
        """Whether an operator has given records up, and with them what was known of outcomes and budgets."""
        self._last_images = {}
        """The image of the last workload of each job."""
        self.attempts = Attempts(clusters, clock, self)
        self.quarantines = QuarantineOracle(clusters, scenario, self.attempts)
        self.fleet = FleetOracle(scenario, clock, self.attempts)

    def image_of(self, name):
        return self._last_images[name]

    def created(self, attempt, workload, cluster):
        """Judges a new Job, which may be a further object of its attempt."""
        job = self._scenario.job(attempt.job)
        is_again = workload["metadata"]["name"] in attempt.uids or cluster != attempt.cluster
        require(not is_again, f"started twice: {attempt.key}")
        self._last_images[attempt.job] = workload["spec"]["template"]["spec"]["containers"][0]["image"]
        if not _is_charged(attempt):
            return
        earlier = [each for each in self.attempts.of(attempt.job) if each is not attempt]
        require(not _is_surely_over(job, earlier), f"started twice: {attempt.key}, after its run had ended")
        require(earlier or not job.adopted, f"started twice: {attempt.key} was to be adopted")
        held = [(each, gpus) for each in self.attempts if _is_charged(each) and (gpus := each.gpus_held(self._clock()))]
        self._judge_quota(attempt, held)
        self.fleet.note(attempt, workload)
        if not attempt.uids:
            self.fleet.judge_limits(attempt, [pair for pair in held if self._queue(pair[0]) is self._queue(attempt)])
            self._judge_dependencies(job, attempt)
            self._judge_budget(job, attempt, held)
        if job.max_parallel:
            matrix = attempt.job.rpartition("-")[0]
            trials = {each.job for each, _ in held if each.job.rpartition("-")[0] == matrix}
            require(len(trials) <= job.max_parallel, f"over maxParallel: {sorted(trials)}")

    def deleted(self, attempt, workload):
        """A job that lacks some of its objects may have to start afresh. Its other objects go with the first."""
        meta, job = workload["metadata"], self._scenario.job(attempt.job)
        if attempt.decided or attempt.events or INCOMPLETE_ANNOTATION in meta["annotations"]:
            return
        require(meta.get("ownerReferences") or self._may_be_evicted(job, attempt), f"stopped: {attempt.key}")

    def started(self, attempt, pod):
        """Judges a pod's start. An adopted pod does not fix its run's spec, nor does one that was stopped at once."""
        require(pod.node not in attempt.kept_off, f"quarantine ignored: {attempt.key} runs on {pod.node}")
        self.fleet.judge_place(attempt, pod)
        for other in self.attempts.of(attempt.job):
            for old in other.pods.values():
                if old.started and old.stopped != old.started and not _is_adopted(self._scenario, other):
                    require(old.image == pod.image, f"spec changed: {attempt.job} ran {old.image}, then {pod.image}")
            if other is not attempt:
                for old in other.running_pods():
                    require(self._is_risked(other, old), f"two at once: {attempt.key}, and {other.key} on {old.node}")

    def note_a_fresh_look(self, cluster):
        """A process lists a cluster's pods. It may take a disruption whose pods have gone for a deletion by hand."""
        for attempt in self.attempts:
            pods = attempt.pods.values()
            traces = [pod for pod in pods if pod.cut_short] or [pod for pod in pods if pod.harmed]
            if attempt.cluster == cluster and attempt.objects and traces and not attempt.marked:
                attempt.traceless |= all(pod.gone for pod in traces)

    def note_unseen_pods(self, cluster):
        """A pass is made while the watch of pods lags. It may see that a Job has failed, and none of its pods."""
        for attempt in self.attempts:
            if attempt.cluster == cluster and attempt.objects and not attempt.marked:
                attempt.traceless |= attempt.is_harmed and attempt.decided

    def judge_standstill(self, records, broken):
        """Nothing more happens until the `broken` nodes are seen to. Only a job with a pod on one may still wait."""
        native = (each for each in self.attempts if self._scenario.job(each.job).form == "native")
        if any("stalled" in each.events and any(pod.live for pod in each.pods.values()) for each in native):
            # Its own controller has sent a replacement to a node that starts no pod, and it rightly holds its quota.
            return
        if any(map(_waits_with_finished_work, self.attempts)):
            # It is pinned to a node that may come back, and keeps its quota so that its work is not done again.
            return
        stuck = {each.job for each in self.attempts if any(p.live and p.node in broken for p in each.pods.values())}
        for job in self._scenario.jobs:
            own = self._records_of(job, records)
            if any(self._scenario.job(name).name == needed for needed, _ in job.after for name in stuck):
                stuck |= own.keys()
            for name, record in own.items():
                require(record.phase in _ENDED or name in stuck, f"quota held: {name} waits for {record.reason}")
                is_open = any(each.end is None for each in record.attempts)
                require(not is_open or job.form == "native", f"quota held: the hours of {name} go on")

    def judge_end(self, records, bad_nodes):
        """`records` are by id. Where their loss was accepted, each job need only have come to some end.

        If there was only one of `bad_nodes`, every job had room elsewhere, and need not fail there three times.
        """
        # A Job that was yet to be adopted when the records were given up is nobody's to delete.
        ours = (each for each in self.attempts if _is_charged(each) or not self.loss_accepted)
        require(not any(each.objects for each in ours), "not converged: a workload is left")
        for job in self._scenario.jobs:
            own = self._records_of(job, records)
            require(len(own) == (job.trials or 1), f"outcome lost: {job.name} has the records {sorted(own)}")
            for name, record in own.items():
                require(record.phase in _ENDED, f"not converged: {name} is {record.phase}, {record.reason}")
                self._judge_outcome(job, name, record, records)
                if bad_nodes == 1 and record.phase == "Failed" and not self.loss_accepted:
                    evicted = {each.number for each in record.attempts if each.reason == "Evicted"}
                    others = (each for each in self.attempts.of(name) if each.number not in evicted)
                    harmed = [each for each in others if each.events.keys() & {"crashed", "stalled"}]
                    require(len(harmed) < 3, f"not avoided: {name} went back to the node that failed it")

    def _judge_outcome(self, job, name, record, records):
        attempts = self.attempts.of(name)
        if record.phase == "Succeeded":
            require(attempts and attempts[-1].succeeded, f"outcome lost: {name} did not succeed")
        if record.phase == "Skipped":
            needed = [self._scenario.job(other) for other, when in job.after if when == "succeeded"]
            phases = {each.phase for other in needed for each in self._records_of(other, records).values()}
            require(phases - {"Succeeded"} and not attempts, f"outcome lost: {name} was skipped")
        for each in record.attempts:
            real = self.attempts.by_job.get(name, {}).get((name, each.run, each.number))
            require(real, f"outcome lost: attempt {each.number} of {name} never was")
            if each.outcome == "Failed" and not real.traceless:
                require(real.events.keys() & {"failed", "crashed", "stalled"}, _failed_through(real))
        if self.loss_accepted:
            return
        outcomes = [each.outcome for each in record.attempts]
        require(len(outcomes) == len(attempts), f"outcome lost: {name} started {len(attempts)} times: {outcomes}")
        require(not {None, "Lost"} & {record.phase, *outcomes}, f"outcome lost: {name} is {record.phase}: {outcomes}")
        if record.phase != "Skipped":
            require(outcomes[-1:] == [record.phase], f"outcome lost: {name} is {record.phase} after {outcomes}")
        if record.phase == "Failed":
            require(not _has_surely_succeeded(attempts[-1]), f"outcome lost: {name} succeeded")
            require(_may_have_failed(job, attempts), f"outcome lost: {name} failed with retries left")

    def _judge_quota(self, attempt, held):
        queue = self._queue(attempt)
        used = sum(gpus for each, gpus in held if self._queue(each) is queue)
        require(used <= queue.max, f"over quota: {attempt.key} makes it {used} GPUs")
        if limit := self._scenario.shared_max:
            require(sum(gpus for _, gpus in held) <= limit, f"over quota: {attempt.key} overfills the parent")
        if (limit := self._scenario.resource_quota) and not attempt.uids:
            job = self._scenario.job(attempt.job)
            others = sum(gpus for each, gpus in held if each.cluster == attempt.cluster and each is not attempt)
            require(others + job.pods * job.gpus <= limit, f"over the ResourceQuota: {attempt.key}")

    def _judge_dependencies(self, job, attempt):
        for name, when in job.after:
            needed = self._scenario.job(name)
            runs = [self.attempts.of(each) for each in self.attempts.by_job if self._scenario.job(each) is needed]
            if when == "succeeded":
                is_met = sum(run[-1].succeeded for run in runs) == (needed.trials or 1)
            else:
                ended = sum(run[-1].succeeded or _may_have_failed(needed, run) for run in runs)
                may_be_skipped = not runs and needed.after
                is_met = ended == (needed.trials or 1) or may_be_skipped or self.loss_accepted
            require(is_met, f"too early: {attempt.key} runs after {name} has {when}")

    def _judge_budget(self, job, attempt, held):
        """What pods have used today, and what running attempts may yet use of it, must be within the budget.

        A pod that was stopped on a silent node is known to have worked only until that silence began.
        """
        queue, now = self._queue(attempt), self._clock()
        if queue.budget is None:
            return
        today = now - now % _DAY
        own = [each for each in self.attempts if self._queue(each) is queue and not _is_adopted(self._scenario, each)]
        pods = [pod for each in own for pod in each.pods.values() if pod.started and not self.loss_accepted]
        seconds = sum(pod.gpus * max(0, (pod.cut_off or pod.stopped or now) - max(pod.started, today)) for pod in pods)
        for each, gpus in held:
            if any(each is other for other in own) and not (each.decided or each.marked or each.events):
                whole = job.pods * job.gpus if each is attempt else gpus
                seconds += whole * max(0, min(each.created + TIME_LIMIT, today + _DAY) - now)
        require(seconds <= queue.budget * _HOUR, f"over budget: {attempt.key} makes it {seconds} GPU-seconds")

    def _is_risked(self, attempt, pod):
        """Whether the owner has accepted that this pod may run beside a later attempt."""
        if not attempt.nodes.is_silent(pod.node):
            return False
        timeout = self._queue(attempt).node_loss_timeout
        has_timed_out = timeout and attempt.nodes.outage_of(pod.node).since + timeout <= self._clock()
        return has_timed_out or self._scenario.job(attempt.job).replaces_terminating_pods

    def _may_be_evicted(self, job, attempt):
        queue, rank = self._queue(attempt), PRIORITIES.index(job.priority)
        rivals = (each for each in self._scenario.jobs if queue.name in each.queues)
        is_outranked = any(PRIORITIES.index(each.priority) > rank for each in rivals)
        has_ground = (queue.preempts and is_outranked) or self.fleet.may_be_evicted(attempt)
        return has_ground and not _is_adopted(self._scenario, attempt)

    def _queue(self, attempt):
        return self._scenario.queue_of(self._scenario.job(attempt.job), attempt.cluster)

    def _records_of(self, job, records):
        named = {key.removeprefix("ml/"): record for key, record in records.items()}
        return {name: record for name, record in named.items() if self._scenario.job(name) is job}


def _is_charged(attempt):
    """False for a Job that runs outside the reconciler's care, until it is adopted."""
    return all(OWNER_LABEL in each["metadata"].get("labels", ()) for each in attempt.objects.values())


def _waits_with_finished_work(attempt):
    pods = attempt.pods.values()
    is_unplaced = any(pod.live and pod.node is None for pod in pods)
    return is_unplaced and any(pod.phase == "Succeeded" for pod in pods) and attempt.nodes.has_a_silent_node()


def _is_adopted(scenario, attempt):
    return scenario.job(attempt.job).adopted and attempt.number == 1


def _is_surely_over(job, attempts):
    failures = sum("failed" in each.events and not (each.is_harmed or each.marked or each.swept) for each in attempts)
    return failures > job.retries or any(map(_has_surely_succeeded, attempts))


def _has_surely_succeeded(attempt):
    """A success is in doubt if a node harmed a pod, and the attempt was given up for that or has other objects.

    So it is if a pod exited with 0 after a drain had told it to stop, since it may only have saved its state.
    """
    if any(pod.harmed and pod.phase == "Succeeded" for pod in attempt.pods.values()):
        return False
    return attempt.succeeded and not (attempt.is_harmed and (attempt.marked or len(attempt.uids) > 1))


def _may_have_failed(job, attempts):
    failures = sum(each.traceless or bool(each.events.keys() & {"failed", "crashed"}) for each in attempts)
    # A replacement that its own controller has sent to a node that starts no pod waits there until the time limit.
    is_stuck = job.form == "native" and "stalled" in attempts[-1].events and attempts[-1].marked
    return failures > job.retries or is_stuck or sum("stalled" in each.events for each in attempts) >= _START_TIMEOUTS


def _failed_through(attempt):
    return f"failed through a node: {attempt.key} was {' and '.join(sorted(attempt.events)) or 'unharmed'}"
