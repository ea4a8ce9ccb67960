"""Matrix values that go together, as maps."""

import pytest

from reconciler.specs.documents.matrix import expand, trial_hash
from reconciler.specs.problems import Invalid

SHAPES = [{"lr": "0.1", "batch": "32"}, {"lr": "0.01", "batch": "256"}]


def sweep(matrix, *args):
    return {"metadata": {"name": "s"}, "spec": {"queue": "a", "matrix": matrix, "tasks": [{"args": list(args)}]}}


def test_the_values_of_a_map_stay_together_and_combine_with_other_keys():
    job = sweep(
        {"shape": SHAPES, "seed": ["1", "2"]}, "${{ matrix.shape.lr }}/${{matrix.shape.batch}}", "${{ matrix.seed }}"
    )
    assert [trial["spec"]["tasks"][0]["args"] for _, trial in expand(job)] == [
        ["0.1/32", "1"],
        ["0.1/32", "2"],
        ["0.01/256", "1"],
        ["0.01/256", "2"],
    ]


def test_a_trial_keeps_its_name_whatever_the_order_of_a_maps_keys():
    hashes = [
        [trial for trial, _ in expand(sweep({"shape": [each]}))] for each in (SHAPES[0], {"batch": "32", "lr": "0.1"})
    ]
    assert hashes == [[trial_hash({"shape.lr": "0.1", "shape.batch": "32"})]] * 2


@pytest.mark.parametrize(
    ("entries", "argument", "path", "cause"),
    [
        (SHAPES, "${{ matrix.shape }}", ("tasks", 0, "args", 0), "are maps. Name one of their keys"),
        (SHAPES, "${{ matrix.shape.bach }}", ("tasks", 0, "args", 0), 'have no key "bach"'),
        (["1"], "${{ matrix.shape.lr }}", ("tasks", 0, "args", 0), "are no maps"),
        (SHAPES, "${matrix.shape.lr}", ("tasks", 0, "args", 0), "would not be filled"),
        ([SHAPES[0], {"lr": "1"}], "", ("matrix", "shape", 1), "has other keys than the first"),
        ([SHAPES[0], "1"], "", ("matrix", "shape", 1), "must be a map of plain values"),
        (["1", SHAPES[0]], "", ("matrix", "shape", 0), "must be a map of plain values"),
        ([{"lr": ["1"]}], "", ("matrix", "shape", 0), "must be a map of plain values"),
        ([{"a.b": "1"}], "", ("matrix", "shape", 0), "only letters, digits"),
        ([SHAPES[0], {"batch": "32", "lr": "0.1"}], "", ("matrix", "shape", 1), "has a value twice"),
    ],
)
def test_a_mistake_is_named_where_it_is(entries, argument, path, cause):
    with pytest.raises(Invalid) as raised:
        list(expand(sweep({"shape": entries}, argument)))
    (problem,) = raised.value.problems
    assert problem.path == ("spec", *path)
    assert cause in problem.message
