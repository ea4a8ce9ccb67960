"""The path of each record on the status branch, and the text of its file. docs/status-branch.md describes this format.

That text is JSON data written as block YAML. A commit may hold many thousands of records, and a YAML library spends
most of its time on types that they never have. So this writes the few forms that are needed, and builds values straight
from the C parser's events. No YAML version's rules for scalars apply: an unquoted value is text unless it is one of
JSON's numbers or words.
"""

import hashlib
import json
import re
from collections.abc import Iterator
from typing import Any

from yaml import YAMLError, events
from yaml.cyaml import CParser  # type: ignore[attr-defined]

from reconciler.model.phases import FINAL
from reconciler.model.records import Record

FORMAT = 1
DASHBOARD_STATE_FILE = "dashboard/memory.json"
_PLAIN = re.compile(r"(?!(?i:y|n|yes|no|on|off|true|false|null)\Z)[A-Za-z][\w./-]*( [\w./-]+)*", re.ASCII)
"""Matches text that needs no quotes, because every YAML reader takes it for text."""
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_NUMBER = re.compile(r"-?\d+(\.\d+)?(e[-+]\d+)?", re.ASCII)
_WORDS = {"true": True, "false": False, "null": None, "": None}
# YAML allows a key of over 1,024 characters only after a question mark.
_LONG_KEY = 200


def record_path(record: Record) -> str:
    """The path of a job's record, which moves when the job reaches a final phase."""
    return finished_path(record.id) if record.phase in FINAL else live_path(record.id)


def live_path(job_id: str) -> str:
    return f"jobs/{job_id}.yaml"


def finished_path(job_id: str) -> str:
    namespace, _, name = job_id.partition("/")
    return f"{shard(name)}/{namespace}.{name}.yaml"


def shard(name: str) -> str:
    """The folder of the finished jobs of a name, in any namespace. There are 4,096, so that a look-up reads little."""
    digest = hashlib.sha256(name.encode()).hexdigest()
    return f"finished/{digest[:2]}/{digest[2]}"


def queue_path(name: str) -> str:
    return f"queues/{name}.yaml"


def to_yaml(data: dict[str, Any]) -> bytes:
    return "".join(f"{line}\n" for line in _lines(data)).encode(errors="replace")


def from_yaml(content: bytes) -> Any:
    """The data in a record's file. Raises ValueError for what is not a single YAML document free of aliases."""
    parser = CParser(content)
    try:
        parser.get_event()
        if not isinstance(parser.get_event(), events.DocumentStartEvent):
            raise ValueError("the file is empty")
        value = _value(parser, parser.get_event())
        parser.get_event()
        if not isinstance(parser.get_event(), events.StreamEndEvent):
            raise ValueError("the file holds more than one document")
    except (YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        raise ValueError(f"line {mark.line + 1} is not valid YAML" if mark else "it is not valid YAML") from None
    return value


def _lines(value: Any) -> Iterator[str]:
    """The lines of block YAML for a value, not yet indented."""
    if value and isinstance(value, dict):
        for key, item in value.items():
            label = _scalar(key)
            if len(label) > _LONG_KEY:
                yield f"? {label}"
                label = ""
            if item and isinstance(item, dict | list):
                yield f"{label}:"
                yield from (f"  {line}" for line in _lines(item))
            else:
                yield f"{label}: {_scalar(item)}"
    elif value and isinstance(value, list):
        for item in value:
            yield from (f"{' ' if number else '-'} {line}" for number, line in enumerate(_lines(item)))
    else:
        yield _scalar(value)


def _scalar(value: Any) -> str:
    if not isinstance(value, str):
        return str(value) if type(value) is int else json.dumps(value)
    if _PLAIN.fullmatch(value):
        return value
    return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", json.encoder.encode_basestring(value))


def _value(parser: Any, event: Any) -> Any:
    """The value that starts with this event, read from the parser to its end."""
    if isinstance(event, events.ScalarEvent):
        text = event.value
        if event.style:
            return text
        return json.loads(text) if _NUMBER.fullmatch(text) else _WORDS.get(text, text)
    if isinstance(event, events.MappingStartEvent):
        mapping: dict[str, Any] = {}
        for key in iter(parser.get_event, None):
            if isinstance(key, events.MappingEndEvent):
                return mapping
            if not isinstance(key, events.ScalarEvent):
                break
            mapping[key.value] = _value(parser, parser.get_event())
    elif isinstance(event, events.SequenceStartEvent):
        items: list[Any] = []
        for item in iter(parser.get_event, None):
            if isinstance(item, events.SequenceEndEvent):
                return items
            items.append(_value(parser, item))
    raise ValueError(f"line {event.start_mark.line + 1} has an alias, or a key that is not text")
