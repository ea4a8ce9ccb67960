"""Finds the jobs that a change alters, by comparing them as they are compiled.

A path says too little: a job is also made of its companions, its `files`, and the Sizes, Volumes and runtime that it
names, and any file that takes its name can freeze it.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from reconciler.model.diagnostics import first_few
from reconciler.model.jobs import Job
from reconciler.model.phases import FINAL
from reconciler.model.records import Records
from reconciler.model.schedules import parse_time_name
from reconciler.model.specs import Specs

_STATES = {"stopped": "stops it", "paused": "pauses it", "held": "holds it", "active": "releases it"}


class Alteration(NamedTuple):
    """What a change does to one job, or to the trials of one matrix."""

    file: str
    line: int
    subject: str
    """The id of the job or the matrix."""
    how: str
    """The rest of a sentence that starts with "this change"."""
    queues: frozenset[str]
    """The queues that the job has before the change or after it."""


@dataclass
class Comparison:
    """The compiled specs without a change and with it."""

    base: Specs
    platform: Specs
    """The base with the change's edits of the platform's files, and no others. What those do to jobs does not count."""
    head: Specs
    touched: Collection[str]
    """The spec files that the change adds, edits or deletes."""
    platform_files: Collection[str]
    """Those of them that are the platform's."""
    records: Records

    def alterations(self) -> Iterator[Alteration]:
        """What the change does to the jobs that are free of errors before it or after it."""
        for job_id in dict.fromkeys((*self.head.jobs, *self.base.jobs, *self.platform.jobs)):
            old, new = self._before(job_id), self.head.jobs.get(job_id)
            job = new or old
            if job and (how := self._how(old, new)):
                yield Alteration(job.file, job.line, job.parent or job.id, how, _queues_of(filter(None, (old, new))))
                if new and (queues := self._namesakes_queues(new, is_new=old is None)):
                    how = "takes the name of another job"
                    yield Alteration(new.file, new.line, new.parent or new.id, how, queues)

    def altered_by_the_platform(self) -> Iterator[Job]:
        """The jobs whose pods the platform's files make different, as by a Volume or by podDefaults."""
        for job_id, job in self.platform.jobs.items():
            old = self.base.jobs.get(job_id)
            if old and old.digest == job.digest and job.file not in self.touched and _objects(old) != _objects(job):
                yield job

    def _before(self, job_id: str) -> Job | None:
        """The job that the change starts from.

        While its own file stays as it is, the platform's files may freeze it, thaw it or give it another id.
        """
        old, with_platform = self.base.jobs.get(job_id), self.platform.jobs.get(job_id)
        if old is None:
            return with_platform if with_platform and with_platform.file not in self.touched else None
        is_gone = with_platform is None and job_id not in self.head.jobs
        return None if is_gone and old.file not in self.touched else old

    def _how(self, old: Job | None, new: Job | None) -> str:
        """What the change does to a job, or "" if it leaves the job as it is."""
        if old is None:
            return "edits it" if new and self.base.is_frozen(new.id) else "adds it"
        if new is None:
            return self._how_it_goes(old)
        if _own_spec(old) != _own_spec(new):
            return self._how_it_is_edited(old, new)
        with_platform = self.platform.jobs.get(new.id)
        if _objects(new) != _objects(old) and not (with_platform and _objects(new) == _objects(with_platform)):
            return "alters a Size, a Volume or a runtime that it uses"
        closed = sorted(_queues_of([new]).intersection(self._new_parents))
        if closed and not self._has_ended(new):
            return f'puts a queue below "{closed[0]}", which then takes no jobs'
        return ""

    def _has_ended(self, job: Job) -> bool:
        record = self.records.find(job.id)
        return record is not None and record.phase in FINAL and record.run >= job.run and not job.schedule

    def _how_it_goes(self, old: Job) -> str:
        if old.file in self.head.bad_files:
            return "gives its file an error, which freezes it"
        if self.head.is_frozen(old.id):
            return "freezes it, by an error in something that it uses or in a namesake"
        return "removes it" if old.file in self.touched else "removes it, since its file is no longer read"

    def _how_it_is_edited(self, old: Job, new: Job) -> str:
        if _queues_of([old]) != _queues_of([new]):
            return "gives it other queues"
        if old.state != new.state:
            return _STATES.get(new.state, "edits it")
        if new.run > old.run:
            return "runs it again"
        if old.file != new.file:
            return f"moves it here from {old.file}"
        if new.file in self.touched:
            return "edits it"
        if companions := sorted({*old.companion_files, *new.companion_files}.intersection(self.touched)):
            return f"edits its companions, in {first_few(companions, 3)}"
        return "edits what it lists under files" if old.files or new.files else "edits it"

    def _namesakes_queues(self, job: Job, *, is_new: bool) -> frozenset[str]:
        """The queues of the other jobs that go by this one's id, or by its matrix's.

        They need not be in Git: one may have been submitted, have been removed and still run, or have ended.
        """
        queues: set[str] = set()
        for key in filter(None, (job.id, job.parent)):
            record = self.records.find(key)
            if record and (is_new or record.submitted):
                queues.add(record.queue)
            if is_new:
                time = parse_time_name(key)
                queues |= self._holders.get(key, set()) | self._holders.get(time[0] if time else "", set())
        return frozenset(queues - _queues_of([job]))

    @cached_property
    def _holders(self) -> Mapping[str, set[str]]:
        """The queues of the base's jobs, matrices and schedules, and of the live trials and times, by those ids."""
        holders: dict[str, set[str]] = {}
        for job in self.base.jobs.values():
            holders.setdefault(job.parent or job.id, set()).update(_queues_of([job]))
        for record in self.records.live.values():
            if key := record.time_of or record.parent:
                holders.setdefault(key, set()).add(record.queue)
        return holders

    @cached_property
    def _new_parents(self) -> set[str | None]:
        """The queues that get their first child. That strands their jobs, so it counts in the platform's files too."""
        before = {queue.parent for queue in self.base.queues.values()}
        return {queue.parent for queue in self.head.queues.values()} - before


def _queues_of(jobs: Iterable[Job]) -> frozenset[str]:
    return frozenset(rendered.queue for job in jobs for rendered in job.renderings)


def _own_spec(job: Job) -> object:
    """What a job's own files say, less the lines that they say it on."""
    after = tuple(replace(each, line=1) for each in job.after)
    queues = [rendered.queue for rendered in job.renderings]
    return replace(job, line=1, topology_lines={}, renderings=(), after=after), queues


def _objects(job: Job) -> object:
    """What a job brings into a cluster, in each of its queues."""
    return [
        (each.objects, each.storage, each.runtime and [runtime.outline for runtime in each.runtime.declared])
        for each in job.renderings
    ]
