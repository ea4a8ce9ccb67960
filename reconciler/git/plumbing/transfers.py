"""Waiting for a Git command that talks to a remote. It may take any time, as long as it does not fall silent.

Git's progress meter shows packing, sending and indexing, but not a listing of refs or the arrival of a few large
objects. Its packet traces show those, so they go to a pipe whose bytes are noticed and thrown away.
"""

import os
import re
import select
import selectors
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

_CHUNK = 1 << 16
_LOOK_EVERY = 0.2
_PROGRESS = re.compile(
    rb"^(?:remote: )?(?:[A-Z][a-z ]+: +\d+(?:%|, done| *$)|Total \d+ \(delta|Delta compression using).*$", re.MULTILINE
)


class Trace(NamedTuple):
    descriptor: int
    environment: dict[str, str]
    """What makes Git write to it."""


@contextmanager
def packet_trace() -> Iterator[Trace]:
    """A pipe with a name, because a wrapper around ssh may close the descriptors that it inherits."""
    with tempfile.TemporaryDirectory(prefix="reconciler-") as folder:
        path = str(Path(folder).absolute() / "packets")
        os.mkfifo(path)
        # It is opened for writing too, so that it does not read as ended between two of Git's processes.
        descriptor = os.open(path, os.O_RDWR)
        try:
            yield Trace(descriptor, {"GIT_TRACE_PACKET": path, "GIT_TRACE_PACKFILE": path})
        finally:
            os.close(descriptor)


def communicate_until_silent(
    process: subprocess.Popen[bytes], stdin: bytes, trace: Trace, silence: float, on_look: Callable[[bool], None]
) -> tuple[bytes, bytes]:
    """The process's output and its errors. Raises TimeoutExpired after `silence` seconds with no sign of life.

    `on_look` is told again and again whether there has been such a sign, and may raise to end the wait.
    """
    assert process.stdin
    assert process.stdout
    assert process.stderr
    output, errors = bytearray(), bytearray()
    unfinished = {process.stdout.fileno(): output, process.stderr.fileno(): errors}
    unsent, heard_at = memoryview(stdin), time.monotonic()
    with selectors.DefaultSelector() as selector:
        selector.register(process.stdin, selectors.EVENT_WRITE)
        for descriptor in (*unfinished, trace.descriptor):
            selector.register(descriptor, selectors.EVENT_READ)
        while unfinished:
            ready = selector.select(min(_LOOK_EVERY, silence))
            on_look(bool(ready))
            if ready:
                heard_at = time.monotonic()
            elif time.monotonic() - heard_at > silence:
                raise subprocess.TimeoutExpired(process.args, silence)
            for key, _ in ready:
                if key.fileobj is process.stdin:
                    unsent = _send(key.fd, unsent)
                    if not unsent:
                        selector.unregister(process.stdin)
                        process.stdin.close()
                elif data := os.read(key.fd, _CHUNK):
                    if key.fd in unfinished:
                        unfinished[key.fd] += data
                else:
                    selector.unregister(key.fd)
                    del unfinished[key.fd]
    process.wait(silence)
    return bytes(output), _PROGRESS.sub(b"", bytes(errors).replace(b"\r", b"\n"))


def _send(descriptor: int, data: memoryview) -> memoryview:
    """Write as much as a pipe takes without blocking, and return the rest."""
    try:
        return data[os.write(descriptor, data[: select.PIPE_BUF]) :]
    except BrokenPipeError:
        return data[:0]
