"""The pieces of Markdown that the status branch's pages are made of."""

import posixpath
from collections.abc import Sequence
from functools import lru_cache
from itertools import compress
from urllib.parse import quote

from reconciler.reports.escaping import markdown_text
from reconciler.reports.text import markdown_table

MAX_LINES = 25
_MAX_LETTERS, _MAX_URL = 300, 1000
_OPTIONAL_COLUMNS = ("Budget spent", "Logs", "In its way")


def page(*parts: str) -> str:
    return "\n\n".join(filter(None, parts)) + "\n"


def section(title: str, header: Sequence[str], rows: Sequence[Sequence[str]], of: int, verb: str = "status") -> str:
    """A titled table, without the optional columns that no row fills.

    If the rows are only some of `of`, it names the command that shows the rest.
    """
    if not rows:
        return f"## {title}\n\nNone."
    kept = [name not in _OPTIONAL_COLUMNS or any(row[index] for row in rows) for index, name in enumerate(header)]
    table = markdown_table(list(compress(header, kept)), (list(compress(row, kept)) for row in rows))
    more = f"\n\nAnd {of - len(rows):,} more: see `reconciler {verb}`." if of > len(rows) else ""
    return f"## {title}\n\n{table}{more}"


def series(names: Sequence[str], of: int) -> str:
    """Names for a sentence, with how many more there are if they are only some of `of`."""
    return ", ".join([*names, f"and {of - len(names):,} more"] if of > len(names) else names)


def cell(text: str) -> str:
    """Users' text as Markdown, cut short if it is long."""
    return markdown_text(text if len(text) <= _MAX_LETTERS else f"{text[:_MAX_LETTERS]}…")


@lru_cache(maxsize=8192)
def link(text: str, path: str, folder: str) -> str:
    """A relative link from a page in `folder`.

    It is cached, since links are the dearest part of a page and the next commit has nearly the same ones.
    """
    return f"[{cell(text)}]({quote(posixpath.relpath(f'/{path}', f'/{folder}'))})"


def logs_link(url: str) -> str:
    """The link to a job's logs. It is empty unless the URL is a web address of a sensible length."""
    if not url.startswith(("http://", "https://")) or len(url) > _MAX_URL:
        return ""
    # Markdown would read `&copy;` and the like in an address as a letter.
    return f"[logs]({quote(url, safe='%/:?#=&@+,;!$*~').replace('&', '&amp;')})"
