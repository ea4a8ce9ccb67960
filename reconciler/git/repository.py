"""A Git repository that holds specs, given as a URL or as a folder.

Of an open repository's methods, only `fetch`, `obtain`, `deepen` and `root` use the network, so the others work while
the remote is unreachable.
"""

import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from reconciler.git.plumbing.clone import Clone, PrivateClone
from reconciler.git.plumbing.location import Location, is_url, parse_url, redact
from reconciler.git.plumbing.process import Git, GitFailed, at
from reconciler.git.plumbing.remote import Remote
from reconciler.git.specs.history import History, earlier_folder, folders_holding, spec_paths
from reconciler.git.specs.revisions import COMMIT_ID, Revisions
from reconciler.git.specs.trees import CommitTree
from reconciler.model.errors import UsageError
from reconciler.model.specs import SETTINGS_FILE, Tree

_UPSTREAM = "reconciler-upstream"
"""The name under which a fork's upstream is tracked when it is given as a URL."""


class Repository:
    """A clone, its remote if it has one, and the folder within it that holds the specs."""

    def __init__(self, clone: Clone, remote: Remote | None, folder: str = "", *, forked: bool = False) -> None:
        self.clone, self.remote, self.folder = clone, remote, folder
        self.name, self.git_dir = clone.name, clone.path
        self.came_shallow = self.is_shallow
        """Whether it was shallow when it was opened, as a CI job's clone is."""
        self._prefix = f"{folder}/" if folder else ""
        self.revisions = Revisions(clone, remote, forked=forked)
        self._tree: CommitTree | None = None
        self.history = History(clone, self._prefix)

    @classmethod
    def open(cls, location: str, cache: Path, timeout: float = 60) -> "Repository | None":
        """The repository at a URL or around a folder.

        None for a folder that is in no repository, or if Git is not installed. A URL gets a private clone in `cache`.
        `timeout` is how many seconds a transfer may be silent.
        """
        if not is_url(location):
            return cls._in_place(location, timeout) if shutil.which("git") and Path(location).is_dir() else None
        url = parse_url(location)
        if not shutil.which("git"):
            raise UsageError(f"Reading {url.url} needs git. Install it, or give a folder.")
        clone = PrivateClone(url, cache, timeout)
        return cls(clone, Remote(clone, url.url, "origin", timeout))

    @classmethod
    def upstream_of(cls, folder: str, upstream: str, timeout: float = 60) -> "Repository":
        """A fork's clone, with the repository that it was forked from as its remote: a remote's name, or a URL."""
        url = parse_url(upstream)
        own = None if is_url(folder) else cls._in_place(folder, timeout, url)
        if own is None:
            raise UsageError("--upstream is for the folder of a fork's clone. Give that folder, or leave it out.")
        named = upstream in _remotes(own.clone.git)
        if not named and not is_url(upstream):
            raise UsageError(
                f"{folder} has no remote named {upstream!r}. Give --upstream a remote's name or a Git URL."
            )
        remote = Remote(own.clone, url.url, upstream if named else _UPSTREAM, timeout)
        return cls(own.clone, remote, own.folder, forked=True)

    @classmethod
    def _in_place(cls, location: str, timeout: float, login: Location | None = None) -> "Repository | None":
        """The user's own clone around a folder, or None. `login` has credentials for a remote's URL."""
        path = Path(location).resolve()
        try:
            facts = at(path).text("rev-parse", "--absolute-git-dir", "--git-common-dir", "--show-prefix")
        except GitFailed as error:
            if "not a git repository" in str(error):
                return None
            raise UsageError(str(error)) from None
        git_dir, common, prefix = facts.split("\n", 2)
        top = path.parents[prefix.count("/") - 1] if prefix else path
        options = ("-C", str(top), f"--git-dir={git_dir}", *(login.options if login else ()))
        clone = Clone(location, (path / common).resolve(), Git(location, options, login.environment if login else {}))
        name = _main_remote(clone.git)
        return cls(clone, Remote(clone, name, name, timeout) if name else None, prefix.removesuffix("/"))

    def close(self) -> None:
        """End every Git process, also one that another thread is waiting for."""
        self.clone.close()

    def head(self) -> str | None:
        """The commit that is checked out, if there is one."""
        return self.clone.commit("HEAD")

    def fetch(self, ref: str | None) -> None:
        """Bring a branch, tag or commit up to date. None stands for the default branch."""
        self.revisions.fetch(ref)
        if (remote := self.remote) and self.clone.is_partial():
            commit = self.resolve(ref)
            blobs = set(self.tree(commit).files.values())
            self.clone.change(lambda: remote.complete(commit, blobs))

    def resolve(self, ref: str | None) -> str:
        """The commit that a branch, tag or id stood for at the last fetch. None is the default branch."""
        return self.revisions.resolve(ref)

    def tree(self, commit: str) -> Tree:
        """The spec files of a commit. The listing is cached, and the next one starts from it."""
        tree = self._tree
        if tree is None or tree.revision != commit:
            tree = self._tree = self._list(commit)
        return tree

    def _list(self, commit: str) -> CommitTree:
        """A new listing of a commit's spec files. It starts from the cached listing if it can, which is quicker."""
        if previous := self._tree:
            # The cached listing's commit may be gone, after a forced push or with a wiped cache.
            with suppress(GitFailed):
                return CommitTree(self.clone, self._prefix, commit, previous)
        return CommitTree(self.clone, self._prefix, commit, None)

    def tree_in(self, folder: str, commit: str) -> Tree:
        """The spec files of any folder of the repository."""
        return CommitTree(self.clone, f"{folder}/" if folder else "", commit, None)

    def folders_holding(self, files: Collection[str], commit: str) -> Collection[str]:
        """The folders in which one of these relative paths leads to a file."""
        return folders_holding(files, spec_paths(self.clone, commit))

    def tree_at(self, commit: str, present: Tree) -> Tree | None:
        """The spec files of an earlier commit, from wherever the folder of `present` was then.

        None if the clone lacks the commit. The listing that `tree` has cached is left alone.
        """
        if not self.has(commit):
            return None
        tree = self._list(commit)
        mostly_kept = 2 * len(tree.files.keys() & present.files.keys()) > len(tree.files)
        if mostly_kept or SETTINGS_FILE in tree.files or present.revision is None:
            return tree
        folder = earlier_folder(self.clone, self.folder, present.files, commit, present.revision)
        return tree if folder == self.folder else self.tree_in(folder, commit)

    def has(self, commit: str) -> bool:
        """Whether the text is the full id of a commit that the clone has."""
        return bool(COMMIT_ID.fullmatch(commit) and self.clone.commit(commit))

    def obtain(self, commit: str) -> None:
        """Fetch a commit by its id, if the host allows that. A shallow clone gets it without its history."""
        if (remote := self.remote) and COMMIT_ID.fullmatch(commit):
            self.clone.change(lambda: remote.obtain(commit, history=not self.is_shallow))
            if not self.has(commit):
                # A fetch fails alike if it is refused and if the remote is down. This raises for the second.
                self.clone.change(lambda: remote.refs("refs/heads/*"))

    @property
    def is_shallow(self) -> bool:
        return bool(self.clone.shallow_commits())

    def deepen(self, commit: str) -> None:
        """Fetch what a shallow clone lacks of a commit's history."""
        if (remote := self.remote) and self.is_shallow:
            self.clone.change(lambda: remote.deepen(commit))

    def merge_base(self, first: str, second: str) -> str | None:
        return self.clone.git.ask("merge-base", first, second)

    def root(self, commit: str) -> str:
        """The first commit of a commit's history, by first parents."""
        self.deepen(commit)
        return self.clone.git.text("rev-list", "--first-parent", "--max-parents=0", commit, "--")

    def roots(self) -> list[str]:
        """The first commit of every history that a ref or a reflog of the clone still leads to."""
        return self.clone.git.lines("rev-list", "--ignore-missing", "--max-parents=0", "--all", "--reflog", "--")

    def address(self) -> str:
        """The URL of the remote with no credentials, or the clone's own path if it has no remote."""
        if self.remote is None:
            return str(self.git_dir)
        url = self.remote.url()
        if not is_url(url):
            # A path, which may be relative to the working tree.
            url = (self.git_dir.parent / url).resolve().as_uri()
        return redact(url).rstrip("/").removesuffix(".git")


def _remotes(git: Git) -> set[str]:
    """The names of the remotes that have a URL.

    `git remote` would also list an origin that exists only as `remote.origin.prune` in a user's settings.
    """
    keys = git.ask("config", "--name-only", "--get-regexp", r"^remote\..+\.url$") or ""
    return {key.removeprefix("remote.").removesuffix(".url") for key in keys.split("\n") if key}


def _main_remote(git: Git) -> str | None:
    """The remote to fetch from and push to: the only one, else `origin`, else the one that Git's settings name."""
    remotes = _remotes(git)
    if len(remotes) <= 1:
        return next(iter(remotes), None)
    name = "origin" if "origin" in remotes else git.ask("config", "clone.defaultRemoteName")
    return name if name in remotes else None
