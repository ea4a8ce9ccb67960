"""What `run` knows of the web pages. They build on this package, so the command line hands them in."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, NamedTuple, Protocol

if TYPE_CHECKING:
    from aiohttp import web


class CloneState(NamedTuple):
    """What the pages must know to read the loop's clone, which they never fetch into themselves."""

    simulated: bool
    """The loop writes the simulation's status branch."""
    fetched_at: int | None
    """When the loop last fetched the specs. None if it has not yet."""
    outage: bool
    """Its last attempt failed."""


class Pages(Protocol):
    """Web pages that follow the loop. Nothing here may wait for them, or raise for their sake."""

    def add_to(self, app: "web.Application") -> None:
        """Answer every path that the application's earlier routes leave."""

    def following(self, state: Callable[[], CloneState | None]) -> AbstractContextManager[object]:
        """Keep the pages current within the context. The state is None until there is something to say."""

    def wake(self) -> None:
        """Note that the clone may have new commits."""
