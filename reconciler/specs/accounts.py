"""The names of accounts on a Git host, as a queue's `permissions.users` lists them."""

import re
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from reconciler.specs.problems import quoted

MAX_ACCOUNTS = 1000
"""The most accounts that one queue may list."""

# It takes what GitHub, GitLab, Gitea or Forgejo allows. The account of a GitHub App ends in [bot].
_ACCOUNT = re.compile(r"[a-z0-9_.][a-z0-9_.-]{0,254}(\[bot\])?", re.ASCII | re.IGNORECASE)


def account_name(text: str) -> str:
    """The account that a text names, without the `@` of a mention. Raises ValueError."""
    name = text.strip().removeprefix("@")
    if _ACCOUNT.fullmatch(name):
        return name
    if "/" in name:
        advice = "The members of a group cannot be looked up, so list each of them"
    elif "," in name:
        advice = "Give each account as an item of its own"
    else:
        advice = "Give the name that its user signs in with on the Git host, and no full name, address or pattern"
    raise ValueError(f"is {quoted(text)}, which is not the name of an account. {advice}")


Accounts = Annotated[
    list[Annotated[str, AfterValidator(account_name)]],
    Field(max_length=MAX_ACCOUNTS),
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value, str | list[str]),
]
