"""The worked examples and the plug-in of docs/scheduling.md and docs/backfill.md, run as they are written."""

import json
import os
import tomllib

import pytest

from tests.support.doc_pages import PAGES, blocks
from tests.support.site import call, cli
from tests.support.trees import job, queue


def examples(language):
    pages = PAGES["docs/scheduling.md"] + PAGES["docs/backfill.md"]
    return [content for each, content in blocks(pages) if each == language]


REPOSITORIES = [each for each in examples("yaml") if "kind: Job" in each]


@pytest.fixture
def arguments(tmp_path):
    def write(specs):
        (tmp_path / "node.json").write_text(examples("json")[0])
        (tmp_path / "specs").mkdir()
        (tmp_path / "specs" / "all.yaml").write_text(specs)
        return "simulate", tmp_path / "specs", "--state", tmp_path / "node.json"

    return write


@pytest.fixture
def with_package(tmp_path):
    """Runs the command with a package on its path that has the page's policy, and these entry points."""

    def run(entries, *arguments):
        (info := tmp_path / "site" / "my_policies-1.0.dist-info").mkdir(parents=True)
        (info / "METADATA").write_text("Metadata-Version: 2.1\nName: my-policies\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(entries)
        (info.parent / "smallest.py").write_text(examples("python")[0])
        return cli(*arguments, env=os.environ | {"PYTHONPATH": str(info.parent)})

    return run


@pytest.mark.parametrize("index", range(max(len(REPOSITORIES), len(examples("text")), 1)))
def test_an_example_gives_the_table_below_it(arguments, index):
    result = call(*arguments(REPOSITORIES[index]))
    assert result.status == 0
    assert examples("text")[index].strip() in result.out.split("\n\n")


def test_an_installed_policy_orders_a_queue(arguments, with_package):
    ((group, names),) = tomllib.loads(examples("toml")[0])["project"]["entry-points"].items()
    entries = "\n".join([f"[{group}]", *(f"{name} = {target}" for name, target in names.items())])
    jobs = [job({"resources": {"nvidia.com/gpu": n}}) | {"metadata": {"name": f"j{8 - n}"}} for n in (8, 1)]
    specs = "\n---\n".join(map(json.dumps, [queue(sortPolicies=["smallest"]), *jobs]))
    result = with_package(entries, *arguments(specs), "--format", "json").json
    assert [job["attempts"][0]["start"] for job in result["jobs"]] == [600, 0]


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("fifo = smallest:Smallest", "registered already"),
        ("mine = absent:Policy", "No module named 'absent'"),
        ("mine = smallest", "neither a class nor a function"),
    ],
)
def test_a_bad_plug_in_is_an_error_that_names_its_package(with_package, tmp_path, entry, cause):
    result = with_package(f"[reconciler.sort_policies]\n{entry}", "validate", tmp_path)
    assert result.status == 1
    (line,) = result.err.splitlines()
    assert "my-policies" in line
    assert cause in line
