"""What a change in Git does to waiting, running and finished jobs. Each scenario has one job for each case."""

from tests.support import eventually
from tests.support.site import job, queue

CHANGES = {
    "priority": {"priority": "high", "metadata": {"labels": {"team": "x"}, "annotations": {"note": "y"}}},
    "image": {"task": {"image": "train:2"}},
    "run": {"run": 2},
    "stopped": {"state": "stopped"},
}
CASES = [*CHANGES, "removed"]


def change_each(site, **spec):
    site.push(*(job(name, **change, **spec) for name, change in CHANGES.items()), removed=None)


def image(site, name):
    return site.workload(name)["spec"]["template"]["spec"]["containers"][0]["image"]


def flagged(done, severity):
    files = {each["file"] for each in done.json["diagnostics"] if each["severity"] == severity}
    return {file.removesuffix(".yaml") for file in files - {".reconciler.yaml"}}


def start(site, *documents, running):
    site.kube.add_node("n1")
    site.push(*documents)
    done = site.apply()
    eventually(lambda: site.starts() == sorted(running))
    return done


def test_a_waiting_job_takes_every_change(site):
    held = start(site, queue(gpus=3, state="held"), *map(job, CASES), running=[])
    assert {row["reason"] for row in held.jobs.values()} == {"QueueHeld"}
    assert site.uids() == {}

    change_each(site)
    site.push(queue(gpus=3))
    site.apply()

    records = site.records()
    assert site.uids().keys() == {"priority", "image", "run"}
    assert site.workload("priority")["metadata"]["labels"]["team"] == "x"
    assert image(site, "image") == "train:2"
    assert records["run"]["run"] == 2
    assert records["stopped"]["phase"] == "Terminated"
    assert "removed" not in records


def test_a_running_job_is_stopped_only_by_a_change_that_asks_for_it(site):
    names = [*CASES, "cancelled"]
    start(site, queue(), queue("b", onRemove="stop"), *map(job, CASES), job("cancelled", queue="b"), running=names)
    before = site.uids()

    change_each(site)
    site.push(cancelled=None)
    done = site.apply()
    actions = {name: row["action"] for name, row in done.jobs.items()}
    assert actions.pop("run") in ("stop", "start")
    assert actions == {"priority": "update", "image": "none", "stopped": "stop", "removed": "none", "cancelled": "stop"}
    assert flagged(done, "warning") == {"image"}

    site.finish("removed")
    with site.running():
        eventually(lambda: site.starts().count("run") == 2 and not {"stopped", "cancelled"} & site.uids().keys())
    records = site.records()
    assert [(records[name]["phase"], records[name].get("reason") or None) for name in names[3:]] == [
        ("Terminated", "Stopped"),
        ("Succeeded", None),
        ("Terminated", "Removed"),
    ]
    assert records["run"]["attempts"][0]["reason"] == "Replaced"
    assert {name for name, uid in site.uids().items() if before[name] == uid} == {"priority", "image", "removed"}
    metadata = site.workload("priority")["metadata"]
    assert (metadata["labels"]["team"], metadata["annotations"]["note"]) == ("x", "y")
    assert image(site, "image") == "train:1"
    assert site.starts() == sorted([*names, "run"])


def test_a_finished_job_starts_again_only_for_a_higher_run(site):
    names = [*CASES, "failed"]
    start(site, queue(keepFinished={"succeeded": "0s"}), *map(job, names), running=names)
    for name in names:
        site.finish(name, exit_code=int(name == "failed"))
    site.apply()
    assert site.uids().keys() == {"failed"}

    change_each(site)
    done = site.apply()
    assert {name: row["action"] for name, row in done.jobs.items() if row["action"] != "none"} == {"run": "start"}
    assert flagged(done, "warning") == {"image"}

    site.remote.revert("HEAD")
    assert flagged(site.apply(), "warning") == {"run"}
    phases = site.phases()
    assert phases.pop("run") in ("Starting", "Running")
    assert phases == {**dict.fromkeys(set(CASES) - {"run"}, "Succeeded"), "failed": "Failed"}
    assert site.uids().keys() == {"failed", "run"}


def test_closing_renaming_or_removing_a_queue_stops_no_job(site):
    queues = queue("closed"), queue("old", gpus=1), queue("gone")
    jobs = job("stays", queue="closed"), job("follows", queue="old"), job("orphan", queue="gone")
    start(site, *queues, *jobs, running=["stays", "follows", "orphan"])
    before = site.uids()

    site.push(queue("closed", state="closed"), job("newcomer", queue="closed"), gone=None)
    site.push(queue("new", gpus=1), job("follows", queue="new"), job("next", queue="new"), old=None)
    done = site.apply(status=1)

    assert flagged(done, "error") == {"newcomer", "orphan"}
    assert (done.jobs["next"]["reason"], site.records()["follows"]["queue"]) == ("QuotaExceeded", "new")
    assert site.uids() == before
    assert {done.jobs[name]["phase"] for name in before} == {"Running"}


def test_a_second_file_or_a_new_namespace_does_not_take_a_job_over(site):
    queues = queue(gpus=2, onRemove="stop"), queue("b", namespace="other")
    start(site, *queues, job("train"), job("moved"), running=["train", "moved"])
    before = site.uids()

    site.push(job("moved", queue="b"), copy=job("train", run=2), greedy=queue(gpus=8), extra=job("extra"))
    done = site.apply(status=1)
    assert flagged(done, "error") == {"copy", "greedy", "moved"}
    assert done.jobs["extra"]["reason"] == "QuotaExceeded"
    assert {row["action"] for row in done.json["jobs"]} == {"none", "wait"}
    assert site.uids() == before

    site.push(job("moved", queue="b", run=2), copy=None, greedy=None)
    site.apply()
    assert site.workload("moved", "other")
