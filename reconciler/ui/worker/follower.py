"""Reads the clone that the loop of `run` keeps current."""

from reconciler.git.status.branch import StatusBranch
from reconciler.model.errors import Unreachable
from reconciler.service.daemon.pages import CloneState
from reconciler.ui.reader import Reader


class Follower(Reader):
    """A reader that never fetches. So it needs no credentials, and takes no lock that a push would wait for."""

    def __init__(self, repo: str, ref: str | None, state: CloneState) -> None:
        super().__init__(repo, ref, simulated=state.simulated)
        self.state = state
        """What the loop last said. Any thread may replace it."""
        self._clone.is_read_only = True
        # The loop fetches the commits that the records name.
        self._source.missing_commits.on_wanted = lambda: None

    def _fetch(self) -> tuple[StatusBranch, bool]:
        state = self.state
        self._fetched_at = state.fetched_at
        self._source.outage = Unreachable("the reconciler cannot fetch from Git") if state.outage else None
        with self._lock:
            self._source.refresh()
            named = self._source.status_branch(simulated=state.simulated)
        assert named is not None
        return self._branches.setdefault(named.name, named), state.simulated
