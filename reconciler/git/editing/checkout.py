"""Fast-forwards a checked-out branch, if that touches none of the user's other work.

`git merge --ff-only` will not do, since it refuses to replace the very file that was just submitted.
"""

import os
import signal
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path

from reconciler.git.editing.commits import draft_commit
from reconciler.git.plumbing.clone import Clone
from reconciler.git.plumbing.objects import Entry
from reconciler.git.plumbing.process import Git, at
from reconciler.model.errors import ReconcilerError

Submitted = Mapping[str, bytes]
"""The files on disk that a commit has taken in, by path from the top of the repository, as Git would store them."""

_UNDER_WAY = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-apply", "rebase-merge")
_ABSENT = "000000"


class _InTheWay(Exception):
    """The branch is left where it is. The message says why."""


def work_tree(clone: Clone) -> Path | None:
    """The top of the folder that the clone was opened in, or None if it is bare."""
    if clone.git.text("rev-parse", "--is-bare-repository") == "true":
        return None
    return Path(clone.git.text("rev-parse", "--show-toplevel"))


def folder_with_branch(clone: Clone, branch: str) -> Path | None:
    """The work tree in which a branch is checked out, if there is one."""
    folder = ""
    for line in clone.git.lines("worktree", "list", "--porcelain"):
        if line.startswith("worktree "):
            folder = line.removeprefix("worktree ")
        elif line == f"branch refs/heads/{branch}":
            return Path(folder)
    return None


def fast_forward(clone: Clone, folder: Path, branch: str, commit: str, submitted: Submitted) -> str | None:
    """Move the branch that is checked out in a folder to a commit. Returns why not, if it has changed nothing."""
    git = at(folder)
    try:
        head = git.text("rev-parse", "--verify", f"refs/heads/{branch}")
        if not clone.contains(head, commit):
            _check_idle(clone, git, head, commit)
            _move(clone, git, branch, head, commit, _replaceable(clone, git, folder, head, commit, submitted))
    except (_InTheWay, ReconcilerError, OSError) as why:
        return str(why)
    return None


def _check_idle(clone: Clone, git: Git, head: str, commit: str) -> None:
    if not clone.contains(commit, head):
        raise _InTheWay("it has commits that are not pushed")
    git_dir = Path(git.text("rev-parse", "--absolute-git-dir"))
    if any((git_dir / name).exists() for name in _UNDER_WAY):
        raise _InTheWay("a merge or the like is under way")


def _replaceable(clone: Clone, git: Git, folder: Path, head: str, commit: str, submitted: Submitted) -> list[str]:
    """The edited or untracked files that the move would replace, and whose content the commit has taken in.

    Raises _InTheWay for any other that it would replace. Git itself would overwrite an ignored file.
    """
    added = {path for path, _ in clone.diff(head, commit, options=("--diff-filter=A",))}
    states, found = _states(git), []
    changes = dict(clone.diff(head, commit))
    _check_room(folder, added, {path for path, new in changes.items() if new.mode == _ABSENT})
    for path, new in changes.items():
        file, state = folder / path, states.get(path, "")
        is_untracked = path in added and (file.is_file() or file.is_symlink())
        is_deleted_in_both = new.mode == _ABSENT and not os.path.lexists(file)
        if is_deleted_in_both or not (is_untracked or state):
            continue
        # A staged version that differs from the one on disk is work that the commit does not have.
        has_one_version = " " in state or not state
        if not (has_one_version and new.is_file and file.is_file() and not file.is_symlink()):
            raise _InTheWay(f"you have changes in {path}")
        if git.text("hash-object", "--", path) not in (new.id, _blob_id(git, submitted.get(path))):
            raise _InTheWay(f"you have changes in {path}")
        found.append(path)
    return found


def _check_room(folder: Path, added: set[str], deleted: set[str]) -> None:
    """Raise _InTheWay if a new folder would take the place of a file, or a new file that of a folder with files."""
    parents = {parent for path in added for parent in Path(path).parents[:-1]}
    folders = (folder / path for path in added if (folder / path).is_dir() and not (folder / path).is_symlink())
    inner = (each.relative_to(folder) for top in folders for each in top.rglob("*"))
    for path in chain(sorted(parents), inner):
        file = folder / path
        if (file.is_file() or file.is_symlink()) and path.as_posix() not in deleted:
            raise _InTheWay(f"your {path} is in the way, and has to be moved first")


def _states(git: Git) -> dict[str, str]:
    """The two letters that `git status` gives each tracked file that is staged or edited."""
    options = ("--porcelain", "-z", "--no-renames", "--untracked-files=no", "--ignore-submodules")
    rows = os.fsdecode(git.run("--no-optional-locks", "status", *options)).split("\0")[:-1]
    return {row[3:]: row[:2] for row in rows}


def _blob_id(git: Git, content: bytes | None) -> str | None:
    return None if content is None else git.run("hash-object", "--stdin", stdin=content).decode().strip()


def _move(clone: Clone, git: Git, branch: str, head: str, commit: str, replaceable: list[str]) -> None:
    """Move the branch, the index and the files, or else none of them.

    The replaceable files are staged and counted as part of the old commit, so that Git finds nothing to lose in them.
    """
    ref, saved = f"refs/heads/{branch}", _entries(git, replaceable)
    with _uninterrupted(), ExitStack() as undo:
        git.run("update-ref", "-m", "reconciler: fast-forward", ref, commit, head)
        undo.callback(git.run, "update-ref", ref, head, commit)
        old = head
        if replaceable:
            git.run("update-index", "--add", "--", *replaceable)
            undo.callback(_restore, git, replaceable, saved)
            staged = _entries(git, replaceable)
            contents = dict(zip(staged, clone.objects.read([each.id for each in staged.values()]), strict=True))
            modes = {path: each.mode == "100755" for path, each in staged.items()}
            old = draft_commit(clone, head, contents, modes)
        git.ask("update-index", "-q", "--refresh")
        git.run("read-tree", "-m", "-u", "--no-recurse-submodules", old, commit)
        undo.pop_all()


def _entries(git: Git, paths: list[str]) -> dict[str, Entry]:
    """What the index has for those of the paths that it has."""
    rows = os.fsdecode(git.run("ls-files", "--stage", "-z", "--", *paths)).split("\0")[:-1] if paths else []
    return {row.partition("\t")[2]: Entry(*row.split()[:2]) for row in rows}


def _restore(git: Git, paths: list[str], saved: Mapping[str, Entry]) -> None:
    git.run("update-index", "--force-remove", "--", *paths)
    rows = "".join(f"{entry.mode} {entry.id}\t{path}\0" for path, entry in saved.items())
    git.run("update-index", "-z", "--index-info", stdin=os.fsencode(rows))


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Put off Ctrl-C and the like until the block has ended."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM, signal.SIGHUP})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
