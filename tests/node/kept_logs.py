"""Logs outlive their pods on a real kubelet, which drops a deleted pod's log as soon as its containers have ended."""

import pytest

from tests.node.on_a_kubelet import FOR_EVER, job, log_of
from tests.support import eventually

pytestmark = pytest.mark.timeout(900, func_only=True)


def lines_of(node, name, *flags):
    return [line.partition("] ")[2] for line in log_of(node, name, *flags).splitlines()]


def test_what_a_job_prints_after_sigterm_at_its_time_limit_is_read_when_its_pod_is_gone(node):
    # It exits at once, which leaves no time to ask for the log afterwards.
    script = f"trap 'echo last words; exit 0' TERM; echo working; {FOR_EVER}"
    node.push(job("limited", script, timeLimit="1m"))
    assert node.ended("limited")["reason"] == "TimeLimit"
    eventually(lambda: not node.pods("limited"), 300)
    eventually(lambda: node.kubectl("get", "controllerrevisions", "-n", "ml", "-l", "reconciler.gitops/job=limited"))
    assert lines_of(node, "limited", "--attempt", 1) == ["working", "last words"]


def test_following_waits_for_a_short_job_and_goes_on_through_its_retry(node):
    node.push(job("twice", 'echo "attempt $RECONCILER_ATTEMPT"; [ "$RECONCILER_ATTEMPT" = 2 ]', retries=1))
    assert lines_of(node, "twice", "--follow")[-1] == "attempt 2"
    assert lines_of(node, "twice", "--run", 1, "--attempt", 1) == ["attempt 1"]
