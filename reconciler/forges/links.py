"""The web addresses of a commit and of a file, on the Git hosts whose name tells their kind."""

import re
from functools import lru_cache
from urllib.parse import quote

from reconciler.forges.discovery import split_remote

_KINDS = (
    (r"github\..+|.+\.ghe\.com", "commit", "blob"),
    (r"gitlab\..+", "-/commit", "-/blob"),
    (r"(gitea|forgejo)\..+|codeberg\.org", "commit", "src/commit"),
    (r"bitbucket\.org", "commits", "src"),
)
"""For each kind of host, the pattern of its names, and what comes before a commit's id for a commit and for a file."""
_COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_PLAIN_ORIGIN = re.compile(r"https?://([a-z0-9.-]+)(:\d+)?")
_PLAIN_PATH = re.compile(r"[\w.~/-]+")


def commit_url(remote: str, commit: str) -> str:
    """The page of a commit. It is empty unless the host is known, and never has a credential."""
    commits, _ = _prefixes(remote)
    return f"{commits}/{commit}" if commits and _COMMIT.fullmatch(commit) else ""


def file_url(remote: str, commit: str, path: str) -> str:
    """The page of a file as of a commit, on the same terms."""
    _, files = _prefixes(remote)
    return f"{files}/{commit}/{quote(path, errors='surrogateescape')}" if files and _COMMIT.fullmatch(commit) else ""


@lru_cache(maxsize=8)
def _prefixes(remote: str) -> tuple[str, str]:
    origin, path = split_remote(remote)
    origin = origin.replace("://ssh.github.com", "://github.com")
    plain = _PLAIN_ORIGIN.fullmatch(origin)
    if plain and _PLAIN_PATH.fullmatch(path):
        for names, commits, files in _KINDS:
            if re.fullmatch(names, plain[1]):
                return f"{origin}/{path}/{commits}", f"{origin}/{path}/{files}"
    return "", ""
