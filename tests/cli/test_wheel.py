"""The wheel holds all that the demo needs."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import urllib3
from hatchling.builders.wheel import WheelBuilder

from tests.support import ROOT
from tests.support.repos import git
from tests.support.site import cli, daemon


def test_the_demo_runs_from_the_contents_of_the_wheel(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    unpacked, repository = tmp_path / "unpacked", tmp_path / "my jobs"
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(unpacked)
    elsewhere = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(unpacked)}}
    origin = subprocess.check_output(
        [sys.executable, "-c", "import reconciler; print(reconciler.__file__)"], **elsewhere
    )
    assert Path(origin.decode().strip()).is_relative_to(unpacked)
    for folder in ("reconciler/ui/templates", "reconciler/ui/static"):
        assert {each.name for each in (unpacked / folder).iterdir()} == {
            each.name for each in (ROOT / folder).iterdir()
        }

    demo = cli("demo", repository, "--format", "json", **elsewhere)

    assert (demo.status, demo.json["simulated"], demo.json["diagnostics"]) == (0, True, [])
    assert [record["phase"] for record in demo.jobs.values()] == ["Succeeded"] * 13
    assert demo.json["revision"] == git(repository, "rev-parse", "main")
    assert [attempt["flavor"] for attempt in demo.jobs["vit-base"]["attempts"]] == ["h100"]
    assert sum("result" in record["attempts"][-1] for record in demo.jobs.values()) == 3
    # The second job falls back on A100s, and has to move to another rack for the maintenance.
    before, after = demo.jobs["vit-large"]["attempts"]
    assert [(each["flavor"], each.get("reason")) for each in (before, after)] == [("a100", "Evicted"), ("a100", None)]
    assert before["pods"][0]["node"] != after["pods"][0]["node"]

    # Its last line, pasted into a shell that has no `reconciler` on its PATH, serves the pages.
    pasted = f"exec {demo.err.splitlines()[-1]} --listen 127.0.0.1:0"
    elsewhere["env"] |= {"PATH": str(Path(shutil.which("git")).parent)}
    with daemon(["/bin/sh", "-c", pasted], tmp_path / "log", stdout=subprocess.PIPE, text=True, **elsewhere) as ui:
        address = re.search(r"http://\S+", ui.stdout.readline())
        assert address, (tmp_path / "log").read_text()
        assert "vision" in urllib3.request("GET", address[0]).data.decode()
