"""Remembers the jobs whose step or record has raised an exception, so that the next passes leave them as they are."""

from collections.abc import Callable
from dataclasses import replace

from reconciler.model.containment import SetAside
from reconciler.model.snapshot import Snapshot


class SetAsideJobs:
    """Each job is set aside for a while, and is then tried again."""

    def __init__(self, clock: Callable[[], int]) -> None:
        self._clock = clock
        self._jobs: dict[str, tuple[str, int]] = {}
        """The cause of each, and when it is tried again, by id. Other threads may add to it."""

    def add(self, job_id: str, cause: str, seconds: int) -> None:
        self._jobs[job_id] = cause, self._clock() + seconds

    def added_to(self, snapshot: Snapshot) -> Snapshot:
        """Returns the snapshot with the jobs that are set aside now, and forgets the others."""
        jobs = []
        for job_id, (cause, until) in sorted(self._jobs.copy().items()):
            if self._clock() < until:
                jobs.append(SetAside("", cause, job=job_id))
            else:
                del self._jobs[job_id]
        return replace(snapshot, set_aside=(*snapshot.set_aside, *jobs)) if jobs else snapshot
