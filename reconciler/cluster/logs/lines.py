"""Splits a container's log into lines, as it comes from its node or from its kept copy."""

import contextlib
from collections.abc import Generator, Iterable

from reconciler.cluster.api import LogApi
from reconciler.cluster.logs.containers import Container
from reconciler.cluster.logs.kept import KeptLog, read_text
from reconciler.cluster.logs.tails import without_old_frames
from reconciler.model.views import Line, Writer

MAX_LINE_BYTES = 2**16
"""A longer line is cut, so that a log with no line breaks cannot fill the memory."""


def read_live(
    api: LogApi, container: Container, *, follow: bool = False, tail: int | None = None, since: str = ""
) -> Generator[Line, None, None]:
    """Yields the lines of a container's log. While it is followed, a line also comes before it is finished."""
    pieces = api.log(container.pod, container.writer.container, follow=follow, tail=tail, since=since)
    with contextlib.closing(pieces):
        yield from split_lines(container.writer, pieces, is_growing=follow and not container.ended)


def read_kept(api: LogApi, log: KeptLog, writer: Writer, *, tail: int | None = None, since: str = "") -> list[Line]:
    """Returns the kept lines of a container: all from a time on, or the last `tail`."""
    lines = split_lines(writer, [read_text(api, log, writer.container)], is_growing=False)
    wanted = [line for line in lines if line.time >= since]
    return wanted if tail is None else wanted[max(0, len(wanted) - tail) :]


def split_lines(writer: Writer, pieces: Iterable[bytes], *, is_growing: bool) -> Generator[Line, None, None]:
    """Yields the lines in the pieces. If the log `is_growing`, the text after its last line break is unfinished."""
    rest = b""
    for piece in pieces:
        *lines, rest = (rest + piece).split(b"\n")
        rest = _shortened(rest)
        yield from (_line(writer, _shortened(line)) for line in lines)
        # Until its time has come whole, a line cannot be told from one that was shown.
        if is_growing and b" " in rest:
            yield _line(writer, without_old_frames(rest))._replace(is_unfinished=True)
    if rest and not is_growing:
        yield _line(writer, rest)


def _shortened(line: bytes) -> bytes:
    """Returns a line that is at most one byte too long. A progress bar keeps its end, and any other its beginning."""
    return without_old_frames(line)[: MAX_LINE_BYTES + 1] if len(line) > MAX_LINE_BYTES else line


def _line(writer: Writer, data: bytes) -> Line:
    time, _, text = data[:MAX_LINE_BYTES].decode(errors="replace").removesuffix("\r").partition(" ")
    if not time[:1].isdigit():
        # The kubelet writes its own complaints into the log, with no time.
        time, text = "", f"{time} {text}"
    return Line(writer, time, f"{text} [cut]" if len(data) > MAX_LINE_BYTES else text)
