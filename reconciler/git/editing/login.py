"""The address of a user's remote, and the login that Git has for it, which the host's API may take too."""

import os

from reconciler.git.plumbing.clone import Clone
from reconciler.git.plumbing.process import GitFailed, lines
from reconciler.git.plumbing.remote import Remote


def remote_url(clone: Clone, remote: Remote) -> str:
    """The URL that Git connects to, after any `insteadOf`. It may hold a password."""
    return clone.git.text("ls-remote", "--get-url", "--", remote.address)


def login_for(clone: Clone, url: str) -> tuple[str, str] | None:
    """The user name and the password in an HTTP URL or with a credential helper. The user is not asked for them."""
    try:
        answer = clone.git.run("credential", "fill", stdin=os.fsencode(f"url={url}\n\n"))
    except GitFailed:
        return None
    fields = dict(line.partition("=")[::2] for line in lines(answer))
    return fields.get("username", ""), fields.get("password", "")
