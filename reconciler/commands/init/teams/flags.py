"""Reads `--team NAME=@GROUP` and `--team NAME=USER,USER`."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from reconciler.model.errors import UsageError
from reconciler.specs.accounts import MAX_ACCOUNTS, account_name
from reconciler.specs.documents.queue import RESERVED_NAMESPACES
from reconciler.specs.names import dns_label
from reconciler.specs.problems import quoted

_GROUP = re.compile(r"@\w[\w.-]{0,254}(/\w[\w.-]{0,254}){0,20}", re.ASCII)
_FORMS = "Write NAME=@GROUP, or NAME=USER,USER"


class Team(NamedTuple):
    """A team as the command line gives it. It has either groups or users."""

    name: str
    groups: tuple[str, ...] = ()
    """The groups on the Git host that review its jobs, each with its `@`."""
    users: tuple[str, ...] = ()
    """The accounts on the Git host that merge its jobs with no reviewer."""

    @property
    def mentions(self) -> tuple[str, ...]:
        """Its people, as a line of CODEOWNERS names them."""
        return self.groups or tuple(f"@{user}" for user in self.users)


def parse_teams(flags: Sequence[str]) -> list[Team]:
    """The teams of the flags, in their order. Raises UsageError."""
    teams: dict[str, Team] = {}
    for flag in flags:
        try:
            team = _team(flag)
        except ValueError as error:
            raise UsageError(f"--team {quoted(flag)}: {error}.") from None
        if teams.setdefault(team.name, team) != team:
            raise UsageError(f'--team: "{team.name}" is given twice. Name all of its people in one flag.')
    return list(teams.values())


def _team(flag: str) -> Team:
    name, _, people = flag.partition("=")
    try:
        name = dns_label(name.strip())
    except ValueError as error:
        raise ValueError(f"a team's name is also its namespace, and {error}") from None
    if name in RESERVED_NAMESPACES:
        raise ValueError(f"the namespace \"{name}\" is the cluster's or the reconciler's own. Choose another name")
    words = _each_once([word.strip() for word in people.split(",") if word.strip()])
    if not words:
        raise ValueError(f"it names nobody. {_FORMS}")
    if len(words) > MAX_ACCOUNTS:
        raise ValueError(f"it names {len(words):,} people, and the limit is {MAX_ACCOUNTS:,}. Name a group instead")
    if any(word.startswith("@") for word in words):
        return Team(name, groups=_groups(words))
    try:
        return Team(name, users=tuple(map(account_name, words)))
    except ValueError as error:
        raise ValueError(f"a user {error}. {_FORMS}") from None


def _each_once(words: Sequence[str]) -> list[str]:
    """The first spelling of each word. Letter case tells no two accounts apart."""
    first: dict[str, str] = {}
    for word in words:
        first.setdefault(word.casefold(), word)
    return list(first.values())


def _groups(words: Sequence[str]) -> tuple[str, ...]:
    for word in words:
        if not word.startswith("@"):
            raise ValueError(f"it mixes a group with the user {quoted(word)}. {_FORMS}")
        if not _GROUP.fullmatch(word):
            raise ValueError(f"{quoted(word)} is not the name of a group. Write it like @ORGANIZATION/TEAM")
        if len(words) > 1 and "/" not in word:
            raise ValueError(f"{quoted(word)} may be a user or a group. Write users with no @, and groups as @ORG/TEAM")
    return tuple(words)
