"""Remedies for a waiting job, each tried by making its edit in a copy of the job's file and compiling that.

So a remedy has passed every rule that the commit would meet, and what is shown is what was tried.
"""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from reconciler.analysis.remedies.search import find_remedies
from reconciler.analysis.remedies.subject import Subject, can_be_helped, document_of
from reconciler.analysis.remedies.trials import CannotEdit
from reconciler.commands.edit.controls import queues_of
from reconciler.git.specs.trees import blob_id
from reconciler.model.jobs import name_of
from reconciler.model.objects import QUEUE_LABEL
from reconciler.model.queues import Queue
from reconciler.model.remedies import Edit, Remedies, Settings
from reconciler.model.specs import Specs, Tree, Unreadable
from reconciler.model.times import Instant, format_duration
from reconciler.planning.decide import Decision
from reconciler.service.specs.source import Source
from reconciler.specs.documents.native import (
    FLAVORS_ANNOTATION,
    RESUME_ANNOTATION,
    TIME_LIMIT_ANNOTATION,
    declared_name,
)
from reconciler.specs.folders import takes_from
from reconciler.specs.kinds import is_meant_as_spec
from reconciler.specs.yaml.editing import EditError, with_field
from reconciler.specs.yaml.reading import Document, read


def remedies_for(decision: Decision, job_id: str, expected: Instant | None, source: Source) -> Remedies | None:
    """What would start a job before its `expected` start. None unless it waits. `source` gave the decision's specs."""
    if not can_be_helped(decision, job_id):
        return None
    subject = Subject(decision, job_id)
    return find_remedies(subject, _WorkloadEditor() if subject.submission else _FileEditor(subject, source), expected)


def _spec_edits(settings: Settings) -> Iterator[Edit]:
    """The settings as the fields of a Job document."""
    if settings.time_limit:
        yield Edit(("spec", "timeLimit"), format_duration(settings.time_limit))
    if settings.total_time:
        yield Edit(("spec", "resume", "totalTime"), format_duration(settings.total_time))
    if settings.flavors:
        yield Edit(("spec", "flavors"), settings.flavors)
    if settings.queues:
        yield Edit(("spec", "queue"), settings.queues if settings.queues[1:] else settings.queues[0])


def _metadata_edits(settings: Settings) -> Iterator[Edit]:
    """The settings as the annotations and the label of a native manifest, or of a live workload."""
    if settings.time_limit:
        yield Edit(("metadata", "annotations", TIME_LIMIT_ANNOTATION), format_duration(settings.time_limit))
    if settings.total_time:
        yield Edit(("metadata", "annotations", RESUME_ANNOTATION), format_duration(settings.total_time))
    if settings.flavors:
        yield Edit(("metadata", "annotations", FLAVORS_ANNOTATION), ", ".join(settings.flavors))
    if settings.queues:
        yield Edit(("metadata", "labels", QUEUE_LABEL), settings.queues[0])


class _WorkloadEditor:
    """The `Editor` of a job from outside Git. Its trials change the snapshot, and the specs stay."""

    takes_lists = False

    def may_use(self, queue: Queue) -> bool:
        return True

    def edits(self, settings: Settings) -> tuple[Edit, ...]:
        return tuple(_metadata_edits(settings))

    def specs_with(self, edits: tuple[Edit, ...]) -> Specs:
        raise CannotEdit("a job that has no file")


class _FileEditor:
    """The `Editor` of a job that Git declares."""

    def __init__(self, subject: Subject, source: Source) -> None:
        self._subject, self._source, self._file = subject, source, subject.spec.file

    @property
    def takes_lists(self) -> bool:
        return is_meant_as_spec(self._document[1].value)

    def may_use(self, queue: Queue) -> bool:
        return takes_from(queue, self._file)

    def edits(self, settings: Settings) -> tuple[Edit, ...]:
        _, document = self._document
        edits = _spec_edits(settings) if is_meant_as_spec(document.value) else _metadata_edits(settings)
        return tuple(each._replace(line=document.line(each.path)) for each in edits)

    def specs_with(self, edits: tuple[Edit, ...]) -> Specs:
        data, (index, _) = self._data, self._document
        try:
            for path, value, _ in edits:
                data = with_field(self._file, data, index, path, value if isinstance(value, str) else list(value))
        except EditError as error:
            raise CannotEdit(str(error)) from None
        tree = _EditedTree(self._source.tree(), self._file, data)
        return self._source.specs_of_edit(tree, self._subject.decision.context.records)

    @cached_property
    def _data(self) -> bytes:
        data = dict(self._source.tree().read([self._file]))[self._file]
        assert isinstance(data, bytes)
        return data

    @cached_property
    def _document(self) -> tuple[int, Document]:
        """The job's document, with its index. It is found by name, since a started job may have its line of then."""
        name, queues = name_of(document_of(self._subject.spec)), set(self._subject.queues)
        documents = enumerate(read(self._file, self._data).documents)
        named = ((index, each) for index, each in documents if declared_name(each.value) == name)
        return next((index, each) for index, each in named if queues.intersection(queues_of(each.value)))


class _EditedTree:
    """A tree in which one file has another content."""

    def __init__(self, tree: Tree, file: str, data: bytes) -> None:
        self._tree, self._file, self._data = tree, file, data
        self.revision, self.listings = tree.revision, tree.listings
        self.files: Mapping[str, str] = {**tree.files, file: blob_id(data)}

    def read(self, paths: Iterable[str]) -> Iterator[tuple[str, bytes | Unreadable]]:
        return ((path, self._data if path == self._file else data) for path, data in self._tree.read(paths))
