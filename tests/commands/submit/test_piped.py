"""`submit --queue Q -` takes what Helm and Kustomize print."""

import io
import json
import sys
from pathlib import Path

import pytest
import yaml

from reconciler.model.objects import JOB_LABEL, QUEUE_LABEL
from tests.commands.submit.clones import spec, submit
from tests.support.site import call, job, native

JOB = "teams/a/train/job.yaml"
SECRET = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "token"}, "stringData": {"key": "hunter2"}}
CHART = """\
---
# Source: train/templates/secret.yaml
apiVersion: v1
kind: Secret
metadata:
  name: token
stringData:
  key: hunter2
---
# Source: train/templates/nothing.yaml
---
# Source: train/templates/conf.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: conf
  namespace: default
  labels:
data:
  train.sh: |
    echo {{ .Values.kept }}
---
# Source: train/templates/account.yaml
apiVersion: v1
kind: ServiceAccount
metadata: {name: runner}
---
# Source: train/templates/job.yaml
apiVersion: batch/v1
kind: Job
metadata:
  name: train
  namespace: default
  labels:
    app.kubernetes.io/managed-by: Helm
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: "train:1"
---
# Source: train/templates/tests/connection.yaml
apiVersion: v1
kind: Pod
metadata:
  name: connection
  annotations:
    "helm.sh/hook": test
spec: {restartPolicy: Never, containers: [{name: c, image: x}]}
"""


@pytest.fixture
def pipe(lab, monkeypatch):
    def pipe(text, *flags, status=0):
        text = text if isinstance(text, str) else yaml.safe_dump_all(text)
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
        return submit("--queue", "a", *flags, "-", status=status)

    return pipe


def plain(name, **pod):
    workload = native(name) | {"metadata": {"name": name}}
    workload["spec"]["template"]["spec"] |= pod
    workload["spec"]["template"]["metadata"] = {"labels": {"app": name}}
    return workload


def named(kind, name, **fields):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, **fields}


def documents(lab, path=JOB):
    return list(yaml.safe_load_all(lab.text(path)))


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_chart_becomes_a_job_with_companions_and_the_rest_is_named(lab, pipe, line_end):
    done = pipe(CHART.replace("\n", line_end))
    workload, conf = documents(lab)
    assert workload["metadata"]["labels"] == {"app.kubernetes.io/managed-by": "Helm", QUEUE_LABEL: "a"}
    assert conf["metadata"] == {"name": "conf", "labels": {JOB_LABEL: "train"}}
    assert "  train.sh: |\n    echo {{ .Values.kept }}" in lab.text(JOB)
    for title in ('Secret "token"', 'ServiceAccount "runner"', 'Pod "connection"'):
        assert f"Left out: {title}" in done.err + done.out
    assert "hunter2" not in done.out + done.err + lab.remote.git("log", "--patch", "--all")
    assert call("validate", lab.remote.url).status == 0


def test_a_secret_in_a_list_is_left_out_too(lab, pipe):
    pipe(json.dumps({"apiVersion": "v1", "kind": "List", "items": [SECRET, plain("train")]}))
    assert [each["kind"] for each in documents(lab)] == ["Job"]
    assert "hunter2" not in lab.remote.git("log", "--patch", "--all")


def test_each_of_several_jobs_gets_what_it_uses_and_a_copy_of_what_they_share(lab, pipe):
    volumes = [{"name": "conf", "configMap": {"name": "conf"}}]
    service = named("Service", "head", spec={"clusterIP": "None", "selector": {"app": "score"}})
    others = [named("ConfigMap", "conf", data={"a": "1"}), named("ConfigMap", "spare"), service]
    done = pipe([*others, plain("train", volumes=volumes), plain("score", volumes=volumes)])
    for name, expected in (("train", ["conf-train"]), ("score", ["conf-score", "head"])):
        workload, *companions = documents(lab, f"teams/a/{name}/job.yaml")
        assert [each["metadata"]["name"] for each in companions] == expected
        assert workload["spec"]["template"]["spec"]["volumes"] == [{"name": "conf", "configMap": {"name": expected[0]}}]
    assert 'Left out: ConfigMap "spare"' in done.err + done.out


def test_the_same_input_changes_nothing_and_other_input_is_a_further_run(lab, pipe):
    pipe([plain("train")])
    assert call("rerun", "train").status == 0
    tip = lab.remote.tip("main")
    pipe([plain("train")])
    assert lab.remote.tip("main") == tip
    assert call("stop", "train").status == 0
    pipe([plain("train", hostname="other")])
    annotations = documents(lab)[0]["metadata"]["annotations"]
    assert annotations == {"reconciler.gitops/user": "first", "reconciler.gitops/run": "3"}


def test_a_job_document_and_a_cron_job_are_taken(lab, pipe):
    nightly = {"schedule": "0 2 * * *", "jobTemplate": {"spec": plain("nightly")["spec"]}}
    pipe([job("train", queue="other"), named("CronJob", "nightly", spec=nightly) | {"apiVersion": "batch/v1"}])
    assert lab.spec()["queue"] == "a"
    assert documents(lab, "teams/a/nightly/job.yaml")[0]["metadata"]["labels"] == {QUEUE_LABEL: "a"}


def test_another_users_job_is_replaced_only_with_yes_and_a_shared_file_never(lab, pipe):
    shared = yaml.safe_dump_all([job("one"), job("two")])
    lab.push({"teams/a/theirs.yaml": job("train", user="someone"), "teams/a/both.yaml": shared})
    assert "is a job of someone" in pipe([plain("train")], status=1).err
    assert "holds more than that job" in pipe([plain("one")], "--yes", status=1).err
    pipe([plain("train")], "--yes")
    assert documents(lab, "teams/a/theirs.yaml")[0]["apiVersion"] == "batch/v1"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "holds no manifest"),
        ("Error: chart not found\nkind: [", "<stdin>:2"),
        ([SECRET], 'Secret "token"'),
        ([plain("train"), plain("train")], 'named "train"'),
        ([plain("../Train")], "no name that a job can have"),
    ],
)
def test_input_with_no_sound_job_commits_nothing(lab, pipe, text, cause):
    tip = lab.remote.tip("main")
    assert cause in pipe(text, status=2).err
    assert (lab.remote.tip("main"), Path("teams").exists()) == (tip, False)


def test_the_same_input_repeats_no_matrix_after_a_trial_was_stopped_or_repeated(lab, pipe):
    text = spec().replace("  tasks:", "  matrix: {tag: [a, b]}\n  tasks:").replace(":1", ":${{ matrix.tag }}")
    pipe(text)
    first, second = (each["metadata"]["name"] for each in call("render", "--format", "json").json["items"])
    controls = f"  trialStates: {{{first}: stopped}}\n  trialRuns: {{{second}: 2}}\n  tasks:"
    tip = lab.push({JOB: lab.text(JOB).replace("  tasks:", controls)})
    assert "is there already" in pipe(text).err
    assert lab.remote.tip("main") == tip


def test_a_higher_run_in_the_input_counts_as_a_change(lab, pipe):
    for run in (2, 3):
        pipe(spec().replace("  tasks:", f"  run: {run}\n  tasks:"))
        assert lab.spec()["run"] == run
