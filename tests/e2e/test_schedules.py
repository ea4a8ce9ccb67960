"""Schedules on the real control plane."""

from tests.support.schedules import HOURLY, cron_job
from tests.support.site import job, queue


def test_a_schedule_that_the_cluster_would_refuse_is_an_error_before_its_first_time(site):
    site.kube.add_node("n1")
    site.kube.add_namespace("ml")
    bad = job("bad", 1, {"podTemplate": {"spec": {"dnsPolicy": "Wrong"}}}, schedule={"cron": HOURLY})
    site.push(queue(), bad, cron_job("good"))
    plan = site.plan(status=1).json
    (error,) = plan["diagnostics"]
    assert error["message"].startswith("ml/bad: the cluster refuses")
    assert [each["id"] for each in plan["schedules"]] == ["ml/bad", "ml/good"]
