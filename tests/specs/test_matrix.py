"""No trial of a matrix is dropped, or run with its placeholder unfilled."""

import pytest

from reconciler.specs.matrix import trial_name
from tests.support.trees import errors, job, load


def test_two_trials_that_get_one_name_are_an_error_that_quotes_no_value():
    seeds = ["44628", "124198"]
    assert len({trial_name("train", {"seed": seed}) for seed in seeds}) == 1
    (error,) = errors(load({"j.yaml": job(matrix={"seed": ["1", *seeds]})}))
    assert 'item 3 of "seed"' in error
    assert not any(seed in error for seed in seeds)


@pytest.mark.parametrize("slip", ["${{ matrix.lr }", "${{ Matrix.lr }}", "${{ matrix.lr.0 }}", "${{ matrix[lr] }}"])
def test_a_misspelt_placeholder_is_an_error(slip):
    (error,) = errors(load({"j.yaml": job({"args": [f"${{{{ matrix.lr }}}} {slip}"]}, matrix={"lr": [1, 2]})}))
    assert "would not be filled" in error


def test_another_tools_placeholder_stays():
    (trial,) = load({"j.yaml": job({"args": ["${{ inputs.data }}"]}, matrix={"lr": [1]})}).jobs.values()
    assert b"${{ inputs.data }}" in trial.variants[0].objects
