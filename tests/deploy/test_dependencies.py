"""The lowest version that pyproject.toml allows of each dependency is one that can be installed."""

import tomllib
from importlib.metadata import requires

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support import ROOT


def test_no_dependency_needs_more_of_another_than_our_floor():
    ours = list(map(Requirement, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]))
    floors = {canonicalize_name(each.name): bound.version for each in ours for bound in each.specifier}
    theirs = [(each.name, Requirement(text)) for each in ours for text in requires(each.name) or ()]
    in_force = [(name, need) for name, need in theirs if not need.marker or need.marker.evaluate({"extra": ""})]
    shared = [(name, need) for name, need in in_force if canonicalize_name(need.name) in floors]
    assert len(floors) == len(ours)
    assert shared
    assert [
        f"{name}: {need}" for name, need in shared if floors[canonicalize_name(need.name)] not in need.specifier
    ] == []
