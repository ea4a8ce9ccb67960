"""What pods write to `RECONCILER_RESULT`, from their termination messages to the record."""

import pytest

from reconciler.cluster.observe.pods.results import reported_by
from reconciler.model import stored
from reconciler.model.phases import Phase
from reconciler.model.records import Record
from tests.support.results import finish
from tests.support.world import World


def reported(message, container=(), **state):
    status = {"name": "main", "state": {"terminated": {"exitCode": 0, "message": message, **state}}}
    pod = {"spec": {"containers": [{"name": "main", **dict(container)}]}, "status": {"containerStatuses": [status]}}
    numbers, note = reported_by(pod)
    return dict(numbers), note


@pytest.mark.parametrize(
    "text", ['{"val/loss": 0.25, "steps": 40}', '\ufeff{\r\n "steps": 40,\r\n "val/loss": 2.5e-1\r\n}\r\n']
)
def test_a_flat_map_of_numbers_is_read_however_it_was_saved(text):
    assert reported(text) == ({"steps": 40, "val/loss": 0.25}, "")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("token=hunter2", "not JSON"),
        ('{"loss": 0.25, "hunter2": 0.', "cut off"),
        ("[" * 4096, "not JSON"),
        ('{"loss": 0.25, "token": "hunter2"}', "not a flat map of numbers"),
        ('{"loss": {"hunter2": 1}}', "not a flat map of numbers"),
        ('{"done": true}', "not a flat map of numbers"),
        ("[1, 2]", "not a flat map of numbers"),
        ('{"hunter2\\u001b[2J": 1}', "unusual character"),
        ('{"' + "hunter2" * 10 + '": 1}', "more than 64 characters"),
        ("{" + ",".join(f'"n{index}": 1' for index in range(65)) + "}", "more than 64 numbers"),
    ],
    ids=lambda value: value[:20],
)
def test_anything_else_is_left_out_with_a_note_that_quotes_none_of_it(text, cause):
    numbers, note = reported(text)
    assert numbers == {}
    assert cause in note
    assert "hunter2" not in note


def test_a_number_that_json_cannot_hold_is_left_out_or_rounded():
    numbers, note = reported('{"loss": NaN, "peak": 1' + "0" * 400 + ', "flops": 100000000000000000000, "steps": 3}')
    assert (numbers, note) == ({"flops": 1e20, "steps": 3}, "some of its numbers are NaN or infinite")


def test_neither_the_end_of_a_log_nor_the_runtimes_words_are_a_result():
    falls_back = {"terminationMessagePolicy": "FallbackToLogsOnError"}
    assert reported('{"pin": 1234}', falls_back, exitCode=1, reason="Error") == ({}, "")
    assert reported('{"loss": 1}', falls_back, reason="Completed") == ({"loss": 1}, "")
    assert reported("exec: not found", exitCode=128, reason="StartError") == ({}, "")


def test_each_container_is_told_the_file_that_becomes_its_termination_message():
    moved = {"podTemplate": {"spec": {"containers": [{"name": "main", "terminationMessagePath": "/tmp/end"}]}}}
    world = World().queue("a").running("a", "usual").running("a", "moved", task=moved)
    for name, path in (("usual", "/dev/termination-log"), ("moved", "/tmp/end")):
        (container,) = world.workload(name)["spec"]["template"]["spec"]["containers"]
        assert {"name": "RECONCILER_RESULT", "value": path} in container["env"]


def test_the_pods_of_a_gang_add_up_to_one_result_in_which_the_first_pod_has_the_last_word():
    world = World().queue("a").running("a", "x", runtime="1m", task={"replicas": 3})
    finish(world, "x", '{"loss": 0.5, "steps": 4}', '{"loss": 9, "memory": 7}', "").advance(60)
    record = world.record("x")
    assert (record.phase, record.result) == (Phase.SUCCEEDED, {"loss": 0.5, "memory": 7, "steps": 4})
    assert stored.load(Record, stored.dump(record)) == record


def test_a_job_keeps_its_outcome_whatever_it_wrote():
    world = finish(World().queue("a").running("a", "x", runtime="1m"), "x", "password: hunter2").advance(60)
    record = world.record("x")
    assert (record.phase, record.result) == (Phase.SUCCEEDED, {})
    assert "not JSON" in record.result_note
    assert "hunter2" not in str(stored.dump(record))


def test_a_further_run_starts_with_no_result_and_the_earlier_one_stays_with_its_attempt():
    world = finish(World().queue("a").running("a", "x"), "x", '{"loss": 2}', exit_code=1)
    assert (world.phase("x"), world.record("x").result) == (Phase.FAILED, {"loss": 2})
    record = world.edit("x", run=2).settle().record("x")
    assert (record.phase, record.result, record.attempts[0].result) == (Phase.RUNNING, {}, {"loss": 2})
