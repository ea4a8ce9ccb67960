"""Making a repository and committing to it, as a user would. Only the demo does this."""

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
    def __init__(self, path: Path) -> None:
        self._git = at(path)

    def run(self, *arguments: str) -> str:
        return self._git.text(*_IDENTITY, *arguments)

    def commit(self, message: str) -> None:
        self.run("add", "--all", "--force")
        self.run("commit", "--message", message)
