"""What a job's containers have printed."""

from typing import NamedTuple


class Writer(NamedTuple):
    """The container that printed a line. The names of the fields are keys of the JSON that `logs` prints."""

    job: str
    role: str
    pod: str
    container: str


class Line(NamedTuple):
    """One line of a container's log."""

    writer: Writer
    time: str
    """When its node received it, to the nanosecond."""
    text: str
