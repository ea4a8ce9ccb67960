"""Reads from Git the spec that each edited job's run started with, and puts it in the place of the edited one."""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from reconciler.compiler.declarations import Companion, Declarations, JobDeclaration
from reconciler.compiler.file import declarations_of
from reconciler.compiler.files.reading import with_its_files
from reconciler.compiler.jobs.matrix import under_name
from reconciler.compiler.jobs.rendering import Scope, as_started, scope_of
from reconciler.model.containment import contain
from reconciler.model.errors import ReconcilerError
from reconciler.model.jobs import Job, name_of, namespace_of
from reconciler.model.records import Record, Records
from reconciler.model.specs import Specs, Tree
from reconciler.planning.lifecycle.attempts.runs import has_run, is_edited
from reconciler.specs.documents.matrix import long_name, short_name

log = logging.getLogger(__name__)

_Candidate = tuple[JobDeclaration, list[Companion]]
"""A declaration and companions that may together be the spec that a run started with."""


class StartedSpecs:
    """Gives each edited job the spec that its run started with.

    It is asked on every pass, so it caches what it has read for as long as a run needs it.
    """

    def __init__(self, tree_at: Callable[[str], Tree | None]) -> None:
        """`tree_at` gives the spec files of a commit, or None if that commit cannot be had."""
        self._tree_at = tree_at
        self._commits: dict[str, _Commit] = {}
        self._declared: Specs | None = None
        self._found: dict[tuple[str, str], Job | None] = {}
        """By job id and the digest that its run started with. None: no such spec can be rendered."""
        self._result: Specs | None = None

    def applied_to(self, declared: Specs, tree: Tree, records: Records) -> Specs:
        """The specs of `tree` with each edited job as its run started. One that cannot be found stays as declared."""
        started = (record for record in records.live.values() if record.attempts or record.time_of)
        edited = {(each.id, each.digest): each for each in started if _to_look_up(each, declared)}
        if declared is not self._declared:
            self._declared, self._found, self._result = declared, {}, None
        if self._result is None or edited.keys() != self._found.keys():
            self._result = self._update(declared, tree, edited)
        return self._result

    def _update(self, declared: Specs, tree: Tree, edited: dict[tuple[str, str], Record]) -> Specs:
        """Look for the specs of newly edited jobs, forget those that no run needs, and return the result."""
        wanted = {revision for record in edited.values() for revision in _revisions(record)}
        self._commits = {revision: commit for revision, commit in self._commits.items() if revision in wanted}
        self._found = {key: job for key, job in self._found.items() if key in edited}
        scope = scope_of(declared.queues, declared.shared)
        for key in edited.keys() - self._found.keys():
            record = edited[key]
            job = _to_look_up(record, declared)
            assert job is not None
            try:
                self._found[key] = self._find(job, record, declared, scope, tree)
            except ReconcilerError as error:
                # Nothing is kept of a read that failed, so the next pass tries again.
                log.warning("%s: cannot read the spec that run %d started with: %s", record.id, record.run, error)
            except Exception as error:
                # The job then waits with SpecChanged if it is due a further attempt.
                contain(error, record.id)
                self._found[key] = None
        jobs: dict[str, Job] = {}
        templates: dict[str, Job] = {}
        for key, job in self._found.items():
            record = edited[key]
            if job is None or (record.time_of and job.render_at is None):
                continue
            if record.time_of or job.schedule:
                templates[record.id] = job
            else:
                jobs[record.id] = job
        if templates:
            declared = replace(declared, earlier_specs=templates)
        return replace(declared, jobs={**declared.jobs, **jobs}) if jobs else declared

    def _find(self, job: Job, record: Record, declared: Specs, scope: Scope, tree: Tree) -> Job | None:
        """The job with the spec that has its record's digest, from the first commit that holds one."""
        for revision in _revisions(record):
            if revision not in self._commits:
                earlier = self._tree_at(revision)
                if earlier is None:
                    continue
                self._commits[revision] = _Commit(earlier)
            for declaration, companions in self._commits[revision].candidates(job, record, tree):
                if found := as_started(job, record.digest, declaration, companions, declared.queues, scope):
                    return replace(found, revision=revision)
        return None


def _to_look_up(record: Record, declared: Specs) -> Job | None:
    """The declared job whose earlier spec a record needs, if it needs one.

    For a time of a schedule, that is its template. If the document no longer has that, another of its jobs stands in.
    """
    if not record.time_of:
        job = declared.jobs.get(record.id)
        # A job that has got a schedule since takes up no higher `run`.
        return job if job and is_edited(replace(job, run=1) if job.schedule else job, record) else None
    key = short_name(record.time_of, record.trial) if record.trial else record.time_of
    job = declared.jobs.get(key) or declared.jobs.get(
        f"{namespace_of(key)}/{long_name(name_of(record.time_of), record.trial)}"
    )
    if job and job.schedule:
        return job if job.digest != record.digest and has_run(record) else None
    ids = (record.time_of, *declared.matrices.get(record.time_of, ())[:1])
    other = next(filter(None, map(declared.jobs.get, ids)), None)
    return other and replace(other, id=key, trial=record.trial, parent=record.time_of if record.trial else "")


def _revisions(record: Record) -> list[str]:
    """The commits that may hold the record's spec. The second is the last one that changed its file."""
    return [revision for revision in dict.fromkeys((record.revision, record.commit)) if revision]


def _concerns(declared: Declarations, name: str) -> bool:
    """Whether a file declares the job or matrix of this name, or a companion of it."""
    jobs = (job.parent or job.name for job in declared.jobs)
    return name in jobs or any(each.job == name for each in declared.companions)


class _Commit:
    """An earlier commit, of which only the files that may concern an edited job are parsed."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._files: dict[str, Declarations] = {}
        self._jobs: dict[str, list[JobDeclaration]] = {}

    def candidates(self, job: Job, record: Record, present: Tree) -> Iterator[_Candidate]:
        """Each way in which this commit may declare the job.

        Those in its known files come first, being cheap to find.
        """
        self._parse({job.file, record.file, *job.companion_files, *record.companion_files})
        yield from self._parsed_candidates(job, record)
        # A record names the file that its job lies in now, which may not be where it was then.
        name = name_of(job.parent or job.id).encode()
        changed = [path for path, blob in self._tree.files.items() if present.files.get(path) != blob]
        texts = ((path, data) for path, data in self._tree.read(changed) if isinstance(data, bytes) and name in data)
        # That commit may hold files that were refused for their size, so only those that declare the job are expanded.
        outlines = ((path, declarations_of(path, "", data, expand=False)) for path, data in texts)
        self._parse([path for path, outline in outlines if _concerns(outline, name.decode())])
        yield from self._parsed_candidates(job, record)

    def _parsed_candidates(self, job: Job, record: Record) -> Iterator[_Candidate]:
        """The candidates in the files that have been parsed so far."""
        labelled = [each for file in self._files.values() for each in file.companions if each.job == job.name]
        labelled = [each for each in labelled if each.namespace in (None, job.namespace)]
        # A job of the same name in another namespace may have companions too.
        recorded = [each for each in labelled if each.file in record.companion_files]
        for declaration in self._jobs.get(job.name, ()):
            named, _ = under_name(declaration, job.name)
            lists_files = named.job_template and named.job_template.files
            if whole := with_its_files(named, self._tree.listings) if lists_files else named:
                yield whole, recorded
                yield whole, labelled

    def _parse(self, paths: Iterable[str]) -> None:
        unread = sorted(path for path in paths if path in self._tree.files and path not in self._files)
        for path, data in self._tree.read(unread):
            self._files[path] = declarations_of(path, self._tree.files[path], data)
            for job in self._files[path].jobs:
                # Which of its two names a trial goes by depends on the records.
                names = [form(job.parent, job.trial) for form in (short_name, long_name) if job.trial]
                for name in names or [job.name]:
                    self._jobs.setdefault(name, []).append(job)
