"""The mistakes in `notify`, and what they cost."""

import pytest

from tests.support import site
from tests.support.world import World

JOB = """\
apiVersion: reconciler.gitops/v1
kind: Job
metadata: {name: x}
spec:
  queue: a
  tasks: [{image: train:1}]
  notify:
    events: [failed]
    to:
      - chat
      - pull-request
"""


def world():
    return World().queue("a", notify={"to": ["chat"]}).queue("b", notify={"to": ["other"]})


def errors(world):
    return [str(each) for each in world.plan().diagnostics if each.file == "x.yaml"]


@pytest.mark.parametrize(
    ("old", "new", "start", "words"),
    [
        ("pull-request", "other", "x.yaml:11: error", 'unknown receiver "other"'),
        ("- chat", "- chatt", "x.yaml:10: error", 'Did you mean "chat"?'),
        ("queue: a", "queue: [a, b]", "x.yaml:10: error", 'queue "b" does not list it'),
        ("[failed]", "[failed, finished]", "x.yaml:8: error", 'unknown event "finished"'),
        ("[failed]", "[{a: s3cret}]", "x.yaml:8: error", "event"),
        ("- chat", "- slack://s3cret", "x.yaml:10: error", "notify-NAME"),
    ],
)
def test_a_mistake_is_an_error_at_its_line_and_the_job_does_not_start(old, new, start, words):
    broken = world().write("x", JOB.replace(old, new)).settle()
    (error,) = errors(broken)
    assert error.startswith(start) and words in error and "s3cret" not in error
    assert broken.started == []
    assert broken.write("x", JOB).settle().started == [("x", 1)]


@pytest.mark.parametrize(("key", "name"), [("notify-to", "other"), ("notify-events", "finished")])
def test_so_is_one_in_an_annotation(key, name):
    (error,) = errors(world().write("x", site.native("x", {"annotations": {f"reconciler.gitops/{key}": name}})))
    assert f'"{name}"' in error and not error.startswith("x.yaml:1:")


def test_a_run_that_has_started_goes_on_with_its_retries_and_one_that_has_ended_has_no_error():
    running = world().running("a", "x", runtime="1m", fails=True, retries=1, notify={"to": "chat"})
    assert 'unknown receiver "chat"' in errors(running.edit("a", notify={"to": []}))[0]
    assert running.advance(300).started == [("x", 1), ("x", 1)]
    assert errors(running) == []


def test_a_notify_that_would_reach_nobody_is_a_warning():
    quiet = World().queue("a").running("a", "x", notify={"events": "failed"})
    assert "warning: notify has no receiver" in errors(quiet)[0]


def test_a_matrix_value_cannot_name_a_receiver():
    sweep = world().waiting("a", "x", matrix={"who": ["chat"]}, notify={"to": ["${{ matrix.who }}"]}).settle()
    assert errors(sweep) and sweep.started == []
