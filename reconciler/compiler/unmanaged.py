"""Warns of a job that names an object which is committed, but which this product does not create.

Whoever commits a ConfigMap beside a job expects it to be applied. Without a word, the job would start and never run.
"""

from collections.abc import Iterable, Iterator

from reconciler.compiler.declarations import Files
from reconciler.model.diagnostics import Diagnostic, warning
from reconciler.model.jobs import Job
from reconciler.model.objects import JOB_LABEL


def unmanaged_warnings(files: Files, jobs: Iterable[Job]) -> Iterator[Diagnostic]:
    """A warning at each job for each such object. The trials of a matrix give equal ones."""
    committed: dict[tuple[str, str], dict[str | None, str]] = {}
    for file, declared in files.items():
        for each in declared.unmanaged:
            committed.setdefault((each.kind, each.name), {}).setdefault(each.namespace, file)
    if not committed:
        return
    for job in jobs:
        for kind, name in job.renderings[0].references:
            by_namespace = committed.get((kind, name), {})
            if source := by_namespace.get(job.namespace) or by_namespace.get(None):
                message = f'it names {kind} "{name}", which {source} declares and nothing here creates'
                yield warning(job.file, job.line, f"{job.parent or job.id}: {message}. {_advice(kind, job)}")


def _advice(kind: str, job: Job) -> str:
    otherwise = "another way and list its file under ignore"
    if kind == "ConfigMap" and not job.parent:
        return f'Give it the label "{JOB_LABEL}: {job.name}", or apply it {otherwise}'
    if kind == "PersistentVolumeClaim":
        return f"Declare a Volume instead, or apply it {otherwise}"
    return f"Apply it {otherwise}"
