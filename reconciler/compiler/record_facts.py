"""The few facts that the compiler reads from the records.

The compiler has no other access to the records, and every answer that it gets is remembered here. So compiled specs
stay right for as long as the same questions get the same answers, however much else changes in the records.
"""

from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple, TypeVar, TypeVarTuple

from reconciler.model.jobs import name_of
from reconciler.model.phases import FINAL
from reconciler.model.queues import Queue
from reconciler.model.records import Records

Answer = TypeVar("Answer")
Arguments = TypeVarTuple("Arguments")


class QueueFacts(NamedTuple):
    """The part of a queue's record that the compiler reads."""

    spec: Queue
    has_run: bool
    removed: bool


class JobFacts(NamedTuple):
    """The part of a finished job's record that the compiler reads."""

    id: str
    file: str
    parent: str
    run: int


def _remembered(
    question: Callable[["RecordFacts", *Arguments], Answer],
) -> Callable[["RecordFacts", *Arguments], Answer]:
    """Makes a method of RecordFacts remember its answers. Every method that reads the records needs this."""

    def ask(facts: "RecordFacts", /, *arguments: *Arguments) -> Answer:
        key = question, arguments
        if key not in facts._answers:
            facts._answers[key] = question(facts, *arguments)
        answer: Answer = facts._answers[key]
        return answer

    return ask


class RecordFacts:
    """Answers questions about the records. An answer should hold no more than its caller needs."""

    def __init__(self, records: Records) -> None:
        self._records = records
        self._answers: dict[tuple[Callable[..., Any], tuple[Any, ...]], Any] = {}

    def agree_with(self, records: Records) -> bool:
        """Whether other records give the same answer to every question that was asked."""
        other = RecordFacts(records)
        return all(question(other, *arguments) == answer for (question, arguments), answer in self._answers.items())

    @_remembered
    def ask(self, question: Callable[..., Answer], *arguments: object) -> Answer:
        """The result of `question(records, *arguments)`, for a question that also needs Git's history."""
        return question(self._records, *arguments)

    @_remembered
    def queues(self) -> Mapping[str, QueueFacts]:
        """Every recorded queue, by name."""
        return {name: QueueFacts(each.spec, each.has_run, each.removed) for name, each in self._records.queues.items()}

    @_remembered
    def last_good(self) -> Mapping[str, Mapping[str, Any]]:
        """The last good spec of each platform document that keeps one, by kind and name. Each has a `file`."""
        return {"Flavor": self._records.summary.flavors, "Reservation": self._records.summary.reservations}

    @_remembered
    def cluster_names(self) -> frozenset[str]:
        return frozenset(self._records.summary.clusters)

    @_remembered
    def file_of_size(self, name: str) -> str:
        """The team's file that a Size was last found in, or "" if there is none."""
        return self._records.summary.team_sizes.get(name, "")

    @_remembered
    def file_of(self, job_id: str) -> str:
        """The file of a live or finished job or of a schedule, or "" if it has no record."""
        record = self._records.summary.schedules.get(job_id) or self._records.find(job_id)
        return record.file if record else ""

    @_remembered
    def progress_of(self, job_id: str, run: int) -> Literal["new", "started", "ended"]:
        """How far a run of a job has come. One that waits for its first attempt is new."""
        record = self._records.find(job_id)
        if record is None or record.run < run:
            return "new"
        return "ended" if record.phase in FINAL else "started" if record.has_reached(run, 1) else "new"

    @_remembered
    def live_files_named(self, names: frozenset[str]) -> Mapping[str, str]:
        """The file of each live job that has one of these names, by id."""
        return {job_id: record.file for job_id, record in self._records.live.items() if name_of(job_id) in names}

    @_remembered
    def live_files_among(self, files: frozenset[str]) -> Mapping[str, str]:
        """The file of each live job that lies in one of these files, by id."""
        if not files:
            return {}
        return {job_id: record.file for job_id, record in self._records.live.items() if record.file in files}

    @_remembered
    def companion_files(self) -> Mapping[str, tuple[str, ...]]:
        """The files that hold the companions of each live job that has any, by id."""
        return {job_id: each.companion_files for job_id, each in self._records.live.items() if each.companion_files}

    @_remembered
    def finished(self, name: str) -> list[JobFacts]:
        """The finished jobs of that name, in every namespace."""
        records = self._records.finished.named(name).values()
        return [JobFacts(each.id, each.file, each.parent, each.run) for each in records]

    @_remembered
    def was_unreadable(self, file: str, blob: str) -> bool:
        """Whether the last pass already found this version of the file, and could not read it."""
        return self._records.summary.unreadable.get(file) == blob
