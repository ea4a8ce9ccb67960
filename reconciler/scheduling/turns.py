"""Whose turn it is: each queue competes with its next job, and the winner is chosen again after every admission."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

from reconciler.scheduling.board import Board
from reconciler.scheduling.lines import Entry, Line, Orders, lines_of
from reconciler.scheduling.shares import Shares
from reconciler.scheduling.state import Option, State, Waiting


class Turns:
    """A job with several queues has a turn in each, in the order of its list.

    A line waits at such a job until it has been tried in the queues that it prefers, so it jumps no line.
    """

    def __init__(self, state: State, board: Board, orders: Orders, dismiss: Callable[[Line, Entry], bool]) -> None:
        """`dismiss` may settle a job behind a blocked one out of turn, if its turn could change nothing."""
        self._state, self._board, self._dismiss = state, board, dismiss
        self.lines = lines_of(state.tree.queues, state.waiting, board.now, orders)
        self.settled: set[str] = set()
        self._tried: dict[str, int] = {}
        self._keys: dict[str, Any] = {}
        self._paths: dict[str, tuple[float, ...]] = {}
        self._parked: set[str] = set()

    def __iter__(self) -> Iterator[tuple[Waiting, Option]]:
        """The caller adds each job that it has decided on to `settled`."""
        for name in self.lines:
            self._refresh(name)
        while self._keys:
            # If every line waits for another, the best of them goes anyway.
            ready = self._keys.keys() - self._parked if self._parked else self._keys
            job = self.lines[min(ready or self._keys, key=self._keys.__getitem__)].entries[-1].job
            tried = self._tried.get(job.id, 0)
            self._tried[job.id] = tried + 1
            yield job, job.options[tried]
            for option in job.options:
                self._refresh(option.queue)

    def use_changed(self, *queues: str) -> None:
        tree = self._state.tree
        roots = {tree.chain(name)[-1].name for name in queues if tree.chain(name)}
        for name in list(self._keys):
            if tree.chain(name)[-1].name in roots:
                self._paths.pop(name, None)
                self._refresh(name)

    @cached_property
    def _resuming(self) -> dict[str, list[Waiting]]:
        """Such a job may stand behind a blocked one, so its whole line goes ahead until it has had its turn."""
        resuming: dict[str, list[Waiting]] = {}
        for job in (job for job in self._state.waiting if self._board.now < job.resumes_until):
            for option in job.options:
                resuming.setdefault(option.queue, []).append(job)
        return resuming

    @cached_property
    def _shares(self) -> Shares:
        return Shares(self._state, self._board.kept, self._board.now)

    def _refresh(self, name: str) -> None:
        line = self.lines[name]
        entries = line.entries
        if line.blocker and all(self._dismiss(line, entry) for entry in line.sorts):
            entries.clear()
        while entries and (entries[-1].job.id in self.settled or (line.blocker and self._dismiss(line, entries[-1]))):
            entries.pop()
        self._parked.discard(name)
        if not entries:
            self._keys.pop(name, None)
            return
        job, option, _ = entries[-1]
        if job.options[self._tried.get(job.id, 0) % len(job.options)].queue != name:
            self._parked.add(name)
        self._keys[name] = self._key(line, job, option) if len(self.lines) > 1 else ()

    def _key(self, line: Line, job: Waiting, option: Option) -> tuple[Any, ...]:
        if (path := self._paths.get(option.queue)) is None:
            path = self._paths[option.queue] = self._shares.path(option.queue)
        borrows = self._board.kept.guaranteed(option.queue, option.gang.requests) is None
        resumes = any(each.id not in self.settled for each in self._resuming.get(option.queue, ()))
        return borrows, -line.queue.priority, not resumes, path, job.first_seen, job.id, option.queue
