"""The form in which values are kept in Git and in annotations."""

import json

import pytest

from reconciler.model.pods import Container, NodeRules, PodShape, Requirement
from reconciler.model.stamps import Stamp
from reconciler.model.stored import dump, load

STAMP = Stamp("a/b", 1, 2, "q", 60, 100, requests={"cpu": 500}, placement={"worker": {"n": 2}})
SHAPE = PodShape((Container((("cpu", 1500),), init=True),), rules=NodeRules(affinity=((Requirement("a", "Exists"),),)))


def test_the_format_is_camel_case_and_readable_with_defaults_left_out():
    assert dump(STAMP) == {
        "id": "a/b",
        "run": 1,
        "attempt": 2,
        "queue": "q",
        "firstSeen": "1970-01-01T00:01:00Z",
        "priority": 100,
        "requests": {"cpu": "500m"},
        "placement": {"worker": {"n": 2}},
    }


@pytest.mark.parametrize("value", [STAMP, SHAPE])
def test_a_value_survives_json(value):
    assert load(type(value), json.loads(json.dumps(dump(value)))) == value


def test_a_field_from_a_newer_release_is_ignored():
    assert load(Stamp, dump(STAMP) | {"new": 1}) == STAMP


def test_a_wrong_field_is_named():
    with pytest.raises(ValueError, match=r"^firstSeen: "):
        load(Stamp, dump(STAMP) | {"firstSeen": "soon"})
