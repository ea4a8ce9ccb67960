"""What a job's containers have printed."""

from typing import NamedTuple


class Writer(NamedTuple):
    job: str
    role: str
    pod: str
    container: str


class Line(NamedTuple):
    writer: Writer
    time: str
    """When its node received it, to the nanosecond."""
    text: str
