"""Writes a change as a commit that no branch points at: first as a draft to plan with, and then as the user's own."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

from reconciler.git.plumbing.clone import Clone
from reconciler.git.plumbing.process import GitFailed
from reconciler.model.errors import ReconcilerError, UsageError

PATIENCE = 600.0
"""How many seconds a hook or a prompt for a passphrase may stay silent."""
_RUN_HOOK = 'alias.commit-msg=!run() { "$@"; }; run'


def author_name(clone: Clone) -> str:
    """The name that the user's commits get. Raises UsageError if Git would refuse to commit."""
    try:
        clone.git.run("var", "GIT_COMMITTER_IDENT")
        return clone.git.text("var", "GIT_AUTHOR_IDENT").partition(" <")[0]
    except GitFailed:
        raise UsageError(
            'Git does not know who you are. Run `git config --global user.name "Your Name"`, and the same for '
            "user.email."
        ) from None


def draft_commit(clone: Clone, parent: str, files: Mapping[str, bytes | None], executable: Mapping[str, bool]) -> str:
    """A commit on `parent` with these files changed, which is neither signed nor shown to a hook. None deletes a file.

    Paths are from the top of the repository. A file that `executable` does not name keeps its mode.
    """
    ident = clone.git.run("var", "GIT_AUTHOR_IDENT")
    stream = [b"commit refs/reconciler/new\nmark :1\ncommitter %bdata 0\nfrom %b\n" % (ident, parent.encode())]
    for path in files:
        _check_path(path)
    before = dict(clone.files(parent, os.path.commonpath(list(files)))) if files else {}
    for path, content in sorted(files.items(), key=lambda item: item[1] is not None):
        old = before.get(path)
        if old and not old.is_file:
            raise ReconcilerError(f"{path} is a link or a submodule, so it is not edited. Change what it leads to.")
        if content is None:
            stream.append(b"D %b\n" % _quoted(path))
        else:
            mode = b"100755" if executable.get(path, old and old.mode == "100755") else b"100644"
            stream.append(b"M %b inline %b\ndata %d\n%b\n" % (mode, _quoted(path), len(content), content))
    # The reset leaves the ref unwritten.
    stream.append(b"\nget-mark :1\nreset refs/reconciler/new\n\ndone\n")
    # On a disk that ignores case, Git would otherwise take `Job.yaml` for `job.yaml`.
    command = ("-c", "core.ignoreCase=false", "fast-import", "--quiet", "--done")
    commit = clone.git.run(*command, stdin=b"".join(stream)).decode().strip()
    if lost := next((path for path, _ in clone.diff(parent, commit) if path not in files), None):
        raise ReconcilerError(f"{lost} is in the way: a file and a folder cannot share a name. Choose another name.")
    return commit


def final_commit(clone: Clone, parent: str, draft: str, message: str) -> str:
    """The draft as the user's own commit, after the `commit-msg` hook, and signed if the user's settings say so.

    The `pre-commit` hook is not run, since it would check the files on disk and not those of this commit.
    """
    signs = clone.git.ask("config", "--type=bool", "commit.gpgSign") == "true"
    command = ("commit-tree", *(["-S"] if signs else []), "-p", parent, clone.objects.root(draft))
    text = _after_hook(clone, f"{message.strip()}\n".encode(errors="replace"))
    try:
        return clone.git.transfer(*command, stdin=text, silence=PATIENCE).decode().strip()
    except GitFailed as error:
        raise ReconcilerError(f"{error}. Nothing was pushed.") from None


def diff_text(clone: Clone, parent: str, commit: str) -> str:
    """The difference between two commits, as a patch."""
    options = ("--patch", "--find-renames", "--no-color", "--no-ext-diff", "--no-textconv")
    return clone.git.run("diff-tree", *options, parent, commit).decode(errors="replace")


def as_committed(clone: Clone, path: str, content: bytes) -> bytes:
    """What `git add` would store for a file of this path, after converting its line ends and applying any filter."""
    blob = clone.git.run("hash-object", "-w", "--stdin", f"--path={path}", stdin=content).decode().strip()
    return next(clone.objects.read([blob]))


def _after_hook(clone: Clone, message: bytes) -> bytes:
    """The message as the user's `commit-msg` hook leaves it. Raises ReconcilerError if the hook refuses it."""
    git = clone.git.with_hooks()
    hook = Path(git.text("rev-parse", "--path-format=absolute", "--git-path", "hooks/commit-msg"))
    if not (hook.is_file() and os.access(hook, os.X_OK)):
        return message
    with tempfile.TemporaryDirectory(prefix="reconciler-") as folder:
        file = Path(folder) / "COMMIT_EDITMSG"
        file.write_bytes(message)
        try:
            # An alias runs it at the top of the work tree, as `git commit` does. `git hook run` needs Git 2.36.
            git.transfer("-c", _RUN_HOOK, "commit-msg", str(hook), str(file), silence=PATIENCE)
        except GitFailed as error:
            raise ReconcilerError(f"Your commit-msg hook refuses the commit, so nothing was pushed. {error}") from None
        return file.read_bytes()


def _check_path(path: str) -> None:
    if any(name.lower() in ("", ".", "..", ".git") for name in path.split("/")):
        raise ReconcilerError(f"{path} cannot be the path of a file in Git. Rename it.")


def _quoted(path: str) -> bytes:
    """A path as `git fast-import` reads it, whatever bytes it holds."""
    return b'"%b"' % b"".join(b"\\%03o" % byte for byte in os.fsencode(path))
