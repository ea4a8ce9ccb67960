"""No name or message is taken for a command by GitHub's runner, or for a section marker by GitLab."""

import json
import re
import unicodedata

import pytest
import yaml

from tests.support.repos import Remote
from tests.support.site import call, job, queue

NAMES = ("::error::a", " ::stop-commands::b", "c##[error]d", "e#\u200b#[group]f", "section_start:1:g\r\x1b[0K")


def commands_in(done):
    """The lines that a runner would act on. GitHub's passes over invisible characters."""
    visible = "".join(each for each in done.out + done.err if unicodedata.category(each) != "Cf")
    lines = re.split("\r|\n", visible)
    return [line for line in lines if line.lstrip().startswith("::") or "##[" in line or "\x1b" in line]


@pytest.fixture
def folder(tmp_path):
    remote = Remote(tmp_path)
    files = {f"{name}.yaml": job(f"job-{number}", priorty="high") for number, name in enumerate(NAMES)}
    remote.commit(files | {"a.yaml": queue(), "good.yaml": job("good", task={"command": list(NAMES)})})
    return remote.work


@pytest.mark.parametrize("verb", ["validate", "plan", "render", "apply", "status"])
@pytest.mark.parametrize("output", ["text", "json"])
def test_a_files_name_stays_text_on_both_streams(folder, verb, output):
    if verb == "status":
        call("apply", folder)
    done = call(verb, folder, "--format", output)
    assert "[error]d" in done.out + done.err or "u005berror]d" in done.out
    assert commands_in(done) == []


def test_the_only_commands_are_the_annotations_that_were_asked_for(folder):
    commands = commands_in(call("plan", folder, "--format", "github"))
    assert len(commands) >= len(NAMES)
    assert all(re.match("::(error|warning|notice) file=", each) for each in commands)


def test_json_and_yaml_read_back_to_the_same_values(folder):
    (from_json,) = json.loads(call("render", folder, "--format", "json").out)["items"]
    assert from_json == yaml.safe_load(call("render", folder).out)
    assert from_json["spec"]["template"]["spec"]["containers"][0]["command"] == list(NAMES)


def test_a_warning_and_an_error_stay_text(folder):
    (folder / ".reconciler.yaml").write_text("{}")
    (folder / "##[error]team").mkdir()
    # A folder that stands alone is warned of by its name.
    (folder / "##[error]team" / "all.yaml").write_text(yaml.safe_dump_all([queue("own"), job("alone", queue="own")]))
    for done in (call("validate", folder / "##[error]team"), call("validate", folder / "##[error]absent")):
        assert "[error]" in done.err
        assert commands_in(done) == []


@pytest.mark.parametrize(
    "arguments",
    [["##[error]a"], ["--##[error]a"], ["plan", "--format", "##[error]a"], ["validate", ".", "##[error]a.yaml"]],
)
def test_a_wrong_argument_stays_text(arguments):
    done = call(*arguments)
    assert (done.status, "[error]a" in done.err, commands_in(done)) == (2, True, [])
