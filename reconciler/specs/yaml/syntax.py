"""Decodes a file's bytes to text, and parses the text into events.

A file is cut at each `---` before it is parsed, as kubectl does, so that one document's mistake hides nothing in the
next. Events, unlike a loader, let limits apply as the text is read, and construct nothing. No message quotes the text,
which may hold secrets.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

import yaml
from yaml.cyaml import CBaseLoader

from reconciler.specs.pasted import OPENING_QUOTES
from reconciler.specs.yaml import scalars

_SEPARATOR = re.compile(r"^(?:%YAML .*\n)?---(?=\s|\Z)", re.MULTILINE)
_JSON_START = re.compile(r"\s*[{\[]")
_JSON_VALUE = re.compile(r"[^ \t\n]")
_JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[{}\[\]\n]|[^\s,:{}\[\]]+')
_SURROGATE_ESCAPE = re.compile(r"\\(?:\\|u(?i:d[89ab]..\\ud[c-f]..|(?P<lone>d[89a-f][0-9a-f]{2})))")
"""An escaped backslash, a surrogate pair, or half of a pair. The first two are matched only to be passed over."""
_FLOW = ("while parsing a flow sequence", "while parsing a flow mapping")
_BARE_PLACEHOLDER = re.compile(r"""[\[,:][^"',]*\$\{\{""")
_FALSE_SPACE = re.compile("(?:^ *|[:-])[\u00a0\u2007\u202f\u3000]")
_ODD_SPACE = "this line has a no-break or wide space, as pasted text may. Type a plain one"
_ODD_SPACE_IN_WORD = re.compile(r"\A(?:-|[\w./-]+:)?[\u00a0\u2000-\u200a\u202f\u3000]|\u00a0\Z")
_INVISIBLE = ("\u200b", "\u200e", "\u200f", "\u2060", "\ufeff")
_MARK_AT_LINE_START = re.compile("^\ufeff+", re.MULTILINE)
_SLASHES = re.compile(r"\s*//")
_CONFLICT_MARKER = re.compile(r"^(?:<{7}|={7}|>{7})(?: |$)", re.MULTILINE)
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
"""What to do about a syntax error, by a phrase in the parser's message."""


class TextError(Exception):
    """Text that cannot be made into a document. The line counts from 0, within the text in hand."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


def decode(data: bytes) -> str:
    """The text of a file in UTF-8, UTF-16 or UTF-32, with every line ended by a line feed. Raises TextError."""
    encoding = json.detect_encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as problem:
        line = problem.object[: problem.start].decode(encoding, errors="replace").count("\n")
        name = encoding.removesuffix("-sig").upper()
        raise TextError(line, f"this line is not valid {name}. Save the file as UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def sections(text: str) -> Iterator[tuple[int, str]]:
    """The text between separators, each piece with the number of its first line."""
    if "\ufeff" in text:
        # Each document may start with a byte order mark, as it does where files were joined.
        text = _MARK_AT_LINE_START.sub("", text)
    line, start = 1, 0
    for separator in _SEPARATOR.finditer(text):
        if separator.start():
            yield line, text[start : separator.start()]
        line += text.count("\n", start, separator.start())
        start = separator.start()
    yield line, text[start:]


def events(text: str) -> Iterator[Any]:
    """The parser events of one section, which is JSON or YAML. Raises TextError."""
    return _json_events(text.removeprefix("---")) if json_values(text) else _yaml_events(text)


def check_pasted(word: str, line: int, *, is_key: bool) -> None:
    """Raise TextError if a scalar with no quotes holds what only looks like YAML's own spaces or quotes.

    The parser takes those for letters, so the text would be valid and have another structure than it seems to.
    """
    if _ODD_SPACE_IN_WORD.search(word):
        raise TextError(line, _ODD_SPACE)
    if word.startswith(_INVISIBLE) or word.endswith(_INVISIBLE):
        raise TextError(line, "this line has an invisible character, as pasted text may. Type the line again")
    if is_key and word.startswith(OPENING_QUOTES):
        raise TextError(line, "this key is in curly quotes, which YAML takes for part of it. Type plain ones")


def has_alias(text: str) -> bool:
    return any(type(event) is yaml.AliasEvent for event in events(text))


def json_values(section: str) -> list[Any]:
    """The values of a section that is JSON: one, or several in a row. Empty for any other section.

    They are the values that its events would give, without their lines and at a small part of the cost.
    """
    text = section.removeprefix("---")
    if not _JSON_START.match(text):
        return []
    decoder = json.JSONDecoder(parse_int=_json_number, parse_float=_json_number, parse_constant=str)
    text, values, position = _whole_characters(text), [], 0
    try:
        while start := _JSON_VALUE.search(text, position):
            value, position = decoder.raw_decode(text, start.start())
            values.append(value)
    except (ValueError, RecursionError):
        return []
    return values


def _json_number(text: str) -> scalars.Scalar:
    return scalars.as_value(scalars.resolve(text, tag=None, plain=True))


def _whole_characters(text: str) -> str:
    """JSON text with U+FFFD for each escape that is half of a surrogate pair, as kubectl reads it."""
    return _SURROGATE_ESCAPE.sub(lambda escape: "\ufffd" if escape["lone"] else escape[0], text)


def _json_events(text: str) -> Iterator[Any]:
    """The events of valid JSON.

    The YAML parser refuses some: surrogate pairs, long keys, a line break before a colon.
    """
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
            yield yaml.ScalarEvent(None, None, (True, True), json.loads(_whole_characters(token)), mark, style='"')
        else:
            yield yaml.ScalarEvent(None, None, (True, True), token, mark)


def _yaml_events(text: str) -> Iterator[Any]:
    data = text.encode()
    try:
        yield from iter(CBaseLoader(data).get_event, None)
    except yaml.reader.ReaderError as problem:
        line = data.count(b"\n", 0, problem.position)
        raise TextError(line, "this line holds a control character. Remove it") from None
    except yaml.MarkedYAMLError as problem:
        raise _explain(problem, text) from None
    except UnicodeDecodeError:
        raise TextError(0, "a tag in this document is not valid UTF-8. Remove the tag") from None


def _explain(problem: Any, text: str) -> TextError:
    """A syntax error at the line of its likely cause, with advice.

    The C parser's own words are fixed phrases, so they are safe to repeat.
    """
    if marker := _CONFLICT_MARKER.search(text):
        message = "this line is the marker of a merge conflict. Keep one side, and remove the markers"
        return TextError(text.count("\n", 0, marker.start()), message)
    lines = text.removesuffix("\n").split("\n")
    # These are noticed only further down than where they were made.
    noticed_late = problem.context in ("while scanning a simple key", "while scanning a quoted scalar")
    line = min((problem.context_mark if noticed_late else problem.problem_mark).line, len(lines) - 1)
    if not noticed_late and lines[line].lstrip(" ").startswith("\t") and "expected ','" not in problem.problem:
        return TextError(line, "a tab is used as indentation. Indent with spaces")
    if lines[line].startswith("```"):
        return TextError(line, "this line is a Markdown code fence. Remove it")
    if comment := _SLASHES.match(text):
        return TextError(text.count("\n", 0, comment.end()), "neither YAML nor JSON has // comments. Remove this line")
    if problem.context in _FLOW and _BARE_PLACEHOLDER.search(lines[line][:1000]):
        return TextError(line, 'within brackets, a placeholder needs quotes, like "${{ matrix.lr }}"')
    # The parser takes such a space for part of a word, and may stumble only on the next line.
    for near in range(max(line - 1, 0), line + 1):
        if _FALSE_SPACE.search(lines[near]):
            return TextError(near, _ODD_SPACE)
    advice = next(
        (advice for phrase, advice in _ADVICE.items() if phrase in problem.problem),
        "Check the indentation, quotes and brackets here and just above",
    )
    return TextError(line, f"not valid YAML or JSON: {problem.problem}. {advice}")
