"""What `run` and its worker send each other, pickled, over a socket that only the two of them hold."""

from typing import NamedTuple

from reconciler.ui.reading import Options
from reconciler.ui.site import Response


class Setup(NamedTuple):
    """The first message to a worker. It is no command line, since a repository's URL may hold a password."""

    repo: str
    ref: str | None
    options: Options
    gc_thresholds: tuple[int, int, int]


class Wanted(NamedTuple):
    """Asks the worker what is at an address. The only other thing that it is sent is a CloneState."""

    address: str


class Rendered(NamedTuple):
    """The worker's answer to Wanted."""

    address: str
    version: str
    """The version of the reading that it was rendered from."""
    response: Response


class Latest(NamedTuple):
    """The version of the worker's newest reading. It is empty while there is none."""

    version: str


class Logged(NamedTuple):
    """A line for the log of `run`, which knows the format to write it in."""

    level: int
    text: str
