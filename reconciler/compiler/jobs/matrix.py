"""Expands a matrix into its trials, and decides the name of each.

A trial's usual name holds only the start of its hash, so two trials may have the same one. A record holds the whole
hash, and so tells whose name it is. The other trial takes a longer name.
"""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable
from dataclasses import replace

from reconciler.compiler.declarations import Declarations, JobDeclaration
from reconciler.compiler.record_facts import RecordFacts
from reconciler.model.diagnostics import Diagnostic, error
from reconciler.model.objects import Manifest
from reconciler.model.records import Record, Records
from reconciler.specs.documents.job import job_value
from reconciler.specs.documents.matrix import (
    MAX_MATRIX_NAME,
    expand,
    long_name,
    name_too_long,
    short_name,
    trial_under,
    widest_trial,
)
from reconciler.specs.problems import Invalid, Problem
from reconciler.specs.yaml.reading import Document
from reconciler.workloads.job_template import template_of_trial

_NAME = ("metadata", "name")


def trials_of(document: Document, matrix: JobDeclaration) -> list[JobDeclaration]:
    """A declaration for each trial of a matrix. Raises Invalid."""
    value = job_value(document)
    try:
        return [
            replace(
                matrix,
                name=trial["metadata"]["name"],
                job_template=template_of_trial(document, value, trial),
                parent=matrix.name,
                trial=trial_hash,
                matrix=document,
            )
            for trial_hash, trial in expand(value)
        ]
    except Invalid as invalid:
        problems = [_for_the_matrix(each, document, value) if each.path == _NAME else each for each in invalid.problems]
        raise Invalid(problems) from None


def _for_the_matrix(problem: Problem, document: Document, value: Manifest) -> Problem:
    """A problem with a trial's name, with the length that the matrix's own name may have.

    Each kind has its own rules for names, so that length is found by trying.
    """

    def is_too_long(length: int) -> bool:
        try:
            template_of_trial(document, value, widest_trial(value, "n" * length))
        except Invalid as invalid:
            return any(each.path == _NAME for each in invalid.problems)
        return False

    most = bisect_left(range(1, MAX_MATRIX_NAME + 1), True, key=is_too_long)
    if 0 < most < len(value["metadata"]["name"]):
        return name_too_long(most)
    return Problem(_NAME, re.sub(r"at most \d+", f"at most {most}", problem.message)) if most else problem


def under_name(job: JobDeclaration, name: str) -> tuple[JobDeclaration, list[Diagnostic]]:
    """A trial as it is rendered under the given name, and the errors that it has under that name."""
    if name == job.name or job.matrix is None:
        return job, []
    value = job_value(job.matrix)
    try:
        job_template = template_of_trial(job.matrix, value, trial_under(name, value, job.trial))
    except Invalid as invalid:
        return replace(job, name=name, job_template=None), job.matrix.diagnostics(invalid.problems)
    return replace(job, name=name, job_template=job_template), []


class TrialNames:
    """Chooses between each trial's usual name and its longer one, by the records.

    Finished records are slow to look up, so a name that a record has decided is cached until the file changes.
    """

    def __init__(self, hash_in_git: Callable[[Record], str]) -> None:
        """`hash_in_git` finds the hash for a record that has none, in the commit that it names, or gives ""."""
        self._hash_in_git = hash_in_git
        self._decided: dict[tuple[JobDeclaration, str], str] = {}
        """The name of each trial, by its declaration and its namespace."""

    def named(
        self, job: JobDeclaration, namespace: str, records: RecordFacts
    ) -> tuple[JobDeclaration, list[Diagnostic]]:
        """The trial under the name that it goes by, and the errors that it has under that name."""
        name = self._decided.get((job, namespace)) or records.ask(self._name, job, namespace)
        if name is None:
            usual = short_name(job.parent, job.trial)
            message = (
                f"two trials would be named {usual}, and its record does not say which of them has run. "
                "Take out the value that was added last, and give it a matrix of its own"
            )
            return replace(job, name=usual, job_template=None), [error(job.file, job.line, message)]
        return under_name(job, name)

    def keep_only(self, files: Iterable[Declarations]) -> None:
        """Forget the trials that these files no longer declare."""
        if self._decided:
            jobs = {job for declared in files for job in declared.jobs}
            self._decided = {key: name for key, name in self._decided.items() if key[0] in jobs}

    def _name(self, records: Records, job: JobDeclaration, namespace: str) -> str | None:
        """The trial's name, cached if a record decides it. None if a record may be this trial's or another's."""
        key = job, namespace
        if key not in self._decided:
            short, long = short_name(job.parent, job.trial), long_name(job.parent, job.trial)
            holder = records.find(f"{namespace}/{short}")
            if holder and holder.trial == job.trial:
                self._decided[key] = short
            elif records.find(f"{namespace}/{long}"):
                self._decided[key] = long
            elif holder is None:
                return job.name
            else:
                is_own = self._is_own(holder, job)
                if is_own is None:
                    return None
                self._decided[key] = short if is_own else long
        return self._decided[key]

    def _is_own(self, record: Record, job: JobDeclaration) -> bool | None:
        """Whether the record under a trial's usual name is that trial's, or None if that is unknown.

        A record with no hash is the trial's own unless something shows otherwise.
        """
        if record.trial:
            return record.trial == job.trial
        has_namesake = job.name != short_name(job.parent, job.trial)
        if not has_namesake and job.job_template and record.digest == job.job_template.digest:
            return True
        if found := self._hash_in_git(record):
            return found == job.trial
        return None if has_namesake else True
