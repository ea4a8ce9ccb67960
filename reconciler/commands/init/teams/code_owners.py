"""Reads a CODEOWNERS as its host does, and adds lines to it.

On GitHub the last line that matches a file gives its owners. GitLab does the same in each section, and has exclusions.
Gitea and Forgejo take regular expressions, and every line that matches counts.
"""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from reconciler.commands.init.pipelines import GITEAS
from reconciler.commands.init.teams.draft import with_lines
from reconciler.specs.globs import is_glob, matches

_WORD = re.compile(r"(?:\\.|[^\s\\])+")
_SECTION = re.compile(r"\s*(\^?)\[([^\]]+)\](?:\[\d+\])?(\s.*|)")
_GLOB_PART = re.compile(r"\*\*/|\*|\?|\[[^\]]+\]|\\?.", re.DOTALL)
_WILDCARDS = {"**/": "(.*/)?", "*": "[^/]*", "?": "[^/]"}


class Rule(NamedTuple):
    """One line of the file."""

    line: int
    pattern: str
    owners: tuple[str, ...]
    section: str = ""


class CodeOwners:
    """The content of a CODEOWNERS for one host."""

    def __init__(self, host: str, content: bytes) -> None:
        self.host, self.content = host, content
        self._first_section: int | None = None
        """How many lines come before GitLab's first section."""
        self._required = {""}
        """The sections whose owners have to approve."""
        self.rules = list(self._parse())

    def rules_for(self, path: str) -> list[Rule]:
        """The lines that make a change of the file wait for somebody."""
        if self.host in GITEAS:
            return [rule for rule in self.rules if rule.owners and _matches_expression(rule.pattern, path)]
        found = [rule for rule in self.rules if self._matches(rule.pattern.removeprefix("!"), path)]
        excluded = {rule.section for rule in found if rule.pattern.startswith("!")}
        last = {rule.section: rule for rule in found}
        return [rule for section, rule in last.items() if rule.owners and section in self._required - excluded]

    def owners_of(self, path: str) -> list[str]:
        return list(dict.fromkeys(owner for rule in self.rules_for(path) for owner in rule.owners))

    def pattern(self, glob: str) -> str:
        """The host's pattern for a glob from the top of the repository. A folder ends in a slash."""
        parts = _GLOB_PART.findall(glob)
        if self.host in GITEAS:
            return "".join(map(_as_expression, parts)) + (".*" if glob.endswith("/") else "")
        # GitHub has no ranges of characters.
        return "/" + "".join("*" if part.startswith("[") else re.sub("^[ #]", r"\\\g<0>", part) for part in parts)

    def with_owners(self, glob: str, owners: Sequence[str], is_right: "Callable[[CodeOwners], bool]") -> "CodeOwners":
        """The file with a new line, in the first place that `is_right`. Failing that, where it overrides the others."""
        line = " ".join([self.pattern(glob), *owners])
        places = [(self._first_section, [line]), (0, [line])]
        places.append((None, ["[Reconciler]", line] if self.host == "gitlab" else [line]))
        tries = [CodeOwners(self.host, with_lines(self.content, position, lines)) for position, lines in places]
        return next(filter(is_right, tries), tries[-1])

    def with_exception(self, glob: str, rules: Sequence[Rule]) -> "CodeOwners":
        """The file with a folder taken out of these rules. Gitea and Forgejo have no way to say that."""
        if self.host == "github":
            return CodeOwners(self.host, with_lines(self.content, None, [self.pattern(glob)]))
        content = self.content
        for rule in sorted(rules, reverse=True):
            content = with_lines(content, rule.line, [f"!{self.pattern(glob)}"])
        return CodeOwners(self.host, content)

    def _parse(self) -> Iterator[Rule]:
        section, default_owners = "", tuple[str, ...]()
        for index, raw in enumerate(self.content.splitlines()):
            # Gitea takes a byte order mark for a part of the first pattern.
            text = os.fsdecode(raw) if self.host in GITEAS else os.fsdecode(raw).removeprefix("\ufeff")
            if self.host == "gitlab" and (heading := _SECTION.fullmatch(text)):
                section, default_owners = heading[2].casefold(), self._owners(heading[3].split())
                if not heading[1]:
                    self._required.add(section)
                if self._first_section is None:
                    self._first_section = index
                continue
            # GitLab has no comments at the end of a line.
            comment = r"^\s*#.*" if self.host == "gitlab" else r"(?<!\\)#.*"
            words = _WORD.findall(re.sub(comment, "", text))
            if words and not (self.host == "github" and words[0].startswith("!")):
                yield Rule(index + 1, words[0], self._owners(words[1:]) or default_owners, section)

    def _owners(self, words: Sequence[str]) -> tuple[str, ...]:
        return tuple(word for word in words if "@" in word or self.host in GITEAS)

    def _matches(self, pattern: str, path: str) -> bool:
        """Whether a pattern of GitHub or GitLab matches. Both differ a little from those of a .gitignore."""
        if self.host == "gitlab" and not pattern.startswith("/"):
            pattern = f"**/{pattern}"
        if not is_glob(pattern) or not matches((pattern,), path):
            return False
        takes_folders = pattern.endswith(("/", "**")) or (self.host == "github" and not pattern.endswith("/*"))
        # Any other pattern has to match the file itself, and not only a folder above it.
        return takes_folders or _matches_expression("".join(map(_as_expression, _parts_of(pattern))), path)


def _parts_of(pattern: str) -> list[str]:
    return _GLOB_PART.findall(pattern.removeprefix("/"))


def _as_expression(part: str) -> str:
    """A wildcard or a character of a glob in Gitea's form. Gitea drops a backslash before it reads the expression."""
    if part in _WILDCARDS:
        return _WILDCARDS[part]
    if part.startswith("[") and len(part) > 1:
        return "[^/]"
    character = part[-1]
    if character in " #":
        return f"\\{character}"
    if character in "^[]":
        return f"\\\\{character}"
    return f"[{character}]" if character in ".+*?(){}|$!" else character


def _matches_expression(pattern: str, path: str) -> bool:
    expression = re.sub(r"\\(.)", r"\1", pattern)
    try:
        return bool(re.search(f"^{expression.removeprefix('!')}$", path)) != expression.startswith("!")
    except re.error:
        return False
