"""A job's `files` reach its pods as they were committed, and a mistake in them is an error of that job alone."""

import base64
import json
import os

import pytest

from reconciler.git.repository import Repository
from reconciler.git.specs.trees import working_tree
from reconciler.model.files import MAX_BYTES
from reconciler.model.records import Records
from reconciler.model.stamps import Stamp
from reconciler.service.specs.cache import SpecCache
from reconciler.workloads.launch import identify
from reconciler.workloads.registry import workloads_in
from tests.support.repos import git, write_files
from tests.support.trees import UNREADABLE, document, errors, job, load, native, queue

SPEC = "t/job.yaml"


def objects_of(spec):
    return identify(spec.renderings[0], Stamp(spec.id, 1, 1, "a", 0, 100), {})


def workspace(spec):
    """What a kubelet would put in /workspace for each role: the content and the mode of each path."""
    objects, found = objects_of(spec), []
    for adapter, manifest in workloads_in(objects):
        for pod in (each.pod["spec"] for each in adapter.templates(manifest)):
            (name,) = (m["name"] for m in pod["containers"][0]["volumeMounts"] if m["mountPath"] == "/workspace")
            (source,) = (each["configMap"] for each in pod["volumes"] if each["name"] == name)
            (held,) = (each for each in objects if each["metadata"]["name"] == source["name"])
            data = {key: text.encode() for key, text in held.get("data", {}).items()}
            data |= {key: base64.b64decode(text) for key, text in held.get("binaryData", {}).items()}
            found.append({each["path"]: (data[each["key"]], each.get("mode", 0o644)) for each in source["items"]})
    assert all(each == found[0] for each in found)
    return found[0]


def line_of(spec, text):
    return next(number for number, line in enumerate(json.dumps(spec, indent=1).split("\n"), 1) if text in line)


@pytest.fixture
def both(remote, tmp_path):
    """Commits the work tree with these files, and gives its specs, which must be those of the commit too."""

    def both(files):
        commit = remote.commit({"q.yaml": queue(), **files})
        repository = Repository.open(str(remote.work), tmp_path / "cache")
        trees = repository.tree(commit), working_tree(remote.work, commit)
        committed, on_disk = (SpecCache().specs(tree, Records()) for tree in trees)
        repository.close()
        assert (committed.jobs, committed.diagnostics) == (on_disk.jobs, on_disk.diagnostics)
        return committed

    return both


def test_files_arrive_with_their_names_bytes_and_modes(both, remote):
    files = {
        "run.sh": b"#!/bin/sh\r\necho \xc3\xa9\r\n",
        "conf/a b/é: #1.txt": b"\xef\xbb\xbfodd",
        "conf/a_b": b"",
        "conf/a/b": b"\x00\xff",
        "conf/.env": b"\x01" * 100,
        "2024": b"1",
    }
    write_files(remote.work, {f"t/{name}": content for name, content in files.items()})
    write_files(remote.work, {".gitignore": "__pycache__\n", "t/conf/__pycache__/a.pyc": "x", "t/other.py": ""})
    (remote.work / "t/run.sh").chmod(0o755)
    spec = both({SPEC: job(files=["./run.sh", "conf/", "conf/a", 2024])}).jobs["a/train"]
    assert workspace(spec) == {name: (data, 0o755 if name == "run.sh" else 0o644) for name, data in files.items()}
    workload, held = objects_of(spec)
    assert held["data"]["run.sh"] == "#!/bin/sh\r\necho é\r\n" and len(held["binaryData"]) == 2
    assert workload["spec"]["template"]["spec"]["containers"][0]["workingDir"] == "/workspace"


def test_what_cannot_be_brought_is_an_error_at_its_entry_in_a_commit_and_on_disk_alike(both, remote):
    folder, half = remote.work / "t", b"x" * (MAX_BYTES // 2)
    files = {"real/a": "", "large": half * 2 + b"x", "one": half, "two": half, "three": "x", "..data": ""}
    files |= {"lfs": "version https://git-lfs.github.com/spec/v1\n", os.fsdecode(b"bad/\xff"): "", "holds/a": ""}
    write_files(folder, files | {"module/a": ""})
    for link, target in (("link", "one"), ("linked", "real"), ("holds/link", "/etc/hostname")):
        (folder / link).symlink_to(target)
    for arguments in (["init", "--template="], ["add", "a"], ["commit", "--message", "Start"]):
        git(folder / "module", *arguments)
    causes = {
        ("gone.py",): '"gone.py" does not exist',
        ("one/below",): '"one/below" does not exist',
        ("*.py",): "patterns are not expanded",
        ("link",): '"link" is a symbolic link',
        ("linked/a",): '"linked" is a symbolic link',
        ("holds",): '"holds/link" is a symbolic link',
        ("module/a",): '"module" is a submodule',
        ("large",): '"large" is larger than the 1 MiB',
        ("one", "two", "three"): '"three" takes the job\'s files past 1 MiB',
        ("lfs",): "Git LFS",
        ("bad",): "not UTF-8",
        ("..data",): "two dots",
        ("../q.yaml",): '"../q.yaml", which leads out',
        ("/etc/hostname",): "leads out",
        (".git/config",): "Git's own",
        ("./",): "holds this spec too",
    }
    jobs = {f"t/j{i}.yaml": job(files=list(each)) | {"metadata": {"name": f"j{i}"}} for i, each in enumerate(causes)}
    specs = both(jobs | {SPEC: job(files=["one", "two"])})
    assert list(specs.jobs) == ["a/train"] and len(errors(specs)) == len(specs.frozen) == len(causes)
    for (file, spec), (entries, cause) in zip(jobs.items(), causes.items(), strict=True):
        (error,) = (each for each in errors(specs) if each.startswith(f"{file}:"))
        assert error.startswith(f"{file}:{line_of(spec, json.dumps(entries[-1]))}:") and cause in error


def test_a_file_must_lie_within_the_paths_of_each_queue():
    queues = {"q.yaml": queue(permissions={"paths": ["t/**"]})}
    queues["b.yaml"] = queue("b", namespace="a", permissions={"paths": ["t/*.yaml"]})
    assert not errors(load(queues | {SPEC: job(files=["a.py"]), "t/a.py": ""}))
    (error,) = errors(load(queues | {SPEC: job(queue=["a", "b"], files=["a.py"]), "t/a.py": ""}))
    assert '"a.py" is outside the team\'s paths: queue "b"' in error


@pytest.mark.parametrize(
    "text",
    ["lr: 0.1", "a: [", "lr: {{ lr }}\nwork:\n  queue: Queue", "kind: Deployment\napiVersion: apps/v1", "a: 1\na: 2"],
)
@pytest.mark.parametrize("mistake", [{}, {"retries": -1}])
def test_a_listed_file_is_not_read_as_a_spec_even_while_its_job_has_a_mistake(text, mistake):
    specs = load({SPEC: job(files=["conf"], **mistake), "t/conf/train.yaml": text})
    assert [each.file for each in specs.diagnostics] == [SPEC] * len(mistake)
    assert not specs.unreadable


@pytest.mark.parametrize(
    "content", [job() | {"metadata": {"name": "other"}}, document("Size", "s", resources={"cpu": 1}), UNREADABLE]
)
def test_a_listed_spec_is_an_error_in_the_job_that_lists_it_and_counts_as_before(content):
    before, specs = load({"t/conf/a.yaml": content}), load({"t/conf/a.yaml": content, SPEC: job(files=["conf/"])})
    (new,) = set(errors(specs)) - set(errors(before))
    assert new.startswith(SPEC) and '"conf/a.yaml" is a spec' in new
    assert (specs.jobs, specs.shared, specs.unreadable) == (before.jobs, before.shared, before.unreadable)


@pytest.mark.parametrize("engine", ["builtin", "operator"])
@pytest.mark.parametrize(("framework", "role"), [("pytorch", "master"), ("tensorflow", "ps"), ("paddle", "pserver")])
def test_every_task_gets_them_on_every_engine(engine, framework, role):
    worker = {"image": "x", "command": ["train"], "replicas": 2, "size": "s"}
    tasks = [{"image": "x", "role": role, "workingDir": "/tmp"}, worker]
    spec = job(files=["a.py"], engine=engine, framework=framework, tasks=tasks)
    specs = load({SPEC: spec, "t/a.py": "1", "s.yaml": document("Size", "s", resources={"cpu": 1})})
    assert workspace(specs.jobs["a/train"]) == {"a.py": (b"1", 0o644)}
    assert json.dumps(objects_of(specs.jobs["a/train"])).count('"workingDir": "/tmp"') == 1


@pytest.mark.parametrize("kind", ["Job", "Pod"])
def test_a_native_manifest_lists_them_in_an_annotation(kind):
    manifest = native()
    manifest["metadata"]["annotations"] = {"reconciler.gitops/files": "a.py, conf/"}
    if kind == "Pod":
        manifest |= {"apiVersion": "v1", "kind": "Pod", "spec": manifest["spec"]["template"]["spec"]}
    specs = load({SPEC: manifest, "t/a.py": "1", "t/conf/b": "2"})
    assert list(workspace(specs.jobs["a/train"])) == ["a.py", "conf/b"]


def test_the_digest_goes_by_what_the_pods_get():
    def digest(folder="t", files=("a.py",), **texts):
        specs = load({f"{folder}/job.yaml": job(files=list(files)), f"{folder}/a.py": texts.get("a", "1")})
        return specs.jobs["a/train"].digest

    assert digest() == digest("moved") == digest(files=["./a.py", "a.py"]) != digest(a="2")
    assert digest(files=[]) == load({SPEC: job()}).jobs["a/train"].digest != digest()


def test_trials_share_what_they_all_list_and_may_each_list_their_own():
    spec = job(files=["a.py", "${{ matrix.m }}.yaml"], matrix={"m": ["x", "y"], "seed": [1, 2]})
    trials = load({SPEC: spec, "t/a.py": "", "t/x.yaml": "[", "t/y.yaml": "y"})
    assert not trials.diagnostics
    assert sorted(list(workspace(each))[1] for each in trials.jobs.values()) == ["x.yaml"] * 2 + ["y.yaml"] * 2
    held = [each.renderings[0].files for each in trials.jobs.values()]
    assert (len({each.name for each in held}), len({id(each.files) for each in held})) == (4, 2)


def test_each_trial_counts_against_the_limits():
    specs = load({SPEC: job(files=["a"], matrix={"seed": list(range(130))}), "t/a": "#" * MAX_BYTES})
    (error,) = errors(specs)
    assert error.startswith(SPEC) and "with files" in error and "limit is 128 MiB" in error and not specs.jobs


def test_a_companion_may_have_any_other_name():
    def with_companion(name):
        metadata = {"name": name, "labels": {"reconciler.gitops/job": "train"}}
        companion = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}
        return load({SPEC: job(files=["a"]), "t/a": "1", "t/c.yaml": companion})

    spec = with_companion("train-files").jobs["a/train"]
    assert list(workspace(spec)) == ["a"]
    (error,) = errors(with_companion(spec.renderings[0].files.name))
    assert error.startswith("t/c.yaml") and "already has a ConfigMap" in error


MOUNTED = {"spec": {"containers": [{"name": "main", "volumeMounts": [{"name": "v", "mountPath": "/workspace/"}]}]}}


@pytest.mark.parametrize(
    ("task", "settings"),
    [({"mounts": [{"volume": "v", "path": "/workspace"}]}, {}), ({"podTemplate": 1}, {}), ({}, {"podDefaults": 1})],
)
def test_no_other_volume_may_be_at_the_workspace(task, settings):
    pod = {"spec": MOUNTED["spec"] | {"volumes": [{"name": "v", "emptyDir": {}}]}}
    task, settings = ({key: pod if value == 1 else value for key, value in each.items()} for each in (task, settings))
    (error,) = errors(load({"q.yaml": queue(**settings), SPEC: job(task, files=["a"]), "t/a": ""}))
    assert error.startswith(SPEC) and "/workspace" in error
