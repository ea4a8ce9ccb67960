"""Looks up what the entries of a job's `files` stand for, without reading any content."""

import posixpath
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from reconciler.compiler.confinement import paths_refusal
from reconciler.compiler.declarations import JobDeclaration
from reconciler.model.diagnostics import Diagnostic, error
from reconciler.model.files import MAX_BYTES, MAX_FILES, ListedFile, Refused
from reconciler.model.queues import Queue
from reconciler.model.specs import Listings
from reconciler.specs.documents.files import FileEntry
from reconciler.specs.problems import quoted

_ITEM = 40
"""The bytes that naming a file takes in a pod, beside its path and its key."""


@dataclass(frozen=True, eq=False)
class Found:
    """What one list of entries stands for."""

    spec_file: str
    lines: dict[ListedFile, int] = field(default_factory=dict)
    """Each file, with the line of the first entry that brings it."""
    errors: tuple[Diagnostic, ...] = ()
    size: int = 0
    names_size: int = 0
    """The bytes that each pod template takes to name the files."""

    def in_workspace(self, path: str) -> str:
        """A path from the root of the specs, as one from the folder of the spec."""
        return path.removeprefix(posixpath.join(posixpath.dirname(self.spec_file), ""))

    def error(self, line: int, refused: Refused) -> Diagnostic:
        return error(self.spec_file, line, f"{quoted(self.in_workspace(refused.path))} {refused.why}")

    def outside_of(self, queues: Sequence[Queue]) -> Iterator[Diagnostic]:
        """An error for the first file of each entry that lies outside a queue's `permissions.paths`."""
        reported = set()
        for file, line in self.lines.items():
            for queue in queues:
                if line not in reported and (refusal := paths_refusal(queue, file.path, "files")):
                    reported.add(line)
                    why = f"is outside the team's paths: {refusal}. Have it added to permissions.paths"
                    yield self.error(line, Refused(file.path, why))


class Finder:
    """Finds the files of each job in one tree. Jobs that list the same, as trials do, get the same object."""

    def __init__(self, listings: Listings, specs: Collection[str] = ()) -> None:
        """`specs` are the files that no job may list."""
        self._listings, self._specs = listings, specs
        self._found: dict[tuple[str, tuple[FileEntry, ...]], Found] = {}

    def of(self, job: JobDeclaration) -> Found | None:
        """None for a job that lists nothing, or has errors."""
        if not (job.job_template and job.job_template.files):
            return None
        key = job.file, job.job_template.files
        if key not in self._found:
            self._found[key] = self._find(*key)
        return self._found[key]

    def size_for(self, job: JobDeclaration) -> int:
        """The bytes that its files add to a job. Each trial counts, as each gets a ConfigMap of its own."""
        found = self.of(job)
        if not (found and job.job_template):
            return 0
        return found.size + found.names_size * job.job_template.pod_templates * len(job.queues)

    def _find(self, spec_file: str, entries: Sequence[FileEntry]) -> Found:
        place, errors, size = Found(spec_file), [], 0
        lines: dict[ListedFile, int] = {}
        for entry in entries:
            path = posixpath.join(posixpath.dirname(spec_file), entry.path)
            listing = self._listings.of(path) or Refused(path, _why_missing(entry.path))
            if isinstance(listing, Refused):
                errors.append(place.error(entry.line, listing))
                continue
            if refused := next(filter(None, (self._refusal(place, file) for file in listing)), None):
                errors.append(place.error(entry.line, refused))
            new = [file for file in listing if file not in lines]
            lines |= dict.fromkeys(new, entry.line)
            size += sum(file.size for file in new)
            if size > MAX_BYTES or len(lines) > MAX_FILES:
                limit = "1 MiB" if size > MAX_BYTES else f"{MAX_FILES:,}"
                why = f"takes the job's files past {limit}, the most in all. Put some in an image or a volume"
                errors.append(place.error(entry.line, Refused(path, why)))
                break
        if errors:
            return Found(spec_file, errors=tuple(errors))
        return Found(spec_file, lines, size=size, names_size=sum(2 * len(file.path) + _ITEM for file in lines))

    def _refusal(self, place: Found, file: ListedFile) -> Refused | None:
        if file.path in self._specs:
            return Refused(file.path, "is a spec, so it cannot be one of a job's files. Move it, or do not list it")
        if place.in_workspace(file.path).startswith(".."):
            return Refused(file.path, "starts with two dots, and Kubernetes keeps such names for itself. Rename it")
        return None


def _why_missing(entry: str) -> str:
    if "\\" in entry:
        return "does not exist beside this file. Write a path with forward slashes"
    if any(char in entry for char in "*?["):
        return "does not exist beside this file, and patterns are not expanded. Name each file, or their folder"
    if "," in entry:
        return "does not exist beside this file. Write several like [train.py, conf/]"
    return "does not exist beside this file, or is an empty folder. Commit it, or fix the name"
