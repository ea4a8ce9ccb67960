"""Plug-ins that were written for release 0.1.0 load through their entry points, and run jobs.

The folder `plugins` is laid out as an installed package. Each test also runs on the release itself, which shows that
the samples ask for nothing that the release did not offer.
"""

import hashlib
import json
import os
import sys
from pathlib import Path

import pytest

from tests.compatibility.release import FORMAT_1, Release
from tests.support import ROOT
from tests.support.site import GPU, execute, job, queue, scripted
from tests.support.world import node, write_state

PLUGINS = Path(__file__).parent / "plugins"


@pytest.fixture(params=["checkout", "release"])
def run(request, tmp_path):
    """Runs a command on a folder of these documents, with the samples installed and one node of 8 GPUs."""
    if request.param == "release":
        program, path = [Release(FORMAT_1).program], [PLUGINS]
    else:
        program, path = [sys.executable, "-m", "reconciler"], [PLUGINS, ROOT]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, path))}

    def run(command, *documents):
        (tmp_path / "specs").mkdir(exist_ok=True)
        (tmp_path / "specs/all.yaml").write_text("\n---\n".join(json.dumps(each, indent=1) for each in documents))
        state = ["--state", write_state(tmp_path / "state.json", [node("n1", 8)])] if command == "simulate" else []
        return execute([*program, command, "specs", *state, "--format", "json"], env=environment, cwd=tmp_path)

    return run


def sample_job(name, *, fails=False, **spec):
    """Two pods of 4 GPUs, which run for an hour."""
    container = {"name": "main", "image": "train:1", "resources": {"limits": {GPU: 4}}}
    group = {"name": "rank", "replicas": 2, "template": {"spec": {"restartPolicy": "Never", "containers": [container]}}}
    metadata = {"name": name, "labels": {"reconciler.gitops/queue": "a"}, **scripted("1h", fails)}
    head = {"apiVersion": "sample.example/v1", "kind": "SampleJob", "metadata": metadata}
    return head | {"spec": {"groups": [group], **spec}}


def starts(done):
    return {name: [attempt["start"] for attempt in row["attempts"]] for name, row in done.jobs.items()}


def errors(done):
    return [each["message"] for each in done.json["diagnostics"] if each["severity"] == "error"]


def test_the_samples_are_as_they_were_written():
    """A rename across the tree would change them along with the product, and so hide that it breaks plug-ins."""
    text = (PLUGINS / "sample_adapter.py").read_text() + (PLUGINS / "sample_policy.py").read_text()
    assert hashlib.sha256(text.encode()).hexdigest()[:16] == "d3876b03cd3da789", "Undo the change to the samples."


@pytest.mark.parametrize("backend", ["none", "volcano"])
def test_jobs_of_an_adapters_kind_are_costed_and_run_to_their_end(run, backend):
    jobs = sample_job("first", paused=True, outputClaim="results"), sample_job("second", fails=True)
    done = run("simulate", queue(backend=backend), *jobs)
    assert starts(done) == {"first": [0], "second": [3600]}
    assert {name: row["phase"] for name, row in done.jobs.items()} == {"first": "Succeeded", "second": "Failed"}


def test_an_adapters_problems_are_errors(run):
    (message,) = errors(run("validate", queue(), sample_job("train", minAvailable=3)))
    assert "the sample has too few pods" in message


def test_a_privilege_that_an_adapter_names_needs_the_queues_grant(run):
    asking = sample_job("train", nodeScratch=True, priorityClassName="high")
    (message,) = errors(run("validate", queue(permissions={"allow": ["priorityClassName"]}), asking))
    assert "does not allow hostPath" in message
    allowing = queue(permissions={"allow": ["priorityClassName", "hostPath"]})
    assert starts(run("simulate", allowing, asking)) == {"train": [0]}


@pytest.mark.parametrize("policy", [{"name": "sample", "arguments": {"patience": 7200}}, "sample-in-python"])
def test_a_sort_policy_orders_a_queue(run, policy):
    jobs = (job(name, gpus, metadata=scripted("10m")) for name, gpus in {"a": 8, "b": 7, "c": 6}.items())
    assert starts(run("simulate", queue(sortPolicies=[policy]), *jobs)) == {"a": [1200], "b": [600], "c": [0]}


def test_a_sort_policys_refusal_of_its_arguments_is_an_error(run):
    (message,) = errors(run("validate", queue(sortPolicies=[{"name": "sample", "arguments": {"patience": 0}}])))
    assert "the sample needs some patience" in message
