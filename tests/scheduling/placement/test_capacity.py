"""What a job is told when no node can take it."""

import pytest

from tests.support.world import World, node


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({}, "does not tolerate, most often dedicated"),
        ({"nodeSelector": {"gpu": "none"}}, "matches its selector"),
        ({"podDefaults": {"spec": {"tolerations": [{"operator": "Exists"}]}}}, "no usable node has the label rack"),
    ],
)
def test_a_job_that_no_node_takes_is_told_what_bars_it(spec, words):
    tainted = node("n", 8) | {"spec": {"taints": [{"key": "dedicated", "effect": "NoSchedule"}]}}
    world = World([tainted]).queue("a", **spec).waiting("a", "x", topology={"required": "rack"})
    assert words in world.plan().jobs["ml/x"].message
