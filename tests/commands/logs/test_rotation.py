"""`logs` says when a log may lack its beginning. The kubelet serves only the latest file, and does not tell."""

from reconciler.model.objects import POD
from tests.commands.logs.test_logs import logs, running, start
from tests.support.site import job


def test_a_log_that_begins_long_after_its_container_did_gets_a_note(site, prints):
    start(site, job("train"))
    (pod,) = running(site, 1)

    def started(time, restarts=0):
        state = {"running": {"startedAt": f"2027-01-05T{time}Z"}}
        status = {"name": "main", "image": "x", "state": state, "restartCount": restarts}
        site.kube.patch(POD, "ml", pod, {"status": {"containerStatuses": [status]}}, "status")

    def noted(*flags):
        return logs(site, "train", *flags).err.count("rotated")

    prints(pod, *"12345")
    started("08:59:58")
    assert (noted(), logs(site, "train", "--format", "json").json["mayBeRotated"]) == (0, [])

    started("06:00:00")
    done = logs(site, "train", "--page", 1, "--format", "json")
    assert (done.status, len(done.json["lines"])) == (0, 5)
    assert done.json["mayBeRotated"] == [{"pod": pod, "container": "main"}]
    assert f"{pod}/main begins 3h after" in done.err
    from_end = ("--page-size", 2, "--from", "end", "--page")
    assert [noted(), noted("--tail", 9), noted(*from_end, 3), noted("--page", 9)] == [1, 1, 1, 1]
    assert [noted("--tail", 2), noted("--tail", 0), noted(*from_end, 1)] == [0, 0, 0]

    started("08:59:58", restarts=2)
    assert "has restarted" in logs(site, "train").err


def test_so_does_an_empty_one_and_one_that_is_followed(site, prints):
    start(site, job("train"))
    (pod,) = running(site, 1)
    site.finish("train")
    ended = {"exitCode": 0, "startedAt": "2027-01-05T06:00:00Z", "finishedAt": "2027-01-05T09:00:01Z"}
    status = {"name": "main", "image": "x", "state": {"terminated": ended}}
    site.kube.patch(POD, "ml", pod, {"status": {"containerStatuses": [status]}}, "status")
    assert "is empty" in logs(site, "train").err
    prints(pod, "last")
    assert logs(site, "train", "--follow").err.count("rotated") == 1
    assert "rotated" not in logs(site, "train", "--follow", "--tail", 1).err
