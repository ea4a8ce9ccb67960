"""Simulating a repository: it always ends, and tells what became of each job."""

from reconciler.cluster.api import Rejected
from reconciler.cluster.simulated import default_objects
from reconciler.cluster.simulated.api import SimulatedApi
from reconciler.cluster.simulated.scheduler import Scheduler
from reconciler.commands.simulate.period import HORIZON
from tests.support.trees import job, queue
from tests.support.world import write_state


def named(name, task=None, notes=(), **spec):
    annotations = {f"reconciler.gitops/simulate-{key}": value for key, value in dict(notes).items()}
    return job(task, **spec) | {"metadata": {"name": name, "annotations": annotations}}


def outcomes(result):
    return {job["id"]: (job["phase"], job["reason"]) for job in result.json["jobs"]}


def test_held_jobs_and_those_behind_them_stay_queued(simulate):
    result = simulate(named("held", state="held"), named("next", after=["held"]), named("free"))
    assert outcomes(result) == {
        "a/free": ("Succeeded", None),
        "a/held": ("Queued", "JobHeld"),
        "a/next": ("Queued", "Dependency"),
    }
    assert result.json["summary"]["neverStarted"] == 2


def test_a_job_whose_pods_never_start_does_not_keep_a_simulation_going(simulate):
    lost = named("lost", {"podTemplate": {"spec": {"runtimeClassName": "missing"}}})
    result = simulate(lost, named("long", timeLimit="300d"))
    assert {job["id"]: job["attempts"] for job in result.json["jobs"]} == {
        "a/long": [{"start": 0, "end": 300 * 86400, "flavor": None, "nodes": ["cpu-0"]}],
        "a/lost": [],
    }


def test_a_job_that_is_refused_again_and_again_is_given_up(simulate, monkeypatch):
    create = SimulatedApi.create

    def refusing(api, kind, manifest, **options):
        if manifest["metadata"].get("name") == "refused":
            raise Rejected(403, "a policy forbids it")
        return create(api, kind, manifest, **options)

    monkeypatch.setattr(SimulatedApi, "create", refusing)
    result = simulate(named("refused"), named("long", timeLimit="300d"))
    assert outcomes(result) == {"a/refused": ("Queued", "Refused"), "a/long": ("Succeeded", None)}
    assert any("gave it up after 5 tries" in each["message"] for each in result.json["diagnostics"])


def test_a_job_whose_namespace_is_never_done_being_deleted_waits_to_the_end(simulate, tmp_path):
    stuck = {"name": "a", "deletionTimestamp": "2024-05-01T00:00:00Z", "finalizers": ["example.com/keep"]}
    objects = [*default_objects(), {"apiVersion": "v1", "kind": "Namespace", "metadata": stuck}]
    state = write_state(tmp_path / "state.json", objects)
    documents = named("waits"), queue("b"), named("long", queue="b", timeLimit="300d")
    result = simulate(*documents, flags=("--state", state, "--format", "json"))
    assert outcomes(result) == {"a/waits": ("Queued", "Backoff"), "b/long": ("Succeeded", None)}


def test_a_job_whose_pods_never_find_a_node_is_given_up(simulate, monkeypatch):
    monkeypatch.setattr(Scheduler, "_first_fit", lambda *_: None)
    assert outcomes(simulate(named("nowhere"))) == {"a/nowhere": ("Queued", "Unschedulable")}


def test_a_simulation_stops_at_the_horizon(simulate):
    result = simulate(named("endless", notes={"runtime": "40000d"}), named("late", notes={"submit": "999999999d"}))
    assert [(job["phase"], job["attempts"]) for job in result.json["jobs"]] == [
        ("Running", [{"start": 0, "end": HORIZON, "flavor": None, "nodes": ["cpu-0"]}]),
        ("Queued", []),
    ]


def test_a_job_waits_for_a_dependency_that_is_yet_to_be_submitted(simulate):
    result = simulate(named("first", notes={"submit": "1h"}), named("second", after=["first"]))
    assert [job["attempts"][0]["start"] for job in result.json["jobs"]] == [3600, 4200]


def test_a_large_matrix_runs_in_waves(simulate):
    sweep = named("sweep", {"args": ["${{ matrix.seed }}"]}, matrix={"seed": list(range(300))}, maxParallel=50)
    starts = sorted(job["attempts"][0]["start"] for job in simulate(sweep).json["jobs"])
    assert starts == [600 * (index // 50) for index in range(300)]


def test_a_bad_spec_is_reported_and_the_rest_is_simulated(simulate):
    result = simulate(named("good"), named("huge", timeLimit="1h", after=["nobody"]))
    assert (result.status, outcomes(result)["a/good"]) == (1, ("Succeeded", None))


def test_no_jobs_give_an_empty_report_and_no_progress_bar_off_a_terminal(simulate, tmp_path):
    result = simulate(flags=("--chart", tmp_path / "empty.svg"))
    assert (result.status, result.out.strip(), result.err) == (0, "0 jobs in 0s.", "")
