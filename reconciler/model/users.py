"""Whose job a job is: the form of a user's name, and the user that a record stands for.

A name is free text from a spec, an annotation or a Git commit. Nothing checks that it is true.
"""

import unicodedata
from functools import lru_cache

from reconciler.model.records import Attempt, Record, Span, author_of

MAX_USER = 128
"""The most characters that a user's name may have."""


@lru_cache(maxsize=4096)
def user_name(text: str) -> str:
    """Any text as a user's name: in one Unicode form, with single spaces, and with nothing that does not print."""
    spaced = " ".join(unicodedata.normalize("NFC", text).split())
    return " ".join("".join(filter(str.isprintable, spaced)).split())[:MAX_USER].rstrip()


def user_key(name: str) -> str:
    """What the spellings of one user's name have in common. Letter case tells no two users apart."""
    return name.casefold()


def user_of(record: Record) -> str:
    """The user of a recorded job, or "" if that is not known.

    Earlier releases recorded only authors. The first of those stands in, as later ones may have fixed or repeated it.
    """
    return record.user or ("" if record.submitted else _first_author(record))


def user_during(record: Record, attempt: Attempt, span: Span) -> str:
    """The user whom a part of an attempt is counted for, or "" if that is not known."""
    return span.user or (_first_author(record) if author_of(record, attempt) else "")


def _first_author(record: Record) -> str:
    authors = (author_of(record, attempt) for attempt in record.attempts)
    return user_name(next(filter(None, authors), record.previous.author if record.previous else record.author))
