"""Real Git repositories for tests, driven as a user would drive them."""

import json
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

# Automatic maintenance would cost one more process after each commit.
_OPTIONS = ("-c", "user.name=Tester", "-c", "user.email=tester@example.com", "-c", "maintenance.auto=false")

_ALL_BRANCHES = "+refs/heads/*:refs/remotes/origin/*"


def git(folder, *args, stdin=None):
    """Run git in `folder`, free of the machine's configuration and of any repository that encloses the tests."""
    env = {key: value for key, value in os.environ.items() if not key.startswith("GIT_")}
    env |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_TEST_FSYNC": "0"}
    command = ["git", *_OPTIONS, *map(str, args)]
    done = subprocess.run(command, cwd=folder, env=env, input=stdin, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def write_files(folder, files):
    """Write files into a folder. Each content is bytes, text or a document, and None removes the file."""
    for name, content in files.items():
        path = folder / name
        if content is None:
            path.unlink()
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            content = json.dumps(content, indent=1) if isinstance(content, dict) else content
            path.write_bytes(content.encode() if isinstance(content, str) else content)


def _configure(git_dir, text):
    """Add to a repository's configuration, without the cost of running `git config`."""
    with (git_dir / "config").open("a") as file:
        file.write(text)


class Remote:
    """A bare repository, and a clone from which a user pushes to it."""

    def __init__(self, folder):
        self.path = Path(folder) / "remote.git"
        self.work = Path(folder) / "work"
        self.url = self.path.as_uri()
        self.path.mkdir(parents=True)
        self.work.mkdir()
        git(self.path, "init", "--bare", "--initial-branch=main", "--template=")
        git(self.work, "init", "--initial-branch=main", "--template=")
        _configure(self.work / ".git", f'[remote "origin"]\nurl = "{self.url}"\nfetch = {_ALL_BRANCHES}\n')
        # This saves a process after each push.
        _configure(self.path, "[receive]\nautogc = false\n")

    def git(self, *args):
        """Run git in the bare repository."""
        return git(self.path, *args)

    def commit(self, files, message="Change the specs"):
        """Write the files, commit and push. Returns the commit's id."""
        write_files(self.work, files)
        git(self.work, "add", "--all")
        git(self.work, "commit", "--allow-empty", "--message", message)
        return self._push()

    def revert(self, sha):
        git(self.work, "revert", "--no-edit", sha)
        return self._push()

    def squash(self):
        """Replace the history with one commit, as people do to shed a secret. The push drops every other branch."""
        git(self.work, "checkout", "--orphan", "squashed")
        git(self.work, "commit", "--message", "Start afresh")
        git(self.work, "branch", "--move", "--force", "main")
        git(self.work, "push", "--mirror", "origin")

    def tip(self, branch):
        """The id of a branch's last commit, or None if there is no such branch."""
        return self.git("for-each-ref", "--format=%(objectname)", f"refs/heads/{branch}") or None

    def subjects(self, branch):
        """The subjects of a branch's commits, newest first."""
        return self.git("log", "--format=%s", branch, "--").splitlines() if self.tip(branch) else []

    @contextmanager
    def down(self):
        """Make the bare repository unreachable within the block."""
        away = self.path.rename(self.path.with_name("away"))
        try:
            yield
        finally:
            away.rename(self.path)

    def _push(self):
        git(self.work, "push", "origin", "main")
        return git(self.work, "rev-parse", "HEAD")
