"""`submit --queue Q -`: labels the workloads that a tool prints, and commits each in a file with its companions."""

from collections.abc import Iterable, Mapping
from typing import Any

from reconciler.commands.changes.types import Base, Change
from reconciler.commands.edit.runs import next_run
from reconciler.commands.submit.documents import JobText, file_of, jobs_in
from reconciler.commands.submit.folders import folder_for, queue_named
from reconciler.commands.submit.stream import STDIN, Item, Stream, StreamJob, config_map_references
from reconciler.model.diagnostics import first_few
from reconciler.model.errors import ReconcilerError
from reconciler.model.objects import JOB_LABEL, QUEUE_LABEL, dig
from reconciler.model.queues import Queue
from reconciler.model.users import user_key, user_of
from reconciler.specs.documents.native import RUN_ANNOTATION, STATE_ANNOTATION, USER_ANNOTATION
from reconciler.specs.folders import takes_from
from reconciler.specs.names import MAX_NAME, shortened
from reconciler.specs.problems import Path, quoted
from reconciler.specs.yaml.editing import EditError, with_field
from reconciler.specs.yaml.reading import read

_SPEC_FILE = "job.yaml"
_NAMESPACE = ("metadata", "namespace")
_ANNOTATIONS = {"run": RUN_ANNOTATION, "state": STATE_ANNOTATION, "user": USER_ANNOTATION}
_OF_TRIALS = ("trialRuns", "trialStates")


def piped_change(stream: Stream, queue_name: str, base: Base) -> Change:
    """The change that adds the stream's jobs, and runs again those of them that exist with other content."""
    queue = queue_named(base, queue_name)
    files: dict[str, bytes | None] = {}
    ids, notes, questions = [], [*stream.left_out, *_moved(stream, queue)], []
    for job in stream.jobs:
        ids.append(job_id := f"{queue.namespace}/{job.item.name}")
        old = _existing(base, job_id, job.item.name)
        if old and _is_unchanged(base, job, queue, old):
            again = "" if job.has_schedule else f" To run it again: reconciler rerun {job_id}"
            notes.append(f"{job_id} is there already, as it is here.{again}")
            continue
        file = old.document.file if old else ""
        if not (file and takes_from(queue, file)):
            files |= {file: None} if file else {}
            file = f"{folder_for(base, queue.name, job.item.name, [_SPEC_FILE])}/{_SPEC_FILE}"
        files[file] = _text(job, queue, _controls(base, job, job_id, old))
        notes.append(f"The spec of {job_id} is {base.full_path(file)}.")
        owner = _owner(base, job_id, old)
        if owner and user_key(owner) != user_key(base.user):
            questions.append(f"{job_id} is a job of {owner}, and would be replaced by yours.")
    return Change(f"Submit {first_few(ids, 3)}", files, jobs=ids, notes=notes, questions=questions)


def _moved(stream: Stream, queue: Queue) -> Iterable[str]:
    """A note for each other namespace that the objects state, as a chart does that was given none."""
    items = (item for job in stream.jobs for item in (job.item, *job.companions))
    stated = {str(dig(item.value, *_NAMESPACE) or queue.namespace) for item in items} - {queue.namespace}
    return (f'The queue\'s namespace "{queue.namespace}" takes the place of {quoted(each)}.' for each in sorted(stated))


def _existing(base: Base, job_id: str, name: str) -> JobText | None:
    """The document of the job of this name. Raises ReconcilerError if replacing its file would lose anything else."""
    file = file_of(base, job_id)
    if file is None:
        return None
    data = base.read(file) or b""
    reading, own = read(file, data), [job for job in jobs_in(file, data) if job.name == name]
    companions = sum(dig(each.value, "metadata", "labels", JOB_LABEL) == name for each in reading.documents)
    if len(own) != 1 or not reading.complete or len(reading.documents) != 1 + companions:
        raise ReconcilerError(
            f"{name} is declared in {file}, which holds more than that job. Edit that file and submit it, or give the "
            "workload another name."
        )
    return own[0]


def _path(field: str, *, is_native: bool) -> Path:
    return ("metadata", "annotations", _ANNOTATIONS[field]) if is_native else ("spec", field)


def _stated(old: JobText, field: str) -> Any:
    return dig(old.document.value, *map(str, _path(field, is_native=old.is_native)))


def _is_unchanged(base: Base, job: StreamJob, queue: Queue, old: JobText) -> bool:
    """Whether the job's file holds this already. A pipeline that submits at each commit must not repeat its runs."""
    if _stated(old, "state") == "stopped":
        return False
    file, controls = old.document.file, {field: _stated(old, field) for field in _ANNOTATIONS}
    printed_run = str(dig(job.item.value, *map(str, _path("run", is_native=job.is_native))))
    if printed_run.isdecimal() and int(printed_run) > old.run:
        return False
    if not (old.is_native or job.is_native):
        # What `stop` and `rerun` have said of single trials is no difference either.
        controls |= {field: _stated(old, field) for field in _OF_TRIALS if not dig(job.item.value, "spec", field)}
    texts = _text(job, queue, controls), base.read(file) or b""
    new, present = ([each.value for each in read(file, text).documents] for text in texts)
    return new == present


def _controls(base: Base, job: StreamJob, job_id: str, old: JobText | None) -> dict[str, Any]:
    """The job's `user`, `run` and `state`. None stands for one that stays as the tool has printed it."""
    record, specs = base.records.find(job_id), base.specs
    declared = [specs.jobs[each] for each in specs.matrices.get(job_id, (job_id,)) if each in specs.jobs]
    run = 1 + max(old.run if old else 0, record.run if record else 0)
    run = max(run, next_run(declared, base.records)) if declared else run
    printed = {field: dig(job.item.value, *map(str, _path(field, is_native=job.is_native))) for field in _ANNOTATIONS}
    is_high_enough = str(printed["run"]).isdecimal() and int(printed["run"]) >= run
    is_kept = run == 1 or is_high_enough or job.has_schedule
    state = _stated(old, "state") if old else None
    return {
        "user": None if printed["user"] else base.user or None,
        "run": None if is_kept else str(run) if job.is_native else run,
        "state": state if state in ("held", "paused") and not printed["state"] else None,
    }


def _owner(base: Base, job_id: str, old: JobText | None) -> str:
    record, declared = base.records.find(job_id), base.specs.jobs.get(job_id)
    owner = (old and old.user) or (record and user_of(record)) or (declared and base.specs.default_user(declared))
    return str(owner or "")


def _text(job: StreamJob, queue: Queue, controls: Mapping[str, Any]) -> bytes:
    """The job's file: its workload and then its companions, each as it was printed but for the labels."""
    name = job.item.name
    copies = {each: shortened(f"{each}-{name}", MAX_NAME) for each in sorted(job.shared)}
    fields: dict[Path, Any] = {("metadata", "labels", QUEUE_LABEL) if job.is_native else ("spec", "queue"): queue.name}
    fields |= {_path(field, is_native=job.is_native): value for field, value in controls.items() if value is not None}
    fields |= {path: copy for each, copy in copies.items() for path in config_map_references(job.item.value, each)}
    texts = [_with_fields(job.item, fields)]
    for item in job.companions:
        own: dict[Path, Any] = {("metadata", "labels", JOB_LABEL): name}
        if item.value["kind"] == "ConfigMap" and item.name in copies:
            own["metadata", "name"] = copies[item.name]
        texts.append(_with_fields(item, own))
    return b"---\n".join(texts)


def _with_fields(item: Item, fields: Mapping[Path, Any]) -> bytes:
    """The object's text with these fields, and with no namespace, since the queue decides that."""
    text = item.text if item.text.endswith(b"\n") else item.text + b"\n"
    try:
        for path, value in {**fields, _NAMESPACE: None}.items():
            text = with_field(STDIN, text, 0, path, value)
    except EditError as error:
        raise ReconcilerError(f"{item.title} cannot be labelled: {error.message}.") from None
    return text
