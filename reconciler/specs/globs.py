"""Checks and matches globs, which read like the lines of a .gitignore."""

import re
from functools import lru_cache
from typing import Annotated

from pathspec import GitIgnoreSpec
from pydantic import AfterValidator

from reconciler.specs.problems import quoted

MAX_STARS = 8
MAX_STARS_IN_NAME = 4


@lru_cache(maxsize=4096)
def _compiled(globs: tuple[str, ...]) -> GitIgnoreSpec:
    return GitIgnoreSpec.from_lines(globs)


def matches(globs: tuple[str, ...], path: str) -> bool:
    return _compiled(globs).match_file(path)


def literal_parts(globs: tuple[str, ...]) -> list[str]:
    """Texts of which each path that matches holds at least one. Looking for them is much quicker than matching."""
    return [re.split(r"[*?\[\\]", glob)[0].strip().strip("/") for glob in globs if not glob.startswith("!")]


def _glob(glob: str) -> str:
    advice = 'Write it from the root of the specs, like "teams/vision/**"'
    if not glob.strip() or glob.startswith(("./", "../", "#")):
        raise ValueError(f"{quoted(glob)} matches no file. {advice}")
    # Matching tries each way to divide a path among the wildcards.
    stars = [1 if name == "**" else name.count("*") for name in glob.split("/")]
    if max(stars) > MAX_STARS_IN_NAME or sum(stars) > MAX_STARS:
        most = f"{MAX_STARS}, and {MAX_STARS_IN_NAME} between two slashes"
        raise ValueError(f"{quoted(glob)} has {sum(stars)} wildcards, and the limit is {most}. Write several globs")
    try:
        _compiled((glob,))
    except (ValueError, re.error):
        raise ValueError(f"{quoted(glob)} is not a glob. {advice}") from None
    return glob


def is_glob(value: object) -> bool:
    try:
        return isinstance(value, str) and bool(_glob(value))
    except ValueError:
        return False


Glob = Annotated[str, AfterValidator(_glob)]
