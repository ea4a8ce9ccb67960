"""Whatever one of our parsers is given, it returns a value or its own kind of error, within bounds of time and memory.

FUZZ_SEEDS=START:STOP chooses the seeds. A failure names its parser and its seed, which gives the same input again.
"""

import gzip
import json
import os
import resource
import signal
import traceback
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from random import Random

import pytest
import yaml

from reconciler.cluster import messages
from reconciler.cluster.observe.pods import kubelet_messages
from reconciler.cluster.observe.views import read_annotation
from reconciler.commands.simulate.swf import read_trace
from reconciler.commands.simulate.trace import replay
from reconciler.git.plumbing.location import parse_url
from reconciler.git.status.layout import from_yaml, to_yaml
from reconciler.model import stored
from reconciler.model.errors import ReconcilerError, UsageError
from reconciler.model.objects import MARK_ANNOTATION, STAMP_ANNOTATION
from reconciler.model.quantities import format_quantity, parse_quantity
from reconciler.model.records import QueueRecord, Record, Records
from reconciler.model.stamps import Mark, Stamp
from reconciler.model.times import format_duration, format_instant, parse_duration, parse_instant
from reconciler.service.specs.cache import SpecCache
from reconciler.service.state_file import load_state
from reconciler.specs.documents.settings import parse_settings
from reconciler.specs.globs import is_glob, literal_parts, matches
from reconciler.specs.yaml.reading import read, read_values
from tests.fuzz.mutations import changed_bytes, changed_data, changed_text
from tests.support import kinds
from tests.support.trees import MemoryTree, document, job, queue
from tests.support.world import World, node

SEEDS = range(*map(int, os.environ.get("FUZZ_SEEDS", "0:40").split(":")))
MAX_CPU_SECONDS = 20
"""For one input. Most take a millisecond, and a sweep of the most trials some seconds, so only a hang reaches it."""
MAX_MORE_MEMORY = 2**30
STORED = Path(__file__).parents[1] / "fixtures" / "status-format-1"

YAML = """\
%YAML 1.1
---
base: &base {cpu: 500m, on: yes, octal: 0644, 1.5: 1e3, "quoted": 'it''s', empty: ~}
job:
  <<: [*base, {tagged: !!str 1, bytes: !!binary aGk=}]
  script: |
    echo "${{ matrix.a }}"  # caf\u00e9
  list:
    - [1, -2.5, 0x1f, 2027-01-05]
    - ? key
      : *base
---
{"kind": "List", "items": [{"apiVersion": "v1", "text": "\\ud83d\\ude00\\n", "number": -1.0e2}]}
"""
TASK = {
    "replicas": 2,
    "command": ["python", "${{ matrix.a }}"],
    "env": {"A": "1", "B": {"secretKeyRef": {"name": "s", "key": "k"}}},
    "resources": {"cpu": "500m", "memory": "1Gi", "nvidia.com/gpu": 1},
    "sharedMemory": "1Gi",
    "mounts": [{"volume": "data", "path": "/data"}],
    "podTemplate": {"spec": {"nodeSelector": {"pool": "a"}, "tolerations": [{"key": "k", "operator": "Exists"}]}},
}
OPTIONS = {"timeLimit": "1h30m", "priority": "high", "after": [{"job": "x", "when": "finished"}], "retries": 1}
MATRICES = [
    job(TASK, matrix={"a": [0.1, "x"], "b": [1]}, maxParallel=1, **OPTIONS, **more)
    for more in (
        {},
        {"framework": "tensorflow", "queue": ["a", "b"]},
        {"framework": "pytorch", "engine": "operator", "workloadTemplate": {"spec": {"runPolicy": {}}}},
        {"framework": "paddle", "topology": {"required": "zone"}, "minAvailable": 1},
    )
]
PLATFORM = [
    queue(max={"cpu": 8}, podDefaults=kinds.pod(), permissions={"paths": ["*.yaml"], "allow": ["hostPath"]}),
    queue("b", namespace="a", budget={"period": "week", "hours": {"cpu": 9}}, sortPolicies=["fifo"], backend="volcano"),
    document("Volume", "data", source={"nfs": {"server": "s", "path": "/"}}, capacity="1Ti", queues=["a", "b"]),
    document("Size", "small", resources={"cpu": 1}),
    document("Cluster", "east", quarantine={"failures": 3, "within": "1h"}, logUrl="https://x.example/{name}"),
]
ANNOTATED = {f"reconciler.gitops/{key}": text for key, text in (("after", "x, y:finished"), ("time-limit", "2h"))}
COMPANION = {
    "apiVersion": "v1",
    "kind": "ConfigMap",
    "metadata": {"name": "c", "labels": {"reconciler.gitops/job": "train"}},
}
NATIVES = [*(kinds.manifest(name, ANNOTATED) for name in kinds.SPECS), COMPANION | {"data": {"a": "b"}}]
TAINTED = {"taints": [{"key": "k", "value": "v", "effect": "NoSchedule"}], "unschedulable": False}
AFFINITY = {"matchExpressions": [{"key": "k", "operator": "In", "values": ["v"]}]}
ON_NODE = {
    "nodeName": "n0",
    "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [AFFINITY]}}},
}


def named(version, kind, **fields):
    metadata = {"name": "x", "namespace": "ml", "uid": kind, "creationTimestamp": kinds.TIME, "labels": {"a": "b"}}
    return {"apiVersion": version, "kind": kind, "metadata": metadata, **fields}


OWNED = {
    "name": "y",
    "deletionTimestamp": kinds.TIME,
    "annotations": {"reconciler.gitops/simulate-runtime": "1m"},
    "ownerReferences": [{"apiVersion": "batch/v1", "kind": "Job", "name": "batch", "uid": "u", "controller": True}],
}
POD_STATUS = {
    "phase": "Running",
    "startTime": kinds.TIME,
    "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": kinds.TIME}],
    "containerStatuses": [{"name": "main", "state": {"running": {}}, "resources": {"requests": {"cpu": "1"}}}],
}


STATE = [
    node("n0", 8),
    node("n1", 8) | {"spec": TAINTED},
    named("v1", "Pod", **kinds.pod(**ON_NODE), status=POD_STATUS),
    named("v1", "Pod", **kinds.pod(priority=5, terminationGracePeriodSeconds=30), status={}) | {"metadata": OWNED},
    named("v1", "Namespace", status={"phase": "Active"}),
    kinds.manifest("pytorch", runPolicy={"suspend": True}),
    named("v1", "LimitRange", spec={"limits": [{"type": "Container", "default": {"cpu": "1"}, "max": {"cpu": "9"}}]}),
    named(
        "v1", "ResourceQuota", spec={"hard": {"pods": "9"}, "scopes": ["NotBestEffort"]}, status={"used": {"pods": "1"}}
    ),
    named(
        "node.k8s.io/v1", "RuntimeClass", overhead={"podFixed": {"cpu": "1"}}, scheduling={"nodeSelector": {"a": "b"}}
    ),
    kinds.manifest("batch"),
]
TRACE = "; MaxProcs: 4\n" + "".join(f"{n} {n} -1 50.5 {n} -1 -1 {n} 60{' -1' * 9}\n" for n in (1, 2, 3))
MESSAGES = [
    'Job.batch "x" is invalid: [spec.template.spec.containers[0].env[0].name: Invalid value: "a=b": no]',
    'pods "x-" is forbidden: violates PodSecurity "restricted:latest": privileged (container "main" must not)',
    'Error creating: pods "x" is forbidden: exceeded quota: q, requested: cpu=2, used: cpu=1, limited: cpu=2',
    'admission webhook "a.example" denied the request: no',
    'Failed to pull image "x": rpc error: code = NotFound desc = failed to resolve reference "x": not found',
    'Usage of EmptyDir volume "scratch" exceeds the limit "1Gi". ',
]


def fuzz_yaml(dice, _file):
    data = changed_bytes(YAML, dice)
    reading = read("f", data)
    assert reading.complete or reading.errors
    assert all(each.line >= 1 for each in reading.errors)
    for each in reading.documents:
        json.dumps([each.value, each.as_typed(())], allow_nan=False)
    # The quick reader of state files must not take what the reader of specs refuses for its syntax.
    assert (
        read_values("f", data)[1]
        or reading.complete
        or "more than" in str(reading.errors)
        or "alias" in str(reading.errors)
    )


def fuzz_scalars(dice, _file):
    text = changed_text(dice.choice(["1_000", "-0o17", "0x1F", "1.5e+3", ".5", "!!float 1", "!!int 0b1", "~"]), dice)
    for each in read("f", f"value: {text}\n{text}: key\n".encode()).documents:
        json.dumps(each.value, allow_nan=False)


def compile_files(files):
    tree = MemoryTree({f"{index}.yaml": each for index, each in enumerate(PLATFORM)} | dict.fromkeys(files, ""))
    tree.data |= files
    specs = SpecCache().specs(tree, Records())
    assert all(each.line >= 1 and len(each.message) < 2000 for each in specs.diagnostics), "a message is too long"
    "".join(each.message for each in specs.diagnostics).encode()


def fuzz_matrices(dice, _file):
    compile_files({"j.yaml": json.dumps(changed_data(dice.choice(MATRICES), dice)).encode()})


def fuzz_native_manifests(dice, _file):
    compile_files({"j.yaml": json.dumps(changed_data(dice.choice(NATIVES), dice, NATIVES)).encode()})


def fuzz_platform_specs(dice, _file):
    index = dice.randrange(len(PLATFORM))
    changed = json.dumps(changed_data(PLATFORM[index], dice, PLATFORM))
    compile_files({f"{index}.yaml": changed.encode(), "j.yaml": json.dumps(MATRICES[0]).encode()})


@cache
def spec_texts():
    return [yaml.dump(each, Dumper=yaml.CSafeDumper) for each in (*MATRICES, *NATIVES)]


def fuzz_spec_texts(dice, _file):
    compile_files(
        {dice.choice(["j.yaml"] * 9 + ["kustomization.yaml"]): changed_bytes(dice.choice(spec_texts()), dice)}
    )


def fuzz_settings(dice, _file):
    text = 'ignore: ["docs/**", "!*.yml"]\nplatformPaths: [platform/]\nstatusBranch: status\ninstallation: one\n'
    settings, errors = parse_settings(changed_bytes(text, dice))
    assert settings or errors


def fuzz_quantities(dice, _file):
    text = changed_text(dice.choice(["500m", "1.5Gi", "12e3", "+.5", "8"]), dice)
    with suppress(ValueError):
        amount = parse_quantity(text)
        assert parse_quantity(format_quantity("memory", amount)) == amount


def fuzz_durations(dice, _file):
    with suppress(ValueError):
        seconds = parse_duration(changed_text(dice.choice(["1h30m", "2d 4h", "90S"]), dice))
        assert seconds >= 0 and parse_duration(format_duration(seconds)) == seconds


def fuzz_times(dice, _file):
    with suppress(ValueError):
        instant = parse_instant(changed_text(dice.choice(["2027-01-05T06:00:00Z", "2027-01-05", ""]), dice))
        assert format_instant(instant).endswith("Z")


def fuzz_globs(dice, _file):
    glob = changed_text(dice.choice(["teams/a/**", "**/*.y?ml", "/teams/[a-c]*/", "teams/a/*/*.yaml"]), dice)
    if is_glob(glob):
        for path in ("teams/a/x/train.yaml", "teams/" + "a/" * 30 + "a" * 60 + ".json"):
            assert not matches((glob,), path) or any(part in path for part in literal_parts((glob,)))


def fuzz_state_files(dice, file):
    listed = {"apiVersion": "v1", "kind": "List", "items": STATE}
    as_text = dice.random() < 0.3
    file.write_bytes(
        changed_bytes(json.dumps(listed, indent=1), dice)
        if as_text
        else json.dumps(changed_data(listed, dice)).encode()
    )
    try:
        objects = load_state(file)
    except UsageError as error:
        assert len(str(error)) < 2000, "the message is too long"
        return
    with suppress(ReconcilerError):
        World(objects).queue("a").waiting("a", "j").plan()


def fuzz_traces(dice, file):
    data = changed_bytes(TRACE, dice)
    packed = gzip.compress(data, mtime=0)
    at = dice.randrange(len(packed))
    file.write_bytes(dice.choice([data] * 6 + [packed, packed[:at] + dice.randbytes(1) + packed[at + 1 :]]))
    with suppress(ReconcilerError):
        trace = read_trace(file)
        history = replay(trace, "fifo", "safe", lambda *_: None)
        assert [bool(each.attempts) for each in history.jobs] == [
            row.processors <= trace.processors for row in trace.rows
        ]


@cache
def annotations():
    return json.loads((STORED / "workloads" / "evicted.json").read_text())["metadata"]["annotations"]


def fuzz_stamps(dice, _file):
    cls, key = dice.choice([(Stamp, STAMP_ANNOTATION), (Mark, MARK_ANNOTATION)])
    text = annotations()[key]
    text = changed_text(text, dice) if dice.random() < 0.3 else json.dumps(changed_data(json.loads(text), dice))
    if value := read_annotation(cls, {"metadata": {"annotations": {key: text}}}, key):
        stored.load(cls, stored.dump(value))


@cache
def records():
    paths = sorted(STORED.glob("branch/*/**/*.yaml"))
    return [(QueueRecord if path.parent.name == "queues" else Record, path.read_text()) for path in paths]


def fuzz_records(dice, _file):
    cls, text = dice.choice(records())
    data = changed_bytes(text, dice) if dice.random() < 0.4 else to_yaml(changed_data(from_yaml(text.encode()), dice))
    try:
        record = stored.load(cls, from_yaml(data))
    except ValueError:
        return
    stored.load(cls, from_yaml(to_yaml(stored.dump(record))))


def fuzz_cluster_messages(dice, _file):
    text = changed_text(dice.choice(MESSAGES), dice)
    messages.safe_message({"message": text})
    messages.safe_event_message(text)
    kubelet_messages.storage_limit(text)
    kubelet_messages.in_plain_words(dice.choice(sorted(kubelet_messages._BY_REASON)), text)


def fuzz_git_urls(dice, _file):
    with suppress(UsageError):
        parse_url(changed_text(dice.choice(["https://me:pw@git.example:8443/a.git", "git@git.example:a/b"]), dice))


PARSERS = {name.removeprefix("fuzz_"): each for name, each in dict(globals()).items() if name.startswith("fuzz_")}


@contextmanager
def capped():
    """Makes a hang and a flood of memory into exceptions. Gives a function that starts the time for one input."""

    def hang(*_):
        pytest.fail("it hangs")

    before, statm = resource.getrlimit(resource.RLIMIT_AS), Path("/proc/self/statm")
    handler = signal.signal(signal.SIGVTALRM, hang)
    if statm.exists() and before[0] == resource.RLIM_INFINITY:
        used = int(statm.read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + MAX_MORE_MEMORY, before[1]))
    try:
        yield lambda: signal.setitimer(signal.ITIMER_VIRTUAL, MAX_CPU_SECONDS)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, handler)
        resource.setrlimit(resource.RLIMIT_AS, before)


@pytest.mark.parametrize("parser", PARSERS)
def test_any_input_gives_a_value_or_a_clean_error(parser, tmp_path):
    failures = {}
    with capped() as start_input:
        for seed in SEEDS:
            start_input()
            try:
                PARSERS[parser](Random(f"{parser} {seed}"), tmp_path / "input")
            except (Exception, pytest.fail.Exception) as error:
                frames = [
                    f"{Path(each.filename).name}:{each.lineno}" for each in traceback.extract_tb(error.__traceback__)
                ]
                failures.setdefault(
                    f"{type(error).__name__} at {' > '.join(frames[-4:])}", f"seed {seed}: {str(error)[:200]}"
                )
    if failures:
        pytest.fail("\n".join(f"{where}, {what}" for where, what in failures.items()), pytrace=False)
