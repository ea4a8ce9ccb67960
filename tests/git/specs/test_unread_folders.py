"""A link or a submodule that keeps specs from being read is named, and one that holds none is not."""

import pytest

from tests.support.repos import Remote, git
from tests.support.site import call, job, queue

FILES = {"east/q.yaml": queue(), "east/team/a.yaml": job("a"), "common/sub/j.yaml": job("j"), "src/train.py": ""}


def warned_of(remote):
    """The files that have a diagnostic, which must be the same in the folder and in a commit of it."""
    results = [call("validate", remote.work / "east", "--format", "json", *flags) for flags in ((), ("--ref", "main"))]
    on_disk, committed = (each.json["diagnostics"] for each in results)
    assert on_disk == committed
    assert [each.status for each in results] == [0, 0]
    return [each["file"] for each in committed]


@pytest.fixture
def remote(tmp_path):
    remote = Remote(tmp_path)
    remote.commit(FILES)
    return remote


def test_only_a_link_to_specs_that_are_not_read_gets_a_warning_and_ignore_ends_that(remote):
    links = {"common": "../common", "team/chained": "../common/sub", "alias": "team", "data": "/no/such/data"}
    for name, target in (links | {"src": "../src", "train.py": "../src/train.py", "loop": "loop"}).items():
        (remote.work / "east" / name).symlink_to(target)
    remote.commit({})
    assert warned_of(remote) == ["common", "team/chained"]
    remote.commit({"east/.reconciler.yaml": "ignore: [common, chained]"})
    assert warned_of(remote) == []


def test_a_submodule_gets_a_warning_since_nothing_tells_what_it_holds(remote):
    (remote.work / "east/shared").mkdir()
    (remote.work / ".gitmodules").write_text('[submodule "shared"]\n\tpath = east/shared\n\turl = ../shared.git\n')
    git(remote.work, "update-index", "--add", "--cacheinfo", f"160000,{remote.tip('main')},east/shared")
    remote.commit({})
    assert warned_of(remote) == ["shared"]
