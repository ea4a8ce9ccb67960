"""Earlier commits that the records name and the clone lacks, because it is shallow or the history was rewritten."""

import logging
import threading
from collections.abc import Callable

from reconciler.git.repository import Repository
from reconciler.model.errors import Unreachable

log = logging.getLogger(__name__)


class MissingCommits:
    """Fetches each missing commit by its id. A host that has answered without it is not asked again."""

    def __init__(self, repository: Repository | None) -> None:
        self._repository = repository
        self._lock = threading.Lock()
        self._asked: set[str] = set()
        self._wanted: set[str] = set()
        self.on_wanted: Callable[[], None] | None = None
        """If set, it wakes a thread that calls `fetch_wanted`, so that no pass waits for the remote."""

    def want(self, commit: str, *, fetch: bool) -> None:
        """Ask for a commit. Without `fetch`, as while the remote is down, it is only noted."""
        with self._lock:
            if commit in self._asked:
                return
            has_failed = bool(self._wanted)
            self._asked.add(commit)
            self._wanted.add(commit)
        if self.on_wanted:
            self.on_wanted()
        elif fetch and not has_failed:
            self.fetch_wanted()

    def fetch_wanted(self) -> bool:
        """Fetch the commits that were asked for. Returns whether any has come."""
        repository, arrived = self._repository, False
        if repository is None:
            return False
        with self._lock:
            wanted = sorted(self._wanted)
        for commit in wanted:
            try:
                repository.obtain(commit)
            except Unreachable as error:
                log.warning("Cannot fetch commit %s: %s", commit[:12], error)
                break
            arrived |= repository.has(commit)
            with self._lock:
                self._wanted.discard(commit)
        return arrived
