"""The records, as `check` reads them.

`check` gets no other access to the records, and every answer that it is given is kept here. So its result stays right
for as long as the same questions get the same answers, however much else changes in the records.
"""

from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple, TypeVar

from reconciler.model.ids import name_of
from reconciler.model.queues import Queue
from reconciler.model.records import Records

Answer = TypeVar("Answer")


class QueueFacts(NamedTuple):
    spec: Queue
    has_run: bool
    removed: bool
    former_names: tuple[str, ...]


class JobFacts(NamedTuple):
    id: str
    file: str
    parent: str
    run: int


class RecordFacts:
    def __init__(self, records: Records) -> None:
        self._records = records
        self._answers: dict[tuple[Callable[..., Any], tuple[Hashable, ...]], Any] = {}

    def ask(self, question: Callable[..., Answer], *arguments: Hashable) -> Answer:
        """The result of `question(records, *arguments)`, which should hold no more than its caller needs."""
        key = question, arguments
        if key not in self._answers:
            self._answers[key] = question(self._records, *arguments)
        answer: Answer = self._answers[key]
        return answer

    def agree_with(self, records: Records) -> bool:
        """Whether other records give the same answer to every question that was asked."""
        return all(question(records, *arguments) == answer for (question, arguments), answer in self._answers.items())

    def queues(self) -> Mapping[str, QueueFacts]:
        return self.ask(_queues)

    def cluster_names(self) -> frozenset[str]:
        return self.ask(_cluster_names)

    def file_of(self, job_id: str) -> str:
        """The file of a live or finished job, or "" if it has no record."""
        return self.ask(_file_of, job_id)

    def live_files_named(self, names: frozenset[str]) -> Mapping[str, str]:
        """The file of each live job that has one of these names, by id."""
        return self.ask(_live_files_named, names)

    def live_files_among(self, files: frozenset[str]) -> Mapping[str, str]:
        """The file of each live job that lies in one of these, by id."""
        return self.ask(_live_files_among, files) if files else {}

    def companion_files(self) -> Mapping[str, tuple[str, ...]]:
        """The files that hold the companions of each live job that has any, by id."""
        return self.ask(_companion_files)

    def finished(self, name: str) -> list[JobFacts]:
        """The finished jobs of that name, in every namespace."""
        return self.ask(_finished, name)

    def was_unreadable(self, file: str, blob: str) -> bool:
        """Whether the last pass already found this version of the file, and could not read it."""
        return self.ask(_was_unreadable, file, blob)


def _queues(records: Records) -> dict[str, QueueFacts]:
    return {
        name: QueueFacts(each.spec, each.has_run, each.removed, tuple(each.former))
        for name, each in records.queues.items()
    }


def _cluster_names(records: Records) -> frozenset[str]:
    return frozenset(records.summary.clusters)


def _file_of(records: Records, job_id: str) -> str:
    record = records.find(job_id)
    return record.file if record else ""


def _live_files_named(records: Records, names: frozenset[str]) -> dict[str, str]:
    return {job_id: record.file for job_id, record in records.live.items() if name_of(job_id) in names}


def _live_files_among(records: Records, files: frozenset[str]) -> dict[str, str]:
    return {job_id: record.file for job_id, record in records.live.items() if record.file in files}


def _companion_files(records: Records) -> dict[str, tuple[str, ...]]:
    return {job_id: record.companion_files for job_id, record in records.live.items() if record.companion_files}


def _finished(records: Records, name: str) -> list[JobFacts]:
    return [JobFacts(each.id, each.file, each.parent, each.run) for each in records.finished.named(name).values()]


def _was_unreadable(records: Records, file: str, blob: str) -> bool:
    return records.summary.unreadable.get(file) == blob
