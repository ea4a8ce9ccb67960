"""The clients of sessions, which leave, fall silent for a while or die, whatever the reconciler is doing."""

from dataclasses import dataclass
from functools import partial

from reconciler.cluster.api import Query, ignoring
from reconciler.model.objects import BATCH_JOB, POD, Ref
from reconciler.model.times import MINUTE, format_instant
from tests.support.sessions import beat, leave, open_session

NAMES = ("session0", "session1", "session2")
FATES = ("leaves", "dies", "dies", "is away", "keeps")
AWAY_FOR = 10 * MINUTE


@dataclass
class Client:
    """What is to become of a client, and then what has. Times are in seconds."""

    name: str
    fate: str
    after: int
    """How long after its arrival it meets its fate. One that is away leaves five minutes after its return."""
    limit: int
    arrives: int = 0
    """The round in which it opens its session."""
    last_beat: int | None = None
    has_left: bool = False


class Clients:
    """Runs the clients on the cluster's timers. While the cluster is down their requests fail too."""

    def __init__(self, api, clock, faults):
        self._api, self._clock, self._faults = api, clock, faults

    def open(self, client):
        settings = {"gpus": 1, "limit": f"{client.limit}s", "keep": client.fate == "keeps", "priority": "low"}
        client.last_beat = self._clock()
        open_session(self._api, client.name, **settings)
        if client.fate != "keeps":
            self._api.nodes.after(MINUTE, partial(self._act, client, MINUTE))

    def _act(self, client, age):
        if self._job(client) is None or (client.fate == "dies" and age >= client.after):
            return
        away = range(client.after, client.after + AWAY_FOR) if client.fate == "is away" else ()
        leaves_at = {"leaves": client.after, "is away": client.after + AWAY_FOR + 5 * MINUTE}.get(client.fate)
        if "cluster" not in self._faults.down and age not in away:
            if leaves_at is not None and age >= leaves_at:
                client.has_left = True
                leave(self._api, client.name)
                return
            client.last_beat = self._clock()
            beat(self._api, client.name, self._clock())
        self._api.nodes.after(MINUTE, partial(self._act, client, age + MINUTE))

    def watch_the_deadline(self, client, resumed):
        """Do what the Job controller does about `activeDeadlineSeconds`, which the simulated one leaves out."""
        seconds = self._job(client)["spec"].get("activeDeadlineSeconds")
        if seconds:
            self._api.nodes.after(seconds, partial(self._end_at_the_deadline, client, resumed))

    def _end_at_the_deadline(self, client, resumed):
        job, now = self._job(client), self._clock()
        if job is None or job["spec"]["suspend"] or not resumed() or "ended" in job["status"].get("simulated", ()):
            return
        condition = {"status": "True", "reason": "DeadlineExceeded", "lastTransitionTime": format_instant(now)}
        conditions = [condition | {"type": each} for each in ("FailureTarget", "Failed")]
        self._api.patch(_ref(client), {"status": {"conditions": conditions, "simulated": {"ended": now}}})
        for pod in self._api.list(Query(POD, "ml", f"job-name={client.name}")).items:
            with ignoring(404):
                self._api.delete(Ref(POD, "ml", pod["metadata"]["name"]), "Background")

    def _job(self, client):
        return self._api.get(_ref(client))


def _ref(client):
    return Ref(BATCH_JOB, "ml", client.name)
