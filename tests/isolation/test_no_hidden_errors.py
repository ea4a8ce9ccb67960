"""Containment hides no bug from the tests."""

import pytest

from tests.faults.seeds import play
from tests.faults.shortcuts import take_shortcuts
from tests.isolation.injection import inject
from tests.support.world import World


def test_the_fault_simulation_counts_a_contained_exception_as_a_violation(monkeypatch, contained):
    take_shortcuts(monkeypatch)
    inject(monkeypatch, "planning.jobs.decide_job", "")
    assert "KeyError" in play([0]).violations[0]
    monkeypatch.undo()


def test_any_other_test_meets_the_exception_itself(monkeypatch, _no_hidden_errors):
    inject(monkeypatch, "planning.jobs.decide_job", "")
    with pytest.raises(KeyError):
        World().queue("a").waiting("a").plan()
    _no_hidden_errors.clear()
