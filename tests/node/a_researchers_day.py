"""From a script to its result on a real kubelet: `submit`, `files`, `resume` and results."""

import re
from datetime import datetime

import pytest

from tests.node.on_a_kubelet import FOR_EVER, job, log_of
from tests.support.repos import write_files

pytestmark = pytest.mark.timeout(900, func_only=True)

SUBMIT = ("submit", "--queue", "a", "--image", "busybox:1", "--follow", "--format", "text")


def test_submit_prints_a_scripts_output_exits_with_its_outcome_and_runs_an_edit(node):
    command = (*SUBMIT, "--name", "script", "--file", "train.sh", "--", "sh", "train.sh")
    write_files(node.work, {"train.sh": 'echo "first text in $PWD"\n'})
    first = node.as_user(*command)
    assert first.status == 0 and "first text in /workspace" in first.out, first
    write_files(node.work, {"train.sh": "echo second text; exit 3\n"})
    second = node.as_user(*command)
    assert second.status == 1 and "second text" in second.out and "first text" not in second.out, second
    assert (node.ended("script")["run"], node.ended("script")["phase"]) == (2, "Failed")
    recorded = node.git("log", "--patch", "--branches", "--not", "main")
    assert "first text" not in recorded and "second text" not in recorded


def test_an_executable_reads_its_files_byte_for_byte_and_its_result_is_recorded(node):
    script = '#!/bin/sh\nod -An -tx1 "conf/a b/é"\necho "{\\"bytes\\": $(wc -c < conf/large)}" > "$RECONCILER_RESULT"\n'
    large = 2**20 - len(script.encode()) - 4
    write_files(node.work, {"measure.sh": script, "conf/a b/é": b"\x00\xff\r\n", "conf/large": b"\xfe" * large})
    (node.work / "measure.sh").chmod(0o755)
    done = node.as_user(*SUBMIT, "--file", "measure.sh", "--file", "conf", "--", "./measure.sh")
    assert done.status == 0 and "00 ff 0d 0a" in done.out, done
    name = re.search(r"ml/(measure-\w+)", done.out + done.err)[1]
    assert node.ended(name)["result"] == {"bytes": large}


def test_a_job_that_resumes_carries_a_counter_across_three_time_limits(node):
    script = f"""
        count=$(cat state/count || echo 0)
        echo "count $count until $RECONCILER_DEADLINE"
        [ "$count" = 3 ] && exit 0
        trap 'echo $((count + 1)) > state/count; exit 0' TERM
        {FOR_EVER}
    """
    state = {"name": "state", "hostPath": {"path": "/var/lib/counter", "type": "DirectoryOrCreate"}}
    main = {"name": "main", "volumeMounts": [{"name": "state", "mountPath": "/workspace/state"}]}
    limits = {"timeLimit": "1m", "resume": {"totalTime": "1h"}}
    write_files(node.work, {"count.sh": script})
    node.push(
        job("counter", "exec sh count.sh", {"volumes": [state], "containers": [main]}, files=["count.sh"], **limits)
    )
    node.running("counter")
    write_files(node.work, {"count.sh": "exit 9\n"})
    node.push()
    node.record("counter", lambda record: len(record["attempts"]) >= 3)
    record = node.ended("counter")
    assert (record["phase"], [each["reason"] for each in record["attempts"][:-1]]) == ("Succeeded", ["TimeLimit"] * 3)
    for count, attempt in enumerate(record["attempts"]):
        deadline = int(datetime.fromisoformat(attempt["start"]).timestamp()) + 60
        assert f"count {count} until {deadline}" in log_of(node, "counter", "--attempt", count + 1)
    # The tests share the repository, and an edit of a job that has ended would leave a warning in it.
    write_files(node.work, {"count.sh": script})
    node.push()
