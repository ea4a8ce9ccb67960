"""A platform team's week, as one story: each step starts from what the steps before it left."""

import csv
import re
from collections import Counter
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest

from reconciler.model.objects import BATCH_JOB, LEASE, POD, SYSTEM_NAMESPACE, Kind
from tests.support import eventually
from tests.support.control_plane import SECRET
from tests.support.crds import install_crds, write_status
from tests.support.repos import git
from tests.support.site import GPU
from tests.support.week import EAST, TEAMS, Week, by_id, job, pool, queue

RAY_JOB = Kind("ray.io/v1", "RayJob", "rayjobs")
PRETRAIN = "language/pretrain"
FOR_KUEUE = """\
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: tune
  labels:
    kueue.x-k8s.io/queue-name: maps-h100
spec:
  suspend: true
  shutdownAfterJobFinishes: true
  entrypoint: python tune.py
  rayClusterSpec:
    headGroupSpec:
      rayStartParams: {}
      template:
        spec:
          containers:
            - {name: head, image: "ray:2", resources: {requests: {cpu: "2", memory: 8Gi}}}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 2
        minReplicas: 2
        maxReplicas: 2
        rayStartParams: {}
        template:
          spec:
            containers:
              - {name: worker, image: "ray:2", resources: {limits: {nvidia.com/gpu: "2"}}}
"""


def instant(text):
    return datetime.fromisoformat(text)


def began(record):
    return instant(record["attempts"][-1]["start"])


def trials(rows, matrix):
    return {key: row for key, row in rows.items() if key.startswith(f"{matrix}-")}


def queues(done):
    return {row["name"]: row for row in done.json["queues"]}


def observe_beside_what_is_there(week):
    week.cli("init", ".", "--owner", "@example/platform")
    week.edit(pool("h100") | pool("a100"))
    for team in TEAMS:
        week.edit(queue(team, "h100") | queue(team, "a100", 32, 384 if team == "vision" else 32))
    assert week.cli("validate", "--format", "json").json["diagnostics"] == []
    week.merge()
    eventually(lambda: len(week.kube.kubelet.started) == 6)
    theirs = week.kube.list(POD)

    with week.running("observer", "--observe"):
        eventually(lambda: "hello" in week.dashboard())

    assert week.records()["research/hello"]["phase"] == "Queued"
    assert week.kube.list(POD) == theirs
    assert week.kube.list(BATCH_JOB) == week.kube.list(LEASE, SYSTEM_NAMESPACE) == []
    nodes = week.cli("nodes", "--kubeconfig", week.kube.product_kubeconfig, "--format", "json").json
    assert (len(nodes["nodes"]), nodes["total"][GPU], nodes["idle"][GPU]) == (71, "560", "532")


def one_ci_run_names_three_mistakes_and_the_next_a_pod_that_is_too_large(week):
    git(week.folder, "clone", "--depth=1", week.remote.url, "ci")
    clone = week.folder / "ci"
    git(clone, "switch", "--create", "first")
    task = {"resources": {"memory": "64m", GPU: 9}}
    ((path, text),) = job("audio/first", "a100", task=task, queue="vision-a100", timelimit="1h").items()
    (clone / path).parent.mkdir()
    (clone / path).write_text(text)
    git(clone, "add", "--all")
    git(clone, "commit", "--message", "Add a first job")

    ci = week.cli("plan", "--base", "origin/main", "--offline", "--format", "github", cwd=clone, status=1)

    errors = re.findall(rf"^::(?:error|warning) file={path},line=(\d+).*?::(.*)", ci.out, re.MULTILINE)
    for cause in ("64Mi", "timeLimit", "teams/vision/**"):
        assert any(cause in message for _, message in errors), (cause, ci.out)
    lines = [text.splitlines()[int(line) - 1].strip() for line, _ in errors]
    assert {"memory: 64m", "timelimit: 1h", "queue: vision-a100"} <= set(lines)

    # That a pod fits no node shows once the job can be rendered.
    (clone / path).unlink()
    ((path, text),) = job("vision/first", "a100", task={"resources": {GPU: 9}}, timeLimit="1h").items()
    (clone / path).parent.mkdir(exist_ok=True)
    (clone / path).write_text(text)
    ci = week.cli("plan", "--base", "origin/main", "--offline", "--format", "github", cwd=clone, status=1)
    assert re.search(rf"^::error file={path},.*9 {GPU}", ci.out, re.MULTILINE), ci.out


def sweep(**spec):
    matrix, task = {"lr": [0.1, 0.01, 0.001], "seed": list(range(100))}, {"args": ["${{ matrix.lr }}"]}
    task["env"] = {"SEED": "${{ matrix.seed }}"}
    return job("vision/sweep", "a100", task=task, matrix=matrix, timeLimit="2h", **spec)


def a_sweep_borrows_what_is_idle(week):
    eventually(lambda: week.starts() == ["research/hello"])
    week.edit(sweep() | job("vision/evaluate", "a100", after=[{"job": "sweep", "when": "finished"}]))
    planned, comment = trials(by_id(week.plan()), "vision/sweep"), week.plan("markdown").out
    assert Counter(row["action"] for row in planned.values()) == {"start": 48, "wait": 252}
    assert len(comment.splitlines()) < 40
    assert "evaluate" in comment

    week.merge()

    eventually(lambda: len(week.starts()) == 1 + 48, timeout=60)
    week.finish("research/hello")
    starting = [key for key, row in planned.items() if row["action"] == "start"]
    week.reaches(dict.fromkeys(starting, "Running") | {"vision/evaluate": "Dependency", "research/hello": "Succeeded"})
    vision = queues(week.cli("status", "--format", "json"))["vision-a100"]
    assert (vision["min"][GPU], vision["used"][GPU]) == ("32", "384")
    assert 0 < week.dashboard().count("vision/sweep") < 10
    assert len(week.dashboard().splitlines()) < 120


def pretrain(image="train:1", **spec):
    task = {"image": image, "sharedMemory": "32Gi", "env": {"TOKEN": {"secretKeyRef": {"name": "hub", "key": "token"}}}}
    return job(PRETRAIN, "h100", 16, task, framework="pytorch", topology={"required": "fabric"}, **spec)


def a_large_job_starts_by_its_time_while_short_ones_backfill(week):
    week.kube.add_namespace("language")
    week.kube.create(SECRET, {"metadata": {"name": "hub", "namespace": "language"}, "stringData": {"token": "t"}})
    week.merge(job("chemistry/fold", "h100", 12, timeLimit="2h"))
    eventually(lambda: week.starts().count("chemistry/fold") == 12)
    week.merge(pretrain())
    records = week.reaches({"chemistry/fold": "Running", PRETRAIN: "NoCapacity"})
    promised = instant(records[PRETRAIN]["expectedStart"])
    assert promised == began(records["chemistry/fold"]) + timedelta(hours=2)

    week.merge(job("robotics/short", "h100", timeLimit="30m") | job("biology/long", "h100", timeLimit="12h"))
    records = week.reaches({"robotics/short": "Running", "biology/long": "Reserved"})
    assert instant(records[PRETRAIN]["expectedStart"]) == promised
    week.finish("robotics/short", exit_code=1)
    week.finish("chemistry/fold")

    eventually(lambda: week.starts().count(PRETRAIN) == 16)
    assert began(week.reaches({PRETRAIN: "Running"})[PRETRAIN]) <= promised
    pods = [pod["spec"] for pod in week.pods(PRETRAIN)]
    assert {pod["nodeName"] for pod in pods} == set(EAST[1:])
    for pod in pods:
        assert {"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "hub", "key": "token"}}} in (
            pod["containers"][0]["env"]
        )
        assert {"medium": "Memory", "sizeLimit": "32Gi"} in [volume.get("emptyDir") for volume in pod["volumes"]]


def a_ray_job_moves_over_with_one_label(week):
    week.merge({"teams/maps/tune.yaml": FOR_KUEUE.replace("kueue.x-k8s.io/queue-name", "reconciler.gitops/queue")})
    spec = eventually(lambda: week.kube.get(RAY_JOB, "maps", "tune"))["spec"]
    assert not spec.get("suspend")
    assert spec["rayClusterSpec"]["workerGroupSpecs"][0]["template"]["spec"]["nodeSelector"]["gpu"] == "h100"
    week.reaches({"maps/tune": "Starting"})
    write_status(week.kube, RAY_JOB, "maps", "tune", {"jobDeploymentStatus": "Complete", "jobStatus": "SUCCEEDED"})
    assert week.reaches({"maps/tune": "Succeeded"})["maps/tune"]["attempts"][0]["requests"][GPU] == "4"


def one_command_says_why_twenty_free_gpus_are_no_use(week):
    answer = week.cli("explain", "biology/long", "--repo", week.remote.url, cwd=week.folder).out
    assert "Fragmented" in answer
    assert re.search(r"\b20\b.* free, at most 4\b", answer), answer
    assert PRETRAIN in answer


def a_team_reclaims_its_guarantee(week):
    week.edit(job("speech/transcribe", "a100", 2, timeLimit="1h"))
    victims, comment = by_id(week.plan())["speech/transcribe"]["evicts"], week.plan("markdown").out
    assert len(victims) == 2
    assert all(victim in comment for victim in victims), comment
    before = len(week.starts())

    week.merge()
    eventually(lambda: week.starts().count("speech/transcribe") == 2)
    week.finish("speech/transcribe")

    eventually(lambda: len(week.starts()) >= before + 4)
    records = week.reaches(dict.fromkeys(victims, "Running") | {"speech/transcribe": "Succeeded"})
    evictions = [(key, a["evictedBy"]) for key, row in records.items() for a in row["attempts"] if "evictedBy" in a]
    assert sorted(evictions) == [(victim, "speech/transcribe") for victim in sorted(victims)]
    assert sorted(week.starts()[before:]) == sorted([*victims, "speech/transcribe", "speech/transcribe"])


def the_evaluation_follows_the_end_of_the_sweep(week):
    assert "vision/evaluate" not in week.starts()
    week.merge(sweep(state="stopped"))
    week.finish("vision/evaluate")
    records = week.reaches({"vision/evaluate": "Succeeded"})
    assert Counter(row["phase"] for row in trials(records, "vision/sweep").values()) == {"Terminated": 300}


def an_edit_and_a_move_kill_nothing(week):
    pods, moved = {pod["metadata"]["uid"] for pod in week.pods(PRETRAIN)}, "teams/language/large/pretrain.yaml"
    ((path, text),) = pretrain("train:2").items()
    week.edit({path: None, moved: text})
    plan = week.plan()
    assert not {row["action"] for row in plan.json["jobs"]} & {"stop", "evict", "start"}
    (warning,) = plan.json["diagnostics"]
    assert (warning["severity"], warning["file"]) == ("warning", moved)
    assert re.search(r"\brun\b", warning["message"])

    week.merge()

    eventually(lambda: week.records()[PRETRAIN]["file"] == moved)
    assert warning["message"] in week.cli("explain", PRETRAIN).out
    assert {pod["metadata"]["uid"] for pod in week.pods(PRETRAIN) if pod["status"]["phase"] == "Running"} == pods


def capacity_estimates_and_reasons_follow_failures(week):
    week.kube.kubelet.hold_pending("trian:1")
    week.merge(job("audio/denoise", "a100", task={"image": "trian:1"}))
    lost = week.pods(PRETRAIN)[:2]
    week.lose_nodes_of(lost)

    records = week.reaches({PRETRAIN: "Unschedulable", "biology/long": "Running", "audio/denoise": "Starting"})
    assert [attempt["reason"] for attempt in records[PRETRAIN]["attempts"]] == ["Disrupted"]
    assert records[PRETRAIN]["expectedStart"] is None
    assert records[PRETRAIN]["expectedStartUnknown"]
    nodes = week.cli("nodes", "--kubeconfig", week.kube.product_kubeconfig, "--format", "json").json
    assert nodes["total"][GPU] == "544"
    eventually(lambda: "ImagePullBackOff" in week.cli("explain", "audio/denoise").out)

    for pod in lost:
        week.set_ready(pod["spec"]["nodeName"], True)
    week.merge(job("audio/denoise", "a100", run=2))
    records = week.reaches({PRETRAIN: "Fragmented", "audio/denoise": "Running"})
    assert instant(records[PRETRAIN]["expectedStart"]) == began(records["biology/long"]) + timedelta(hours=12)
    week.finish("biology/long")
    week.reaches({PRETRAIN: "Running"})
    # The job was edited and moved while it ran, and its run keeps the spec that it started with.
    assert {pod["spec"]["containers"][0]["image"] for pod in week.pods(PRETRAIN)} == {"train:1"}


def outages_lose_and_repeat_nothing(week, leader):
    week.merge(job("weather/prepare", "a100") | job("weather/forecast", "a100", after=["prepare"]))
    week.reaches({"weather/prepare": "Running", "weather/forecast": "Dependency"})
    before = len(week.starts())

    with week.remote.down():
        week.finish("weather/prepare")
        eventually(lambda: "weather/forecast" in week.starts())
        week.kube.restart_apiserver()
        leader.kill()
        week.finish("audio/denoise")

    ended = dict.fromkeys(("weather/prepare", "audio/denoise"), "Succeeded")
    records = week.reaches(ended | dict.fromkeys(("weather/forecast", PRETRAIN), "Running"))
    assert [len(records[key]["attempts"]) for key in ("weather/prepare", "weather/forecast", PRETRAIN)] == [1, 1, 2]
    assert week.starts()[before:] == ["weather/forecast"]


def quota_moves_and_a_queue_is_renamed(week):
    six = {"task": {"args": ["${{ matrix.part }}"]}, "matrix": {"part": list(range(6))}, "timeLimit": "1h"}
    week.merge(job("ads/rank", "a100", **six) | job("search/index", "a100", **six))
    eventually(lambda: sum(row["phase"] == "Running" for row in week.records().values()) == 2 + 4 + 4, timeout=60)
    before = len(week.starts())
    week.edit(queue("ads", "a100", 8, 8) | queue("search", "a100", 56, 56))
    for path in ("platform/queues/weather-a100.yaml", "teams/weather/prepare.yaml", "teams/weather/forecast.yaml"):
        week.edit({path: week.read(path).replace("weather-a100", "climate-a100")})

    plan = week.plan()
    gains, waits = trials(by_id(plan), "search/index"), trials(by_id(plan), "ads/rank")
    assert [(row["before"]["action"], row["action"]) for row in gains.values()] == [("wait", "start")] * 2
    assert {row["action"] for row in waits.values()} == {"wait"}
    assert max(row["startShiftSeconds"] for row in waits.values()) >= 3600
    assert queues(plan)["climate-a100"]["fields"] == [
        {"field": "name", "before": "weather-a100", "after": "climate-a100"}
    ]
    assert not {row["action"] for row in plan.json["jobs"]} & {"stop", "evict"}
    assert plan.json["diagnostics"] == []

    week.merge()

    records = week.reaches(dict.fromkeys([*gains, "weather/forecast"], "Running"))
    assert records["weather/forecast"]["queue"] == "climate-a100"
    assert sorted(week.starts()[before:]) == sorted(gains)


def the_month_is_closed_and_a_budget_topped_up(week, month):
    def finance(hours):
        return queue("finance", "a100", 32, 32, budget={"period": "month", "hours": {GPU: hours}})

    week.merge(finance(10) | job("finance/risk", "a100"))
    records = week.reaches({"finance/risk": "BudgetExceeded"})

    report = week.cli("usage", "--since", month, "--by", "namespace", "--format", "csv").out
    hours = {row["namespace"]: float(row[f"{GPU} hours"]) for row in csv.DictReader(report.splitlines())}
    assert hours.keys() == {*TEAMS, "research"} - {"finance"}
    (attempt,) = records["chemistry/fold"]["attempts"]
    # Its pods may end in different seconds, and each gives its GPUs back as it does.
    stages = [*attempt.get("earlier", ()), attempt | {"until": attempt["end"]}]
    times = [instant(attempt["start"]), *(instant(stage["until"]) for stage in stages)]
    sizes = [int(stage["requests"][GPU]) for stage in stages]
    held = (
        size * (end - start) / timedelta(hours=1) for size, (start, end) in zip(sizes, pairwise(times), strict=True)
    )
    assert (sizes[0], hours["chemistry"]) == (96, pytest.approx(sum(held), abs=1e-4))

    week.edit(finance(500))
    assert by_id(week.plan())["finance/risk"]["action"] == "start"
    week.merge()
    week.reaches({"finance/risk": "Running"})


def reverting_an_archive_starts_nothing(week):
    ran = ["research/hello", "chemistry/fold", "biology/long", "maps/tune", "speech/transcribe", "audio/denoise"]
    old = [f"{TEAMS[n % 12]}/old-{n}" for n in range(400 - len(ran))]
    for state in ("stopped", "active"):
        # Once they are active again, only their records keep them from running.
        week.merge({path: text for each in old for path, text in job(each, "h100", state=state).items()})
        finished = week.reaches(dict.fromkeys(old, "Terminated"))
    before, pretrain_file = len(week.starts()), finished[PRETRAIN]["file"]

    archive = week.merge({f"teams/{each}.yaml": None for each in (*ran, *old)})
    week.merge({pretrain_file: week.read(pretrain_file) + "  state: stopped\n"})
    week.reaches({PRETRAIN: "Terminated", "robotics/short": "Failed"})
    week.merge(job("robotics/short", "h100", timeLimit="30m", run=2))
    week.reaches({"robotics/short": "Running"})
    week.remote.revert(archive)
    # A pass that has seen this later commit has seen the revert.
    week.merge(job("maps/next", "h100", state="held"))
    eventually(lambda: "maps/next" in week.dashboard())

    records = week.records()
    assert week.starts()[before:] == ["robotics/short"]
    assert [key for key, row in records.items() if len(row["attempts"]) > len(finished.get(key, row)["attempts"])] == [
        "robotics/short"
    ]
    assert all(records[key]["phase"] == finished[key]["phase"] for key in (*ran, *old))


@pytest.mark.timeout(600)
@pytest.mark.long
def test_a_platform_teams_week(kube, tmp_path):
    week, month = Week(tmp_path, kube), f"{datetime.now(UTC):%Y-%m}"
    week.build_cluster()
    install_crds(kube, RAY_JOB)
    observe_beside_what_is_there(week)
    one_ci_run_names_three_mistakes_and_the_next_a_pod_that_is_too_large(week)
    with week.running("leader") as leader:
        a_sweep_borrows_what_is_idle(week)
        a_large_job_starts_by_its_time_while_short_ones_backfill(week)
        a_ray_job_moves_over_with_one_label(week)
        one_command_says_why_twenty_free_gpus_are_no_use(week)
        a_team_reclaims_its_guarantee(week)
        the_evaluation_follows_the_end_of_the_sweep(week)
        an_edit_and_a_move_kill_nothing(week)
        capacity_estimates_and_reasons_follow_failures(week)
        with week.running("standby"):
            outages_lose_and_repeat_nothing(week, leader)
            quota_moves_and_a_queue_is_renamed(week)
            the_month_is_closed_and_a_budget_topped_up(week, month)
            reverting_an_archive_starts_nothing(week)
