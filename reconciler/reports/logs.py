"""Logs, for people and as JSON. Both are made a line at a time, since a log may not fit in memory."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain, pairwise

import orjson

from reconciler.model.views import KeptCopy, Line, Writer
from reconciler.reports.parts import VERSION
from reconciler.reports.text import plain


def line_text(line: Line) -> str:
    return plain(f"[{line.writer.pod}/{line.writer.container}] {line.text.expandtabs()}")


def line_json(line: Line) -> str:
    return orjson.dumps(line.writer._asdict() | {"time": line.time or None, "text": line.text}).decode()


def logs_json(
    job_id: str,
    lines: Iterable[Line],
    has_next_page: Callable[[], bool],
    may_be_rotated: Iterable[Writer],
    kept: Mapping[Writer, KeptCopy],
) -> Iterator[str]:
    """The JSON document of `logs`, a line at a time. The last three arguments are read once the lines have been."""
    yield f'{{"version": {VERSION}, "id": {orjson.dumps(job_id).decode()}, "lines": ['
    for line, following in pairwise(chain(map(line_json, lines), [None])):
        yield f"  {line}," if following else f"  {line}"
    rotated = orjson.dumps([{"pod": each.pod, "container": each.container} for each in may_be_rotated]).decode()
    copies = [
        {"pod": each.pod, "container": each.container, "cut": copy.is_cut, "mayEndEarly": copy.may_end_early}
        for each, copy in kept.items()
    ]
    more = orjson.dumps(has_next_page()).decode()
    yield f'], "hasNextPage": {more}, "mayBeRotated": {rotated}, "kept": {orjson.dumps(copies).decode()}}}'
