"""No trial of a matrix is dropped, or run with its placeholder unfilled."""

import pytest

from tests.support.trees import errors, job, load


@pytest.mark.parametrize("slip", ["${{ matrix.lr }", "${{ Matrix.lr }}", "${{ matrix.lr.0 }}", "${{ matrix[lr] }}"])
def test_a_misspelt_placeholder_is_an_error(slip):
    (error,) = errors(load({"j.yaml": job({"args": [f"${{{{ matrix.lr }}}} {slip}"]}, matrix={"lr": [1, 2]})}))
    assert "would not be filled" in error


def test_another_tools_placeholder_stays():
    (trial,) = load({"j.yaml": job({"args": ["${{ inputs.data }}"]}, matrix={"lr": [1]})}).jobs.values()
    assert b"${{ inputs.data }}" in trial.renderings[0].objects
