"""Whatever fails and when, a session runs once, is no failure, and holds no GPU for a client that has died.

Each guard is also taken out once, which shows that the oracle can fail.
"""

import pytest

from reconciler.model.times import HOUR, MINUTE
from tests.faults.memory_host import MemoryHost
from tests.faults.scenarios import Job, Queue, Scenario
from tests.faults.seeds import play
from tests.faults.session_clients import Client
from tests.faults.session_schedule import FIRST_SESSION_SEED, SessionSchedule
from tests.faults.violation import Violation

RULES, AS_SESSION = "planning.lifecycle.sessions", "planning.lifecycle.attempts.outcomes.as_session"
DIES, KEEPS = Client("session0", "dies", MINUTE, HOUR), Client("session0", "keeps", 0, HOUR)
LATE, URGENT = Job("x", arrives=7), Job("x", priority="high", arrives=2)


def unchanged(first, *_):
    return first


GUARDS = {
    "a dead client's session is ended": (f"{RULES}._while_running", unchanged, "wasted.* too long", DIES, LATE),
    "one that waits is passed over": (
        f"{RULES}._while_waiting",
        unchanged,
        "wasted.* silence",
        DIES,
        Job("x", runtime=1200),
    ),
    "a client may come back": (
        f"{RULES}.ABANDONED_AFTER",
        1,
        "stopped",
        Client("session0", "is away", MINUTE, HOUR),
        LATE,
    ),
    "an ended session is deleted": (f"{RULES}._after_its_end", unchanged, "piled up", KEEPS, LATE),
    "an evicted session is over": (AS_SESSION, unchanged, "started twice", KEEPS, URGENT),
}


def test_no_seeded_schedule_of_faults_leaves_a_gpu_to_a_dead_client(shortcuts):
    assert play(range(FIRST_SESSION_SEED, FIRST_SESSION_SEED + 66, 11)).violations == {}


@pytest.mark.parametrize(("guard", "without", "reported", "client", "job"), GUARDS.values(), ids=GUARDS)
def test_the_oracle_reports_a_violation_only_once_the_guard_is_taken_out(
    shortcuts, monkeypatch, guard, without, reported, client, job
):
    scenario = Scenario("guard", (Queue("a", 1, preempts=job is URGENT),), (job,))
    assert SessionSchedule(scenario, MemoryHost()).with_clients(client).run().oracle.sessions
    monkeypatch.setattr(f"reconciler.{guard}", without)
    with pytest.raises(Violation, match=reported):
        SessionSchedule(scenario, MemoryHost()).with_clients(client).run()
