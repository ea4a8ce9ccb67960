"""Makes a repository of specs and commits to it, as a user would. The demo is the only command that does."""

from pathlib import Path

from reconciler.git.plumbing.process import at

_IDENTITY = (
    "-c",
    "user.name=reconciler demo",
    "-c",
    "user.email=demo@reconciler.invalid",
    "-c",
    "commit.gpgSign=false",
)


class WorkTree:
    """A folder in which Git commands run under a made-up identity, so that the user's Git need not be set up."""

    def __init__(self, path: Path) -> None:
        self._git = at(path)

    def run(self, *arguments: str) -> str:
        return self._git.text(*_IDENTITY, *arguments)

    def commit(self, message: str) -> None:
        """Commit every file in the folder, whatever the user's ignore rules say."""
        self.run("add", "--all", "--force")
        self.run("commit", "--message", message)
