"""The files by which a browser searches all jobs, while it loads only a small part of them.

Every entry has a position, and the jobs of a group follow the group's own entry. The files are:

- `index.json`, which names the others;
- one for each value of a filter, with the positions that it lets through;
- one for each pair of characters, with the positions whose text has that pair, by the character that follows it;
- the entries themselves, a few to a file.

The pairs only narrow the candidates down. `job-search.js` then checks the text of each one that it is about to show.
"""

import re
from base64 import b64encode
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from string import ascii_lowercase, digits

import orjson

from reconciler.ui.addresses import slug
from reconciler.ui.pages.jobs.catalog import Catalog, View
from reconciler.ui.pages.jobs.entries import Entry
from reconciler.ui.paging import page_numbers
from reconciler.ui.reading import Reading

FOLDER = "jobs/search"
ENTRIES_IN_A_FILE = 32
FEW = 500
"""Up to this many entries a browser reads them all, so there are no files of pairs."""
_SYMBOLS = ascii_lowercase + digits
_OTHER = re.compile(f"[^{_SYMBOLS}]")
_ASCII = {code: _SYMBOLS[code % len(_SYMBOLS)] for code in range(128) if chr(code) not in _SYMBOLS}
_BITMAP_FROM = 1 / 18
"""The share of all positions from which a bitmap is shorter than a list."""


class SearchIndex:
    """The index of one reading. A file is made only when it is asked for, since most readings see no search."""

    def __init__(self, reading: Reading) -> None:
        self._catalog, self._version = reading.cached(Catalog), reading.version
        searchable = self._catalog.searchable
        self._entries = self._catalog.all
        self._texts = [_in_symbols(text) for _, text in searchable] if len(searchable) > FEW else []
        self._filters = {_filter_file(view): view for view in self._catalog.single_views()}

    def addresses(self) -> Iterator[str]:
        blocks = (f"entries/{number}" for number in page_numbers(len(self._entries), ENTRIES_IN_A_FILE))
        pairs = (f"pair/{first}{second}" for first in _SYMBOLS for second in _SYMBOLS if self._texts)
        return (f"{FOLDER}/{name}.json" for name in ("index", *self._filters, *blocks, *pairs))

    def file(self, address: str) -> bytes | None:
        """The file at an address. It has the reading's version, as positions hold within one reading only."""
        name = address.removeprefix(f"{FOLDER}/").removesuffix(".json")
        content = self._content(name) if address.endswith(".json") else None
        return None if content is None else orjson.dumps({"version": self._version, "content": content})

    def _content(self, name: str) -> object:
        if name == "index":
            return self._contents_list
        if name in self._filters:
            passes = self._catalog.test_of(self._filters[name])
            return self._packed([position for position, entry in enumerate(self._entries) if passes(entry)])
        if pair := re.fullmatch(f"pair/([{_SYMBOLS}]{{2}})", name):
            return self._followers(pair[1])
        if block := re.fullmatch(r"entries/([1-9]\d{0,8})", name):
            end = int(block[1]) * ENTRIES_IN_A_FILE
            return list(map(_entry_json, self._entries[end - ENTRIES_IN_A_FILE : end]))
        return None

    @cached_property
    def _contents_list(self) -> dict[str, object]:
        return {
            "entries": len(self._entries),
            "entriesInAFile": ENTRIES_IN_A_FILE,
            "hasPairs": bool(self._texts),
            "filters": [(*_only_filter(view), name) for name, view in self._filters.items()],
            "groups": [(position, len(each.members)) for position, each in enumerate(self._entries) if each.members],
        }

    def _followers(self, pair: str) -> dict[str, list[int] | str]:
        """The positions whose text has a pair, by the character after it."""
        following = re.compile(f"{pair[0]}(?={pair[1]}(.))").findall
        found: dict[str, list[int]] = {}
        for position in [position for position, text in enumerate(self._texts) if pair in text]:
            for third in set(following(self._texts[position])):
                found.setdefault(third, []).append(position)
        return {third: self._packed(found[third]) for third in sorted(found)}

    def _packed(self, positions: Sequence[int]) -> list[int] | str:
        """Rising positions as the steps from each to the next or, if they are many, as a bitmap in base64."""
        if len(positions) < len(self._entries) * _BITMAP_FROM:
            return [after - before for before, after in pairwise((0, *positions))]
        bitmap = bytearray(len(self._entries) // 8 + 1)
        for position in positions:
            bitmap[position // 8] |= 1 << position % 8
        return b64encode(bitmap).decode()


def _in_symbols(text: str) -> str:
    """The text with a letter or a digit in place of each other character, so that the number of files is fixed."""
    text = text.translate(_ASCII)
    return text if text.isascii() else _OTHER.sub(lambda found: _SYMBOLS[ord(found[0]) % len(_SYMBOLS)], text)


def _only_filter(view: View) -> tuple[str, str]:
    return next((key, _encodable(value)) for key, value in view._asdict().items() if value)


def _filter_file(view: View) -> str:
    key, value = _only_filter(view)
    return f"{key}/{slug(value)}"


def _entry_json(entry: Entry) -> list[object]:
    """An entry's fields, in the order in which `job-search.js` names them."""
    texts = (entry.text, entry.id, entry.address, entry.kind, entry.phase, entry.queue, entry.user, entry.size)
    return [*map(_encodable, (*texts, entry.why)), entry.since]


def _encodable(text: str) -> str:
    """The text with no lone surrogate, which stands for a byte of a file's name and which JSON cannot hold."""
    return text.encode(errors="replace").decode()
