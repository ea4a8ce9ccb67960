"""Damage that only real Git can hold or show: links, submodules, and a file's earlier versions."""

import shutil

import pytest

from tests.support import site
from tests.support.repos import Remote, git
from tests.support.world import node, write_state


class Repository:
    """One job runs on the simulated cluster, in a queue that stops removed jobs."""

    def __init__(self, folder, files):
        self.remote, self._state = Remote(folder), write_state(folder / "state.json", [node("n1", 8)])
        train = site.job("train", metadata=site.scripted("30d"))
        self.remote.commit({"queue.yaml": site.queue(onRemove="stop"), "team/jobs/train.yaml": train, **files})
        assert self.run("apply").jobs["train"]["action"] == "start"

    def run(self, command):
        return site.call(command, self.remote.work, "--state", self._state, "--format", "json")


def errors_of(done):
    return [(each["file"], each["message"]) for each in done.json["diagnostics"] if each["severity"] == "error"]


def link(work, path):
    (work / path).symlink_to("/elsewhere")


def submodule(work, path):
    (work / path).mkdir()
    (work / ".gitmodules").write_text(f'[submodule "team"]\n\tpath = {path}\n\turl = ../team.git\n')
    git(work, "update-index", "--add", "--replace", "--cacheinfo", f"160000,{git(work, 'rev-parse', 'HEAD')},{path}")


@pytest.mark.parametrize("path", ["team", "team/jobs/train.yaml"])
@pytest.mark.parametrize("becomes", [link, submodule])
def test_a_folder_or_file_that_becomes_a_link_or_a_submodule_removes_no_job(tmp_path, path, becomes):
    repository = Repository(tmp_path, {})
    work = repository.remote.work
    git(work, "rm", "-r", path)
    (work / path).parent.mkdir(parents=True, exist_ok=True)
    becomes(work, path)
    repository.remote.commit({})
    for command in ("plan", "apply", "apply"):
        done = repository.run(command)
        ((file, message),) = errors_of(done)
        assert (done.jobs["train"]["action"], file) == ("none", "team/jobs/train.yaml")
        assert becomes.__name__ in message

    git(work, "rm", "--cached", path)
    (shutil.rmtree if becomes is submodule else type(work).unlink)(work / path)
    repository.remote.commit({})
    assert repository.run("apply").jobs["train"]["action"] == "stop"


@pytest.mark.parametrize("damaged", ["", "statusBranch: reco"])
def test_damaged_settings_still_lead_to_the_records(tmp_path, damaged):
    repository = Repository(tmp_path, {".reconciler.yaml": "statusBranch: records\n"})
    repository.remote.commit({".reconciler.yaml": damaged})
    done = repository.run("apply")
    assert (done.jobs["train"]["action"], [file for file, _ in errors_of(done)]) == ("none", [".reconciler.yaml"])
    assert repository.remote.git("for-each-ref", "--format=%(refname:short)").split() == ["main", "records-simulated"]


def test_a_file_that_is_cut_short_and_still_valid_stays_an_error_from_one_command_to_the_next(tmp_path):
    queue = "apiVersion: reconciler.gitops/v1\nkind: Queue\nmetadata: {name: b}\nspec:\n  max:\n    cpu: 100\n"
    repository = Repository(tmp_path, {"b.yaml": queue})
    repository.remote.commit({"b.yaml": queue[:-2]})
    for _ in range(2):
        ((file, message),) = errors_of(repository.run("apply"))
        assert (file, "cut short" in message) == ("b.yaml", True)
        repository.remote.commit({})
