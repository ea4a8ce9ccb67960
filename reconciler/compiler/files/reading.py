"""Reads the files that jobs list, and hands them to each job as it is rendered."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from reconciler.compiler.declarations import Companion, Files, JobDeclaration
from reconciler.compiler.files.finding import Finder, Found
from reconciler.compiler.jobs.rendering import JobOrErrors, Render, Scope
from reconciler.model.diagnostics import Diagnostic
from reconciler.model.files import JobFiles, Refused
from reconciler.model.queues import Queue
from reconciler.model.specs import Listings
from reconciler.workloads.files import File, packed

_Errors = tuple[Diagnostic, ...]


def read_files(found: Found, listings: Listings) -> JobFiles | _Errors:
    """The files with their contents, or the reasons why some cannot be read."""
    files, errors = {}, []
    for file, content in zip(found.lines, listings.read(list(found.lines)), strict=True):
        if isinstance(content, Refused):
            errors.append(found.error(found.lines[file], content))
        else:
            files[found.in_workspace(file.path)] = File(content, file.is_executable)
    return tuple(errors) or packed(files)


def with_its_files(job: JobDeclaration, listings: Listings) -> JobDeclaration | None:
    """One job of an earlier commit with the files that it had there, or None if they cannot be had."""
    found = Finder(listings).of(job)
    if found is None:
        return job
    files = found.errors or read_files(found, listings)
    return replace(job, files=files) if isinstance(files, JobFiles) else None


class FileCache:
    """Keeps what was read from one compilation to the next, so a commit costs only the files that it changes."""

    def __init__(self) -> None:
        self._packed: dict[object, JobFiles] = {}
        """By the names, ids and modes of the files."""
        self._jobs: dict[JobDeclaration, JobDeclaration] = {}

    def renderer(self, files: Files, finder: Finder, listings: Listings, render: Render) -> Render:
        """`render`, for jobs that may list files.

        All are read here, since a read that fails must fail the pass. While rendering, it would count as a job's error.
        """
        jobs = (job for declared in files.values() if declared.listed for job in declared.jobs)
        earlier, self._packed = self._packed, {}
        read: dict[Found, JobFiles | _Errors] = {}
        for found in dict.fromkeys(filter(None, map(finder.of, jobs))):
            key = tuple((found.in_workspace(file.path), file.id, file.is_executable) for file in found.lines)
            result = found.errors or self._packed.get(key) or earlier.get(key) or read_files(found, listings)
            read[found] = result
            if isinstance(result, JobFiles):
                self._packed[key] = result
        renderer = _Renderer(finder, read, render, self._jobs)
        self._jobs = renderer.jobs
        return renderer.render if read else render


@dataclass
class _Renderer:
    """Renders the jobs of one compilation with their files."""

    finder: Finder
    read: dict[Found, JobFiles | _Errors]
    inner: Render
    earlier_jobs: dict[JobDeclaration, JobDeclaration]
    jobs: dict[JobDeclaration, JobDeclaration] = field(default_factory=dict)
    """Each declaration with its files. That stays one object while they stay the same, so its rendering is reused."""
    outside: dict[tuple[Found, tuple[str, ...]], _Errors] = field(default_factory=dict)

    def render(
        self, job: JobDeclaration, queues: Sequence[Queue], scope: Scope, companions: tuple[Companion, ...]
    ) -> JobOrErrors:
        found = self.finder.of(job)
        if found is None:
            return self.inner(job, queues, scope, companions)
        if (found, job.queues) not in self.outside:
            self.outside[found, job.queues] = tuple(found.outside_of(queues))
        files = self.outside[found, job.queues] or self.read[found]
        if not isinstance(files, JobFiles):
            others = self.inner(job, queues, scope, companions)
            return (*files, *others) if isinstance(others, tuple) else files
        whole = self.earlier_jobs.get(job)
        self.jobs[job] = whole if whole and whole.files == files else replace(job, files=files)
        return self.inner(self.jobs[job], queues, scope, companions)
