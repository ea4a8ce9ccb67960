"""The matrix values of trials. They may be arguments, so no record has them, and they are read from the specs."""

from collections.abc import Iterable, Mapping

from reconciler.model.jobs import Job, name_of
from reconciler.model.objects import dig
from reconciler.model.records import Record
from reconciler.model.specs import Tree
from reconciler.specs.documents.job import job_value
from reconciler.specs.documents.matrix import long_name, short_name, trial_values
from reconciler.specs.yaml.reading import read


def values_of(jobs: Iterable[Job | Record], tree: Tree) -> dict[str, Mapping[str, str]]:
    """The values of each of these jobs that is a trial which the tree still declares, by id."""
    trials = [job for job in jobs if job.parent and job.file in tree.files]
    declared = {
        file: _by_name(file, data) for file, data in tree.read({job.file for job in trials}) if isinstance(data, bytes)
    }
    found = {}
    for job in trials:
        name = short_name(name_of(job.time_of), job.trial) if job.time_of else name_of(job.id)
        for trial, values in declared.get(job.file, {}).get(name, ()):
            # A record of the first release has no hash.
            if job.trial in (trial, ""):
                found[job.id] = values
    return found


def _by_name(file: str, data: bytes) -> dict[str, list[tuple[str, Mapping[str, str]]]]:
    """The hash and the values of the file's trials, under each name that they may have."""
    found: dict[str, list[tuple[str, Mapping[str, str]]]] = {}
    for document in read(file, data).documents:
        name = dig(document.value, "metadata", "name")
        if isinstance(name, str) and dig(document.value, "spec", "matrix") is not None:
            for trial, values in trial_values(job_value(document)).items():
                for form in (short_name, long_name):
                    found.setdefault(form(name, trial), []).append((trial, values))
    return found
