"""Bytes to text, and text to parser events.

A file is cut at each `---` before it is parsed, as kubectl does, so that one document's mistake hides nothing in the
next. Events, unlike a loader, let limits apply as the text is read, and construct nothing. No message quotes the text,
which may hold secrets.
"""

import codecs
import json
import re
from collections.abc import Iterator
from typing import Any

import yaml
from yaml._yaml import CParser

_ENCODINGS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_SEPARATOR = re.compile(r"^(?:%YAML .*\n)?---(?=\s|\Z)", re.MULTILINE)
_JSON_START = re.compile(r"\s*[{\[]")
_JSON_SPACE = re.compile(r"[ \t\n]*")
_JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[{}\[\]\n]|[^\s,:{}\[\]]+')
_SURROGATE = re.compile("[\ud800-\udfff]")
_FLOW = ("while parsing a flow sequence", "while parsing a flow mapping")
_BARE_PLACEHOLDER = re.compile(r"""[\[,:][^"',]*\$\{\{""")
_FALSE_SPACE = re.compile("(?:^ *|[:-])[\u00a0\u2007\u202f\u3000]")
_TAB = "a tab is used as indentation. Indent with spaces"
_ADVICE = {
    "nesting depth": "Use fewer nested levels",
    "tab character": "Indent with spaces",
    "cannot start any token": "Put a value that starts with @, ` or % in quotes",
    "mapping values": "Check the indentation, and put a value that holds ': ' in quotes",
    "expected ':'": "Write `key: value`, with a space after the colon",
    "end of stream": "Close the quote",
    "document indicator": "Close the quote",
    "escape": "Double the backslash, or use single quotes",
    "hexdecimal": "Double the backslash, or use single quotes",
    "expected ','": "Add the missing comma or closing bracket",
    "alphabetic": "Put a value that starts with * or & in quotes",
    "document start": "Separate documents with a line of ---",
}


class TextError(Exception):
    """Text that cannot be made into a document. The line counts from 0, within the text in hand."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


def decode(data: bytes) -> str:
    encoding = next((name for mark, name in _ENCODINGS if data.startswith(mark)), None) or _unmarked_encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as problem:
        line = data[: problem.start].decode(encoding, errors="replace").count("\n")
        raise TextError(line, f"this line is not valid {encoding.upper()}. Save the file as UTF-8") from None
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _unmarked_encoding(data: bytes) -> str:
    return {0: "utf-16-be", 1: "utf-16-le"}.get(data.find(b"\0", 0, 2), "utf-8")


def sections(text: str) -> Iterator[tuple[int, str]]:
    """The text between separators, each piece with the number of its first line."""
    line, start = 1, 0
    for separator in _SEPARATOR.finditer(text):
        if separator.start():
            yield line, text[start : separator.start()]
        line += text.count("\n", start, separator.start())
        start = separator.start()
    yield line, text[start:]


def events(text: str) -> Iterator[Any]:
    body = text.removeprefix("---")
    return _json_events(body) if _is_json(body) else _yaml_events(text)


def has_alias(text: str) -> bool:
    return any(type(event) is yaml.AliasEvent for event in events(text))


def _is_json(text: str) -> bool:
    """Whether the text is one JSON value or several in a row."""
    if not _JSON_START.match(text):
        return False
    decoder = json.JSONDecoder(parse_int=str, strict=True)
    position = 0
    try:
        while (space := _JSON_SPACE.match(text, position)) and space.end() < len(text):
            _, position = decoder.raw_decode(text, space.end())
    except (ValueError, RecursionError):
        return False
    return True


def _json_events(text: str) -> Iterator[Any]:
    """The YAML parser refuses some JSON: surrogate pairs, long keys, a line break before a colon."""
    mark = yaml.Mark("", 0, 0, 0, None, 0)
    for match in _JSON_TOKEN.finditer(text):
        token = match[0]
        if token == "\n":
            mark = yaml.Mark("", 0, mark.line + 1, 0, None, 0)
        elif token == "{":
            yield yaml.MappingStartEvent(None, None, True, mark)
        elif token == "[":
            yield yaml.SequenceStartEvent(None, None, True, mark)
        elif token == "}":
            yield yaml.MappingEndEvent(mark)
        elif token == "]":
            yield yaml.SequenceEndEvent(mark)
        elif token[0] == '"':
            yield yaml.ScalarEvent(
                None, None, (True, True), _SURROGATE.sub("\ufffd", json.loads(token)), mark, style='"'
            )
        else:
            yield yaml.ScalarEvent(None, None, (True, True), token, mark)


def _yaml_events(text: str) -> Iterator[Any]:
    data = text.encode()
    try:
        yield from iter(CParser(data).get_event, None)
    except yaml.reader.ReaderError as problem:
        line = data.count(b"\n", 0, problem.position)
        raise TextError(line, "this line holds a control character. Remove it") from None
    except yaml.MarkedYAMLError as problem:
        raise _explain(problem, text) from None
    except UnicodeDecodeError:
        raise TextError(0, "a tag in this document is not valid UTF-8. Remove the tag") from None


def _explain(problem: Any, text: str) -> TextError:
    """The C parser's own words are fixed phrases, so they are safe to repeat."""
    lines = text.removesuffix("\n").split("\n")
    # These are noticed only further down than where they were made.
    noticed_late = problem.context in ("while scanning a simple key", "while scanning a quoted scalar")
    line = min((problem.context_mark if noticed_late else problem.problem_mark).line, len(lines) - 1)
    if not noticed_late and lines[line].lstrip(" ").startswith("\t") and "expected ','" not in problem.problem:
        return TextError(line, _TAB)
    if lines[line].startswith("```"):
        return TextError(line, "this line is a Markdown code fence. Remove it")
    if problem.context in _FLOW and _BARE_PLACEHOLDER.search(lines[line]):
        return TextError(line, 'within brackets, a placeholder needs quotes, like "${{ matrix.lr }}"')
    # The parser takes such a space for part of a word, and may stumble only on the next line.
    for near in range(max(line - 1, 0), line + 1):
        if _FALSE_SPACE.search(lines[near]):
            return TextError(near, "this line has a no-break or wide space, as pasted text may. Type a plain one")
    advice = next(
        (advice for phrase, advice in _ADVICE.items() if phrase in problem.problem),
        "Check the indentation, quotes and brackets here and just above",
    )
    return TextError(line, f"not valid YAML or JSON: {problem.problem}. {advice}")
