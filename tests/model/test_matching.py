"""Which nodes a pod may use."""

import pytest

from reconciler.model.matching import admits
from reconciler.model.pods import NodeRules, Requirement, Toleration
from reconciler.model.snapshot import Node, Taint

NODE = Node("n1", {}, {"gpu": "h100", "cards": "8"})


def test_every_selector_label_must_match():
    assert admits(NODE, NodeRules(selector=(("gpu", "h100"),)))
    assert not admits(NODE, NodeRules(selector=(("gpu", "h100"), ("zone", ""))))


@pytest.mark.parametrize(
    ("requirement", "admitted"),
    [
        (Requirement("gpu", "In", ("a100", "h100")), True),
        (Requirement("zone", "In", ("",)), False),
        (Requirement("gpu", "NotIn", ("h100",)), False),
        (Requirement("zone", "NotIn", ("a",)), True),
        (Requirement("gpu", "Exists"), True),
        (Requirement("gpu", "DoesNotExist"), False),
        (Requirement("cards", "Gt", ("8",)), False),
        (Requirement("cards", "Lt", ("10",)), True),
        (Requirement("gpu", "Gt", ("1",)), False),
        (Requirement("gpu", "Resembles", ("h100",)), False),
        (Requirement("metadata.name", "In", ("n1",), on_field=True), True),
        (Requirement("metadata.name", "In", ("n1",)), False),
    ],
)
def test_each_operator_of_an_affinity_means_what_it_does_in_kubernetes(requirement, admitted):
    assert admits(NODE, NodeRules(affinity=((requirement,),))) is admitted


def test_a_node_must_meet_all_of_some_term_and_an_empty_term_matches_nothing():
    met, unmet = Requirement("gpu", "Exists"), Requirement("zone", "Exists")
    assert admits(NODE, NodeRules(affinity=((unmet,), (met,))))
    assert not admits(NODE, NodeRules(affinity=((met, unmet), ())))


@pytest.mark.parametrize(
    ("effect", "toleration", "admitted"),
    [
        ("NoSchedule", Toleration("gpu", value="yes"), True),
        ("NoSchedule", Toleration("gpu"), False),
        ("NoSchedule", Toleration(operator="Exists"), True),
        ("NoExecute", Toleration("gpu", "Exists", effect="NoSchedule"), False),
        ("NoExecute", Toleration("other", "Exists"), False),
        ("PreferNoSchedule", Toleration("other", "Exists"), True),
    ],
)
def test_a_binding_taint_must_be_tolerated(effect, toleration, admitted):
    node = Node("n1", {}, taints=(Taint("gpu", effect, "yes"),))
    assert admits(node, NodeRules(tolerations=(toleration,))) is admitted
