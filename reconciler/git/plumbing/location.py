"""Parses Git URLs. A credential is split off at once, so that the rest can be shown and stored."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol
from urllib.parse import unquote

from reconciler.model.errors import UsageError

_URL = re.compile(r"(?P<scheme>[A-Za-z][A-Za-z0-9+.-]*)://(?:(?P<user>.*)@)?(?P<host>[^/]*)(?P<path>.*)", re.DOTALL)
_SCP_LIKE = re.compile(r"[^/:]+:")
_SCHEMES = ("https", "http", "ssh", "git+ssh", "git", "file")
_HELPER = '!f() { printf "username=%s\\npassword=%s\\n" "$RECONCILER_URL_USER" "$RECONCILER_URL_PASSWORD"; }; f'
"""A Git credential helper that answers from the environment, which keeps a password off the command line."""


@dataclass(frozen=True)
class Location:
    """A URL with no secret in it, and the options and environment variables that give Git its credential."""

    url: str
    options: tuple[str, ...] = ()
    environment: dict[str, str] = field(default_factory=dict, repr=False)


class Tokens(Protocol):
    """Gives the passwords for one repository, which last only a while, as a GitHub App's do."""

    user: str

    def token(self) -> str:
        """A password that is valid now. Raises Unreachable if there is none."""

    def note_failure(self) -> None:
        """Note that Git failed with the last one."""


FindTokens = Callable[[str], Tokens | None]
"""Gives the tokens for a URL, or None if Git is to find its credentials as usual."""


def with_token(url: str, tokens: Tokens) -> Location:
    """An HTTPS URL with a fresh token, which Git gives to that URL's host alone and to no helper that would store it.

    Redirects are turned off, so that no other host is spoken to while Git holds the token.
    """
    scope = "credential." + "/".join(url.split("/")[:3])
    settings = (f"{scope}.helper=", f"{scope}.helper={_HELPER}", f"http.{url}.followRedirects=false")
    return Location(
        url,
        tuple(word for setting in settings for word in ("-c", setting)),
        {"RECONCILER_URL_USER": tokens.user, "RECONCILER_URL_PASSWORD": tokens.token()},
    )


def is_url(location: str) -> bool:
    """Whether a location is a URL and not a folder.

    Git's rule is a colon before the first slash, so write a folder with a colon in its name as `./a:b`.
    """
    return bool(_SCP_LIKE.match(location))


def redact(text: str) -> str:
    """The text without the user names and passwords of the URLs in it."""
    return re.sub(r"://\S*@", "://", text)


def parse_url(location: str) -> Location:
    """Split a URL from its credential. Raises UsageError if Git could read it as an option or a remote helper."""
    parts = _URL.fullmatch(location)
    if parts is None:
        if location.startswith("-") or re.match(r"[^/:\[]+:(:|[^/]*@)", location):
            raise UsageError("The repository is not a Git URL. Use https://HOST/PATH, USER@HOST:PATH or a folder.")
        return Location(location)
    scheme, host = parts["scheme"].lower(), parts["host"]
    if scheme not in _SCHEMES or host.startswith("-"):
        raise UsageError(f"{redact(location)} is not a Git URL. Use https://, ssh://, file:// or a folder.")
    if parts["user"] is None or scheme == "file" or re.match(r"[^/:@]+(:\d+)?/", parts["user"]):
        return Location(location)
    if re.search("@.*/", parts["user"], re.DOTALL):
        raise UsageError("It is not clear where the URL's host begins. Write an @ in its password or path as %40.")
    user, _, password = parts["user"].partition(":")
    if not scheme.startswith("http"):
        return Location(f"{scheme}://{user}@{host}{parts['path']}")
    # A user name alone may be a token, so it is hidden too. Git's own helpers are asked for its password first.
    scope = f"credential.{scheme}://{host}"
    options = ("-c", f"{scope}.helper=") if password else (f"--config-env={scope}.username=RECONCILER_URL_USER",)
    return Location(
        f"{scheme}://{host}{parts['path']}",
        (*options, "-c", f"{scope}.helper={_HELPER}"),
        {"RECONCILER_URL_USER": unquote(user), "RECONCILER_URL_PASSWORD": unquote(password)},
    )
