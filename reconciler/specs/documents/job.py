"""The Job document, which describes a job by its tasks.

The docstrings and descriptions of the models here are published in the JSON Schema.
"""

from collections.abc import Iterator
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from reconciler.model.jobs import PRIORITIES
from reconciler.model.objects import Manifest, dig
from reconciler.model.topology import MAX_LEVELS
from reconciler.specs.amounts import Amounts, Bytes
from reconciler.specs.documents.env import Env, EnvFrom
from reconciler.specs.documents.files import FILES_PATH, FilesField
from reconciler.specs.documents.notify import NotifySpec
from reconciler.specs.documents.pods import PodPatch
from reconciler.specs.documents.schedule import ScheduleField
from reconciler.specs.fields import (
    MAX_FLAVORS,
    MAX_REPLICAS,
    MAX_RETRIES,
    SIMULATE,
    ApiVersion,
    JobState,
    LabelKey,
    Priority,
    Run,
    Text,
    TimeLimit,
    User,
    When,
    ZonedTime,
    misplaced_levels,
    refuse_repeated_flavors,
)
from reconciler.specs.names import Annotations, DnsLabel, JobName, Labels, checked_annotations, dns_label
from reconciler.specs.pasted import OPENING_QUOTES, checked_image
from reconciler.specs.problems import Invalid, Problem, refuse
from reconciler.specs.validation import Model
from reconciler.specs.yaml.reading import Document

MAX_QUEUES = 16

_AS_TYPED = ("command", "args", "env")
"""The fields of a task that reach the program, where `3.10` must not become the number 3.1."""


def _image(image: str) -> str:
    if image.split() != [image]:
        raise ValueError("must be one word, like registry.example/train:1.2")
    return checked_image(image)


def _absolute(path: str) -> str:
    if not path.startswith("/"):
        raise ValueError("must start with /")
    return path


def _inside(path: str) -> str:
    if path.startswith("/") or ".." in path.split("/"):
        raise ValueError("must be a path inside the volume, with no leading / and no ..")
    return path


class Mount(Model):
    volume: DnsLabel
    path: Annotated[str, AfterValidator(_absolute)]
    sub_path: Annotated[str, AfterValidator(_inside)] = ""
    read_only: bool = False


class Task(Model):
    role: Literal["worker", "master", "chief", "ps", "evaluator", "pserver"] = Field(
        "worker", description="Beside worker, pytorch has master; tensorflow chief, ps and evaluator; paddle pserver."
    )
    replicas: int = Field(1, ge=1, le=MAX_REPLICAS, description="How many pods run at once.")
    image: Annotated[str, AfterValidator(_image)]
    command: list[Text] = Field(default_factory=list)
    args: list[Text] = Field(default_factory=list)
    working_dir: str | None = None
    env: Env = Field(
        default_factory=dict, description="A map of names to values or references, or Kubernetes' list form."
    )
    env_from: list[EnvFrom] = Field(default_factory=list)
    resources: Amounts = Field(default_factory=dict, description="Per pod: requests, and limits but for cpu.")
    size: DnsLabel | None = Field(None, description="The name of a Size, in place of resources.")
    mounts: list[Mount] = Field(default_factory=list)
    shared_memory: Bytes | None = Field(None, description="The size of /dev/shm.")
    pod_template: PodPatch = Field(
        default_factory=dict, description="A strategic merge patch. The task's container is `main`."
    )

    @model_validator(mode="after")
    def _agrees_with_itself(self) -> Self:
        if self.size and self.resources:
            raise ValueError("has both size and resources. Remove one")
        if len({mount.path for mount in self.mounts}) < len(self.mounts):
            raise ValueError("has two mounts at one path. Move one")
        return self


class Resume(Model):
    """The program saves its state on SIGTERM, and carries on from it. At its time limit the job is queued again."""

    total_time: TimeLimit = Field(description="What the attempts of a run may add up to.")


class After(Model):
    job: JobName
    when: When = "succeeded"


def _finest_first(labels: list[str]) -> list[str]:
    refuse(Problem((index,), message) for index, message in misplaced_levels(labels))
    return labels


class Topology(Model):
    required: LabelKey | None = Field(None, description="All pods go on nodes that share a value of this label.")
    preferred: Annotated[
        list[LabelKey],
        Field(max_length=MAX_LEVELS),
        BeforeValidator(lambda value: [value] if isinstance(value, str) else value, LabelKey | list[LabelKey]),
        AfterValidator(_finest_first),
    ] = Field(default_factory=list, description="Node labels, the finest first. The job never waits for these.")

    @model_validator(mode="after")
    def _names_a_level(self) -> Self:
        if not (self.required or self.preferred):
            raise ValueError("names no level. Add required or preferred, or remove it")
        return self


def _each_once(queues: list[str]) -> list[str]:
    if len(set(queues)) < len(queues):
        raise ValueError("names a queue twice. Remove one")
    return queues


def _as_list(value: object) -> object:
    return value if isinstance(value, list) else [dns_label(value)]


def _each_flavor_once(flavors: list[str]) -> list[str]:
    refuse_repeated_flavors(flavors)
    return flavors


Flavors = Annotated[
    list[DnsLabel],
    Field(max_length=MAX_FLAVORS),
    BeforeValidator(_as_list, json_schema_input_type=DnsLabel | list[DnsLabel]),
    AfterValidator(_each_flavor_once),
]
Queues = Annotated[
    list[DnsLabel],
    Field(min_length=1, max_length=MAX_QUEUES),
    BeforeValidator(_as_list, json_schema_input_type=DnsLabel | list[DnsLabel]),
    AfterValidator(_each_once),
]
AfterItem = Annotated[
    After, BeforeValidator(lambda value: {"job": value} if isinstance(value, str) else value, JobName | After)
]


class TemplateMetadata(Model):
    labels: Labels = Field(default_factory=dict)
    annotations: Annotations = Field(default_factory=dict)


class WorkloadTemplate(Model):
    """A strategic merge patch for the operator's object. It has no field for that object's kind, name or namespace."""

    metadata: TemplateMetadata = Field(default_factory=TemplateMetadata)
    spec: Manifest = Field(default_factory=dict)


class JobSpec(Model):
    queue: Queues = Field(description="A queue, or several with one namespace. The first that can start it does.")
    flavors: Flavors = Field(default_factory=list, description="In order of preference. Default: the queue's.")
    priority: Priority = PRIORITIES["normal"]
    user: User | None = Field(None, description="Whose job it is. Default: the author of the commit that added it.")
    run: Run = Field(1, description="Raise it to run the job again.")
    state: JobState = Field(
        "active", description="held: do not start. paused: end the attempt, and wait. stopped: end it."
    )
    time_limit: TimeLimit | None = Field(None, description="For each attempt. Default: the queue's.")
    resume: Resume | None = None
    not_before: ZonedTime | None = Field(None, description="It does not start before this time, which needs a zone.")
    preemptible: bool = Field(True, description="false: never evicted, so it starts only within a guarantee.")
    retries: int = Field(0, ge=0, le=MAX_RETRIES, description="How often the whole job restarts after a failure.")
    after: list[AfterItem] = Field(default_factory=list, description="Jobs of its namespace that must end first.")
    schedule: ScheduleField | None = Field(None, description="One job for each time, as NAME-YYYYMMDD-HHMM in UTC.")
    matrix: dict[str, list[Text] | list[dict[str, Text]]] | None = Field(
        None, description="One job for each combination of the values. The values of a map go together."
    )
    max_parallel: int | None = Field(None, ge=1, description="How many trials of the matrix may run at once.")
    trial_runs: dict[JobName, Run] = Field(default_factory=dict, description="A higher run for single trials, by name.")
    trial_states: dict[JobName, JobState] = Field(
        default_factory=dict, description="The state of single trials, by name. A stopped matrix stops them all."
    )
    notify: NotifySpec | None = None
    topology: Topology | None = None
    min_available: int | None = Field(None, ge=1, description="How many pods must run for a start. Default: all.")
    framework: Literal["single", "pytorch", "tensorflow", "paddle"] = "single"
    engine: Literal["builtin", "operator"] = Field("builtin", description="operator: run it as a Kubeflow kind.")
    workload_template: WorkloadTemplate | None = None
    files: FilesField = Field(
        default_factory=list, description="Files and folders beside this file, to mount at /workspace. 1 MiB in all."
    )
    tasks: list[Task] = Field(min_length=1)

    @model_validator(mode="after")
    def _suits_its_engine(self) -> Self:
        if self.engine == "operator" and self.framework == "single":
            message = "no operator runs a single job. Set framework to pytorch, tensorflow or paddle, or remove engine"
            raise Invalid([Problem(("engine",), message)])
        if self.engine == "builtin" and self.workload_template:
            message = "workloadTemplate is for engine: operator. Set that, or use a task's podTemplate"
            raise Invalid([Problem(("workloadTemplate",), message)])
        return self


class JobMetadata(Model):
    name: JobName
    namespace: DnsLabel | None = Field(None, description="If given, it must be the queue's.")
    labels: Labels = Field(default_factory=dict)
    annotations: Annotated[dict[str, str], checked_annotations(SIMULATE)] = Field(default_factory=dict)


class JobDocument(Model):
    """A job that runs once, when its queue has room."""

    api_version: ApiVersion
    kind: Literal["Job"]
    metadata: JobMetadata
    spec: JobSpec


def job_value(document: Document) -> Manifest:
    """The document's value, with the text that was typed in the fields that reach the program."""
    tasks = dig(document.value, "spec", "tasks")
    if not isinstance(tasks, list):
        return document.value
    typed = [
        task | {key: document.as_typed(("spec", "tasks", index, key)) for key in _AS_TYPED if task.get(key) is not None}
        if isinstance(task, dict)
        else task
        for index, task in enumerate(tasks)
    ]
    spec = document.value["spec"] | {"tasks": typed}
    if spec.get("matrix") is not None:
        spec["matrix"] = document.as_typed(("spec", "matrix"))
    if spec.get("files") is not None:
        spec["files"] = document.as_typed(FILES_PATH)
    if spec.get("user") is not None:
        spec["user"] = document.as_typed(("spec", "user"))
    return document.value | {"spec": spec}


def suspicious_commands(job: Manifest) -> Iterator[Problem]:
    """The commands that are valid, and all but surely not what was meant.

    They are worth a warning, since they would fail only once their job has waited for its turn.
    """
    tasks = dig(job, "spec", "tasks")
    if not isinstance(tasks, list):
        return
    for index, task in enumerate(tasks):
        for key in ("command", "args"):
            words, path = dig(task, key), ("spec", "tasks", index, key)
            if not (isinstance(words, list) and words):
                continue
            if any(str(word).startswith(OPENING_QUOTES) for word in words):
                yield Problem(path, f"{key} has curly quotes, which reach the program as they are. Type plain ones")
            elif key == "command" and " " in str(words[0]).strip():
                advice = "Write it like [python, train.py], or [sh, -c, LINE]"
                yield Problem(path, f"no shell splits a command, so its first item is taken for one file. {advice}")
