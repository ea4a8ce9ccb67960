"""Users' clones of one remote, and ways to look at both."""

import os
from pathlib import Path

import yaml

from tests.support.repos import Remote, git
from tests.support.site import call, queue

IN_FULL = bool(os.environ.get("SUBMIT_IN_FULL"))
QUEUE = queue(gpus=8, permissions={"paths": ["teams/a/**"]})
SPEC = """\
apiVersion: reconciler.gitops/v1
kind: Job
metadata:
  name: {name}
  annotations: {{reconciler.gitops/simulate-runtime: 1h}}
spec:
  queue: a  # the team's own
  priority: normal
  retries: 0
  timeLimit: 2h
  tasks:
    - image: train:1
      resources: {{cpu: 1}}
"""


def cases(quick, *more):
    """The cases of a test. Each takes many runs of Git, so only `make test-submit` goes beyond the quick ones."""
    return [*quick, *more] if IN_FULL else quick


def spec(name="train"):
    return SPEC.format(name=name)


def sign_in(folder, user):
    with (folder / ".git/config").open("a") as file:
        file.write(f"[user]\nname = {user}\nemail = {user}@example.com\n")
    return folder


def hook(git_dir, name, script):
    path = git_dir / "hooks" / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


def submit(*arguments, status=0):
    done = call("submit", *arguments)
    assert done.status == status, done
    return done


def run(*arguments, name="train", status=0):
    """Submit a command to the queue. Flags come before a `--`, if there is one."""
    words = arguments if "--" in arguments else (*arguments, "--", "true")
    return submit("--queue", "a", "--image", "train:1", *(["--name", name] if name else []), *words, status=status)


def state_of(folder="."):
    """All that a user could lose in a clone: the files, the index, the branches and the stash."""
    files = {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file() and ".git" not in path.parts}
    refs = git(folder, "for-each-ref", "refs/heads", "refs/stash")
    return files, git(folder, "ls-files", "--stage"), refs, git(folder, "rev-parse", "HEAD")


class Lab:
    """A remote, to which `remote.commit` pushes as a colleague would."""

    def __init__(self, folder):
        self.folder, self.remote = folder, Remote(folder)

    def clone(self, user, *options):
        git(self.folder, "clone", "--template=", *options, self.remote.url, user)
        return sign_in(self.folder / user, user)

    def push(self, files):
        git(self.remote.work, "pull", "origin", "main")
        return self.remote.commit(files)

    def paths(self, branch="main"):
        return set(self.remote.git("ls-tree", "-r", "--name-only", branch).splitlines())

    def text(self, path):
        return self.remote.git("show", f"main:{path}") + "\n"

    def spec(self, path="teams/a/train/job.yaml"):
        return yaml.safe_load(self.text(path))["spec"]
