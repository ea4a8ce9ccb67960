"""Judges sessions by what the cluster and their clients did. The jobs from Git beside them are judged as always."""

import json
from functools import partial
from types import SimpleNamespace

from reconciler.cluster.api import Query
from reconciler.model.objects import BATCH_JOB, MARK_ANNOTATION
from reconciler.model.times import HOUR, MINUTE
from tests.faults.oracle import Oracle
from tests.faults.quarantine_oracle import QuarantineOracle
from tests.faults.scenarios import HOME
from tests.faults.violation import require
from tests.support.site import GPU

_PASSED_OVER, _ABANDONED, _TO_ANSWER = 3 * MINUTE, 15 * MINUTE, 2 * MINUTE
_IN_FLIGHT = 2 * MINUTE
"""How much later than it was decided on a write may land."""


class _WithSessions:
    """The attempts of the jobs from Git, and the sessions."""

    def __init__(self, attempts, sessions):
        self._attempts, self._sessions, self.of = attempts, sessions, attempts.of

    def __iter__(self):
        return iter((*self._attempts, *self._sessions.values()))


class SessionOracle(Oracle):
    def __init__(self, clusters, clock, scenario):
        super().__init__(clusters, clock, scenario)
        self.clients, self.on_release = {}, lambda *_: None
        self.calm_since = None
        """From when no fault strikes, and the reconciler makes its passes."""
        self.sessions, self._releases, self._suspended = {}, {}, {}
        # A node that refuses a session's pod has earned that against it, as with any job.
        self.quarantines = QuarantineOracle(clusters, scenario, _WithSessions(self.attempts, self.sessions))
        handler = SimpleNamespace(update=self._see, remove=partial(self._see, gone=True))
        api = clusters[HOME]
        api.watch(Query(BATCH_JOB), api.list(Query(BATCH_JOB)).version, handler)

    def created(self, attempt, workload, cluster):
        if attempt.job in self.clients:
            self.sessions[attempt.job] = attempt
            del self.attempts.by_job[attempt.job]
        else:
            super().created(attempt, workload, cluster)

    def deleted(self, attempt, workload):
        if attempt.job not in self.clients:
            super().deleted(attempt, workload)

    def started(self, attempt, pod):
        if attempt.job in self.clients:
            ran = [each for each in attempt.pods.values() if each.started and each.stopped != each.started]
            require(len(ran) <= 1, f"started twice: session {attempt.job}")
        else:
            super().started(attempt, pod)
        queue = self._scenario.queues[0]
        charged = (each for each in self.attempts if self._queue(each) is queue and not self._is_adopted(each))
        pods = (pod for each in (*charged, *self.sessions.values()) for pod in each.pods.values())
        used = sum(pod.gpus for pod in pods if pod.started and not pod.stopped and not self._is_cut_off(attempt, pod))
        require(used <= queue.max, f"over quota: {attempt.job} makes it {used} GPUs, with sessions")

    def judge_standstill(self, records, broken):
        super().judge_standstill(self._from_git(records), broken)

    def judge_end(self, records, bad_nodes):
        super().judge_end(self._from_git(records), bad_nodes)
        for name, session in self.sessions.items():
            require(not session.objects, f"piled up: session {name} is left")
            self._judge_pods(self.clients[name], session)
            if not self.loss_accepted:
                self._judge_record(name, session, records.get(f"ml/{name}"))

    def _see(self, job, gone=False):
        """Judges each release of a session, and each end that the reconciler gives it for its client's silence."""
        meta, now = job["metadata"], self._clock()
        client = self.clients.get(meta["name"])
        if client is None:
            return
        was_suspended, self._suspended[client.name] = self._suspended.get(client.name, True), job["spec"]["suspend"]
        silence = 0 if client.fate == "keeps" else now - client.last_beat
        if was_suspended and not job["spec"]["suspend"]:
            require(silence <= _PASSED_OVER + _IN_FLIGHT, f"wasted: {client.name} starts after {silence}s of silence")
            releases = self._releases.setdefault(client.name, [])
            releases.append(now)
            self.on_release(client, lambda: releases[-1] == now)
        reason = json.loads(meta["annotations"].get(MARK_ANNOTATION, "{}")).get("reason")
        is_given_up = (gone and client.name not in self._releases) or (reason == "Abandoned" and not was_suspended)
        if is_given_up and not client.has_left:
            require(silence >= _ABANDONED, f"stopped: {client.name} after only {silence}s of silence")

    def _judge_pods(self, client, session):
        for pod in (each for each in session.pods.values() if each.started):
            require(pod.stopped <= pod.started + client.limit, f"beyond the limit: session {client.name}")
            if client.fate == "dies":
                latest = max(client.last_beat + _ABANDONED, self.calm_since + _TO_ANSWER)
                require(pod.stopped <= latest, f"wasted: {client.name} runs {pod.stopped - latest}s too long")

    def _judge_record(self, name, session, record):
        if name not in self._releases:
            require(record is None, f"piled up: session {name} never started, and has a record")
            return
        require(record and record.attempts, f"outcome lost: session {name} has no record")
        ends = ("Succeeded", "Terminated", "Failed") if session.is_harmed else ("Succeeded", "Terminated")
        require(record.phase in ends, f"a failure: session {name} is {record.phase}, {record.reason}")
        worked = sum((pod.cut_off or pod.stopped) - pod.started for pod in session.pods.values() if pod.started)
        charged = sum(each.resource_hours.get(GPU, 0) for each in record.attempts) * HOUR
        require(charged >= worked - 1, f"hours lost: session {name} ran {worked}s, and is charged {charged:.0f}s")

    def _from_git(self, records):
        return {key: record for key, record in records.items() if key.removeprefix("ml/") not in self.clients}

    def _is_adopted(self, attempt):
        return self._scenario.job(attempt.job).adopted

    def _is_cut_off(self, attempt, pod):
        return attempt.nodes.is_silent(pod.node)
