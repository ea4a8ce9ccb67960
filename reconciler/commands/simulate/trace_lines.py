"""The lines of a trace in any format, gzipped or not. The file is read once, so it may be a pipe."""

import gzip
import io
import json
import zlib
from collections.abc import Generator
from functools import partial
from pathlib import Path

from reconciler.model.errors import ReconcilerError, UsageError

_MAX_LINE = 2**16
_GZIP = b"\x1f\x8b"

Line = tuple[int, str]
"""A line's number, counted from 1, and its text."""


def numbered_lines(path: Path) -> Generator[Line, None, None]:
    """The file's lines with their numbers. A line is never read beyond a sensible length."""
    number = 0
    try:
        with path.open("rb") as file:
            stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP) else file
            # Times and sizes are in ASCII, so what cannot be decoded changes no figure.
            text = io.TextIOWrapper(stream, json.detect_encoding(stream.peek(4)[:4]), errors="replace")
            for number, line in enumerate(iter(partial(text.readline, _MAX_LINE), ""), 1):
                if len(line) == _MAX_LINE:
                    raise ReconcilerError(f"{path}:{number}: the line is too long. Is this a trace?")
                yield number, line.strip("\ufeff\x1a\n")
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise ReconcilerError(f"{path}:{number + 1}: the gzip data is damaged or cut short. Fetch it again.") from None
    except OSError as error:
        raise UsageError(f"cannot read the trace {path}: {error.strerror}.") from None
