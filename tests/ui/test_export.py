"""An export replaces an earlier one, and harms nothing else."""

from dataclasses import replace

import pytest

from reconciler.model.errors import UsageError
from reconciler.ui.export import LIST_FILE, export
from reconciler.ui.reading import Options, Reading
from tests.support.site import call

EMPTY, OPTIONS = Reading("jobs", 1_800_000_000), Options(exported=True)


def note(folder, *addresses):
    """Add to the list of what an export wrote."""
    with (folder / LIST_FILE).open("a") as file:
        file.writelines(f"{address}\n" for address in addresses)


def test_stale_pages_go_and_other_files_stay(tmp_path):
    folder = tmp_path / "out"
    export(EMPTY, folder, OPTIONS)
    (folder / "job/ml").mkdir(parents=True)
    for path in (folder / "job/ml/old.html", folder / "CNAME", tmp_path / "outside.txt"):
        path.write_text("text")
    note(folder, "job/ml/old.html", "../outside.txt")
    export(replace(EMPTY, name="renamed"), folder, OPTIONS)
    assert not (folder / "job").exists() and "renamed" in (folder / "index.html").read_text()
    assert (folder / "CNAME").exists() and (tmp_path / "outside.txt").exists()


def test_a_file_that_no_export_wrote_is_not_overwritten(tmp_path):
    export(EMPTY, tmp_path, OPTIONS)
    (tmp_path / LIST_FILE).write_text((tmp_path / LIST_FILE).read_text().replace("index.html\n", ""))
    (tmp_path / "index.html").write_text("mine")
    with pytest.raises(UsageError, match="in the way"):
        export(EMPTY, tmp_path, OPTIONS)
    assert (tmp_path / "index.html").read_text() == "mine"


def test_a_link_does_not_lead_an_export_out_of_its_folder(tmp_path):
    export(EMPTY, tmp_path / "out", OPTIONS)
    (tmp_path / "kept.html").write_text("mine")
    (tmp_path / "out/job").symlink_to(tmp_path)
    note(tmp_path / "out", "job/kept.html")
    with pytest.raises(UsageError, match="in the way"):
        export(EMPTY, tmp_path / "out", OPTIONS)
    assert (tmp_path / "kept.html").exists()


def test_the_command_writes_only_into_a_folder_of_its_own(rich_repo, tmp_path):
    assert call("ui", rich_repo, "--out", tmp_path / "out").status == 0
    assert "GPUs free" in (tmp_path / "out/index.html").read_text()
    assert call("ui", rich_repo, "--out", tmp_path).status == 2
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
