"""What `submit` needs to know of the jobs in a file that may have mistakes. Finding those is left to the plan."""

from typing import Any, NamedTuple

from reconciler.commands.changes.types import Base
from reconciler.model.objects import QUEUE_LABEL, dig
from reconciler.specs.documents.files import ANNOTATION_PATH, FILES_PATH, stated_files
from reconciler.specs.documents.native import RUN_ANNOTATION, USER_ANNOTATION, declared_name
from reconciler.specs.fields import API_VERSION
from reconciler.specs.problems import Path
from reconciler.specs.yaml.reading import Document, scan


class JobText(NamedTuple):
    """A Job, or a native manifest with a queue's label."""

    index_in_file: int
    document: Document
    name: str
    queue: str
    """The first queue that it names."""
    is_native: bool

    @property
    def user_path(self) -> Path:
        return ("metadata", "annotations", USER_ANNOTATION) if self.is_native else ("spec", "user")

    @property
    def user(self) -> Any:
        return self.document.as_typed(self.user_path)

    @property
    def run(self) -> int:
        """The run that it asks for, or 1 if that cannot be made out."""
        path = ("metadata", "annotations", RUN_ANNOTATION) if self.is_native else ("spec", "run")
        typed = self.document.as_typed(path)
        return int(typed) if isinstance(typed, str) and typed.isdecimal() else 1

    @property
    def files_line(self) -> int:
        return self.document.line(ANNOTATION_PATH if self.is_native else FILES_PATH)

    @property
    def files(self) -> list[str]:
        """The sound entries of its `files`, each a plain path below its folder."""
        return stated_files(self.document)

    def id_in(self, base: Base) -> str:
        """Its id, or its name alone if the default branch lacks its queue."""
        queue = base.specs.queues.get(self.queue)
        return f"{queue.namespace}/{self.name}" if queue else self.name


def jobs_in(file: str, data: bytes) -> list[JobText]:
    jobs = []
    for index, document in enumerate(scan(file, data).documents):
        value = document.value
        is_native = (value.get("apiVersion"), value.get("kind")) != (API_VERSION, "Job")
        queue = dig(value, "metadata", "labels", QUEUE_LABEL) if is_native else dig(value, "spec", "queue")
        queue, name = queue[0] if isinstance(queue, list) and queue else queue, declared_name(value)
        if isinstance(queue, str) and isinstance(name, str):
            jobs.append(JobText(index, document, name, queue, is_native))
    return jobs


def file_of(base: Base, job_id: str) -> str | None:
    """The file that declares a job or a matrix on the default branch, with or without errors."""
    specs = base.specs
    for each in (job_id, *specs.matrices.get(job_id, ())):
        if file := specs.jobs[each].file if each in specs.jobs else specs.frozen.get(each):
            return file
    return None
