"""Sorts what `helm template` or `kustomize build` prints into jobs, their companions, and what cannot be taken."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from reconciler.model.errors import UsageError
from reconciler.model.objects import JOB_LABEL, Manifest, dig
from reconciler.model.specs import MAX_FILE_BYTES
from reconciler.reports.manifests import manifests_yaml
from reconciler.specs.documents.native import SCHEDULE_ANNOTATION, companion_kind, declared_name
from reconciler.specs.fields import API_VERSION
from reconciler.specs.names import is_job_name
from reconciler.specs.problems import Path, quoted, texts_in
from reconciler.specs.yaml.reading import read, read_values
from reconciler.specs.yaml.syntax import decode, sections
from reconciler.workloads.live import mapping
from reconciler.workloads.registry import adapter_for

STDIN = "<stdin>"
_MARKER = re.compile(r"(?m)\A---[ \t]*|^\.\.\.[ \t]*$")
_HOOKS_OF_AN_INSTALL = {"pre-install", "post-install"}


class Item(NamedTuple):
    """One object of the stream."""

    value: Manifest
    text: bytes
    """As it was printed, with its comments."""

    @property
    def name(self) -> str:
        return str(declared_name(self.value))

    @property
    def title(self) -> str:
        return f"{quoted(self.value.get('kind', 'object'))[1:-1]} {quoted(self.name)}"


@dataclass
class StreamJob:
    """A workload, and the objects that go with it."""

    item: Item
    companions: list[Item] = field(default_factory=list)
    shared: set[str] = field(default_factory=set)
    """The names of its ConfigMaps that other jobs mount too. Each job needs a copy, since a companion goes with it."""

    @property
    def is_native(self) -> bool:
        return self.item.value.get("apiVersion") != API_VERSION

    @property
    def has_schedule(self) -> bool:
        value = self.item.value
        annotations = mapping(dig(value, "metadata", "annotations"))
        return dig(value, "spec", "schedule") is not None or SCHEDULE_ANNOTATION in annotations


class Stream(NamedTuple):
    jobs: list[StreamJob]
    left_out: list[str]
    """A sentence for each object that is not taken. It holds nothing of the object but its kind and its name."""


def sorted_stream(data: bytes) -> Stream:
    """The jobs in a tool's output. Raises UsageError if it has none, or cannot be read to its end."""
    items, jobs, others, left_out = _items(data), [], [], []
    for item in items:
        if why := _why_not(item):
            left_out.append(f"Left out: {item.title}. {why}.")
        elif companion_kind(item.value):
            others.append(item)
        else:
            jobs.append(StreamJob(item))
    if not jobs:
        raise UsageError("\n".join(["The input holds no workload that can be a job.", *left_out]))
    _require_names(jobs)
    for item in others:
        if why := _give_away(item, jobs):
            left_out.append(f"Left out: {item.title}. {why}. Apply it another way.")
    return Stream(jobs, left_out)


def _items(data: bytes) -> list[Item]:
    if len(data) > MAX_FILE_BYTES:
        raise UsageError(f"The input is larger than {MAX_FILE_BYTES // 2**20} MiB. Submit it in parts.")
    whole = read(STDIN, data)
    if whole.errors:
        raise UsageError("\n".join(map(str, whole.errors)))
    if not whole.documents:
        raise UsageError("The input holds no manifest. Check that the command before the pipe has succeeded.")
    items = []
    for _, section in sections(decode(data)):
        documents = read(STDIN, section.encode()).documents
        # Text is kept only where it is that one object: a list or a stray document beside it may hold a secret.
        if len(documents) == 1 and read_values(STDIN, section.encode())[0] == [documents[0].value]:
            items.append(Item(documents[0].value, _MARKER.sub("", section).lstrip("\r\n").encode()))
        else:
            items += (Item(each.value, f"{manifests_yaml([each.value])}\n".encode()) for each in documents)
    return items


def _why_not(item: Item) -> str | None:
    """Why an object is neither a job nor a companion, or None if it is one."""
    value = item.value
    identity = value.get("apiVersion"), value.get("kind")
    hooks = dig(value, "metadata", "annotations", "helm.sh/hook")
    if str(value.get("kind")).lower() == "secret":
        return "A Secret must never be committed. Create it in the queue's namespace with kubectl"
    if hooks and _HOOKS_OF_AN_INSTALL.isdisjoint(each.strip() for each in str(hooks).split(",")):
        return "It is a Helm hook that an install would not run"
    if identity in ((API_VERSION, "Job"), ("batch/v1", "CronJob")) or adapter_for(value):
        return None
    if identity[0] == API_VERSION:
        return "It is no job. Commit it in a file of its own"
    if companion_kind(value) and identity[0] in ("v1", "resource.k8s.io/v1"):
        return None
    return "Its kind can be neither a job nor a companion. Apply it another way"


def _require_names(jobs: Sequence[StreamJob]) -> None:
    seen = set()
    for item in (job.item for job in jobs):
        if not is_job_name(declared_name(item.value)):
            raise UsageError(f"{item.title} has no name that a job can have. Use a short one, like train-1.")
        if item.name in seen:
            raise UsageError(f"Two workloads are named {quoted(item.name)}, and each job needs a name. Rename one.")
        seen.add(item.name)


def _give_away(item: Item, jobs: Sequence[StreamJob]) -> str | None:
    """Make an object the companion of the jobs that it is for. Returns why not, if it cannot be."""
    stated = dig(item.value, "metadata", "labels", JOB_LABEL)
    owners = [job for job in jobs if job.item.name == stated] or [job for job in jobs if _uses(job.item.value, item)]
    if not owners and len(jobs) > 1:
        return "No job names it, so it is unknown whose it is"
    owners = owners or list(jobs)
    if len(owners) > 1 and item.value["kind"] != "ConfigMap":
        return "Several jobs use it, and a companion is deleted with its one job"
    able = [job for job in owners if not (job.has_schedule or dig(job.item.value, "spec", "matrix"))]
    for job in able:
        job.companions.append(item)
        if len(owners) > 1:
            job.shared.add(item.name)
    return None if able == owners else "A job with a schedule or a matrix cannot have a companion"


def _uses(workload: Manifest, item: Item) -> bool:
    """Whether a workload names the object, or for a Service has the pods that it selects."""
    if item.value["kind"] == "ConfigMap":
        return any(config_map_references(workload, item.name))
    texts = list(texts_in(workload.get("spec")))
    if selector := mapping(dig(item.value, "spec", "selector")):
        labels = {(path[-1], text) for path, text in texts if path[-2:-1] == ("labels",)}
        labels |= {(key, declared_name(workload)) for key in selector if key.endswith(("job-name", "/job"))}
        labels |= {(key, str(text)) for key, text in mapping(dig(workload, "metadata", "labels")).items()}
        return all((key, str(text)) in labels for key, text in selector.items())
    return any(text == item.name for _, text in texts)


def config_map_references(workload: Manifest, name: str) -> Iterator[Path]:
    """Each place in which a workload names this ConfigMap."""
    for path, text in texts_in(workload.get("spec"), ("spec",)):
        keys = [step for step in path if isinstance(step, str)]
        if text == name and "onfigMap" in keys[-2 if keys[-1] == "name" else -1]:
            yield path
