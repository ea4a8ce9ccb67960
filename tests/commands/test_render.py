"""What `render` prints means the same to kubectl, and passes the API server's strict validation."""

import json
import shutil

from tests.support import ROOT
from tests.support.site import call, job, queue

EXAMPLE = ROOT / "examples" / "repo"
AMBIGUOUS = ["yes", "N", "off", "null", "~", "", "0644", "1e3", "1_000", "1:30", ".inf", "2027-01-05", "a: b #c"]
AWKWARD = ["two\nlines\n", " tab\t", "é😀", "\x85\u2028", "'\"\\", "<<", "="]
STRICTLY = ("create", "--dry-run=server", "--validate=strict", "--output=name", "--filename=-")


def write(folder, *documents):
    for document in documents:
        text = json.dumps(document, ensure_ascii=False).replace("\x85\u2028", r"\u0085\u2028")
        (folder / f"{document['metadata']['name']}.json").write_text(text, encoding="utf-8")


def objects_in(text):
    """kubectl prints one JSON value after another."""
    while text := text.lstrip():
        value, end = json.JSONDecoder().raw_decode(text)
        yield value
        text = text[end:]


def test_kubectl_reads_the_yaml_back_to_the_same_values(kube, tmp_path):
    shutil.copytree(EXAMPLE / "teams", tmp_path / "teams")
    shutil.copytree(EXAMPLE / "platform", tmp_path / "platform")
    write(tmp_path, queue(), job("words", task={"args": AMBIGUOUS + AWKWARD}))
    rendered = call("render", tmp_path, "--format", "json").json["items"]
    text = call("render", tmp_path).out
    assert len(rendered) == 18
    assert rendered[2]["spec"]["template"]["spec"]["containers"][0]["args"] == AMBIGUOUS + AWKWARD

    read_back = kube.kubectl("create", "--dry-run=client", "--output=json", "--filename=-", stdin=text)
    assert list(objects_in(read_back)) == rendered
    for namespace in {manifest["metadata"].get("namespace") for manifest in rendered} - {None}:
        kube.add_namespace(namespace)
    assert len(kube.kubectl(*STRICTLY, stdin=text).split()) == 18


def test_a_job_exported_from_a_cluster_can_be_created_again(kube, tmp_path):
    kube.add_namespace("ml")
    kube.kubectl("-n", "ml", "create", "job", "old", "--image=train:1")
    kube.kubectl("-n", "ml", "label", "job", "old", "reconciler.gitops/queue=a")
    exported = kube.kubectl("-n", "ml", "get", "job", "old", "--output=yaml", "--show-managed-fields")
    kube.kubectl("-n", "ml", "delete", "job", "old")
    (tmp_path / "old.yaml").write_text(exported)
    write(tmp_path, queue())

    done = call("render", tmp_path)
    assert (done.status, done.err) == (0, "")
    assert kube.kubectl(*STRICTLY, stdin=done.out).split() == ["job.batch/old"]
