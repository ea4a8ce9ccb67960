"""A repository on this disk: either a user's own, which is never repaired, or a private one in the cache, which is."""

import hashlib
import os
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import TypeVar

from reconciler.git.plumbing.location import Location
from reconciler.git.plumbing.objects import Entry, Objects
from reconciler.git.plumbing.process import Git, GitFailed, NoAnswer
from reconciler.model.errors import Unreachable

T = TypeVar("T")

_SHA256_DIGITS = 64
_CHANGES_BETWEEN_COLLECTIONS = 50
_GITS_THRESHOLD, _PRIVATE_THRESHOLD = "6700", "1000"
# A commit that the status branch has lost is restored from here, so it must outlast a collection.
_COLLECTION = ("-c", "gc.autoDetach=false", "-c", "gc.pruneExpire=2.weeks.ago")
# Old tools wrote these faults into commits that hosts still serve. A new clone would have them too.
_FAULTS_OF_HISTORY = (
    "badDate",
    "badDateOverflow",
    "badEmail",
    "badName",
    "badTimezone",
    "missingEmail",
    "missingNameBeforeEmail",
    "missingSpaceBeforeDate",
    "missingSpaceBeforeEmail",
    "zeroPaddedDate",
)
_FSCK = (*(word for fault in _FAULTS_OF_HISTORY for word in ("-c", f"fsck.{fault}=ignore")), "fsck", "--no-dangling")


class Clone:
    """A repository on this disk. Used by itself, it is a user's own, so nothing in it is repaired or replaced."""

    def __init__(self, name: str, path: Path, git: Git) -> None:
        self.name, self.path, self.git = name, path, git
        self.objects = Objects(git, name, self.note_failed_read)
        self.is_read_only = False
        """Set by a process that only follows what another fetches. It then takes no lock, and asks for no repair."""
        self._write_lock = threading.Lock()
        self._changes = 0

    def change(self, action: Callable[[], T]) -> T:
        """Run an action that writes to the clone, and return its result.

        Such actions run one at a time, and readers never wait for them. A private clone runs an action a second time
        after a repair.
        """
        self._require_writable()
        with self._write_lock:
            return action()

    def note_failed_read(self) -> None:
        """Note that a read failed, so that a private clone is checked for damage at its next change."""

    def note_new_objects(self) -> None:
        """Note, within `change`, that objects were added.

        Git's own commands collect garbage when there is enough of it, and ours are told not to. So a process that
        stays does it now and then, at the threshold that the user has set.
        """
        self._changes += 1
        if self._changes % _CHANGES_BETWEEN_COLLECTIONS == 0:
            with suppress(Unreachable):
                # The last value is the one that every command of ours is given.
                stated = self.git.lines("config", "--get-all", "gc.auto")[:-1]
                self._collect(stated[-1] if stated else _GITS_THRESHOLD)

    def prepare_for(self, commit: str) -> None:
        """Make the clone able to store a commit with an id of this length. Call it within `change`."""

    def object_format(self) -> str:
        """The hash function of the clone's ids: `sha1` or `sha256`."""
        return self.git.text("rev-parse", "--show-object-format")

    def empty_tree(self) -> str:
        """The id of the tree with no files, which depends on the repository's hash function."""
        return self.git.text("hash-object", "-t", "tree", "--stdin")

    def shallow_commits(self) -> set[str]:
        """The commits whose parents a shallow clone has left out."""
        try:
            return set((self.path / "shallow").read_text().split())
        except FileNotFoundError:
            return set()
        except OSError as error:
            raise Unreachable(f"{self.name}: cannot read {self.path}: {error.strerror}") from None

    def cuts(self, commit: str) -> list[str]:
        """The ancestors of the commit whose parents a shallow clone has left out."""
        roots = self.git.lines("rev-list", "--max-parents=0", commit, "--")
        edge = sorted(self.shallow_commits().intersection(roots))
        texts = zip(edge, self.objects.read(edge), strict=True)
        return [root for root, text in texts if b"\nparent " in text.partition(b"\n\n")[0]]

    def is_partial(self) -> bool:
        """Whether it was cloned with a filter, and so fetches objects as they are read."""
        return any(self.path.glob("objects/pack/*.promisor"))

    def partial_packs(self) -> set[Path]:
        """The files of packs that are still being written, or that never were finished."""
        return set(self.path.glob("objects/pack/tmp_*"))

    def commit(self, revision: str) -> str | None:
        """The id of the commit that a revision names, by Git's rules for names. None if the clone lacks it."""
        if not self.path.exists():
            return None
        return self.git.ask("rev-parse", "--quiet", "--verify", "--end-of-options", f"{revision}^{{commit}}")

    def ref(self, name: str) -> str | None:
        """The commit of the ref with exactly this name, or None if there is no such ref.

        Unlike `commit`, it raises if the ref is there but cannot be read.
        """
        if not self.path.exists():
            return None
        if self.git.ask("show-ref", "--quiet", "--verify", name) is None:
            if self._is_damaged_ref(name):
                raise GitFailed(f"{self.name}: the ref {name} is damaged")
            return None
        return self.git.text("rev-parse", "--verify", f"{name}^{{commit}}")

    def files(self, commit: str, folder: str = "") -> Iterator[tuple[str, Entry]]:
        """The path and entry of every file that a commit has in a folder, at any depth."""
        for row in self._fields("ls-tree", "-r", "-z", "--full-tree", commit, "--", *filter(None, [folder])):
            facts, _, path = row.partition("\t")
            mode, _, blob = facts.split()
            yield path, Entry(mode, blob)

    def diff(self, old: str, new: str, *folders: str, options: tuple[str, ...] = ()) -> Iterator[tuple[str, Entry]]:
        """The path and new entry of every file that differs between two commits. A deleted file has mode 000000."""
        command = ("diff-tree", "-r", "-z", "--no-renames", "--no-abbrev", *options)
        rows = self._fields(*command, old, new, "--", *filter(None, folders))
        for facts, path in zip(rows[::2], rows[1::2], strict=True):
            _, mode, _, blob, _ = facts.split()
            yield path, Entry(mode, blob)

    def contains(self, tip: str, commit: str) -> bool:
        """Whether a commit is `tip` or one of its ancestors."""
        if tip == commit:
            return True
        known = self.commit(commit)
        return known is not None and self.git.ask("merge-base", "--is-ancestor", known, tip) is not None

    def close(self) -> None:
        self.git.close()
        self.objects.release()

    def _require_writable(self) -> None:
        if self.is_read_only:
            raise NoAnswer(f"{self.name}: the clone lacks something that the reconciler has yet to fetch")

    def _fields(self, *command: str) -> list[str]:
        return os.fsdecode(self.git.run(*command)).split("\0")[:-1]

    def _collect(self, threshold: str) -> None:
        """Collect garbage if there are more loose objects than that, or too many packs."""
        try:
            self.git.run("-c", f"gc.auto={threshold}", *_COLLECTION, "gc", "--auto", "--quiet")
        finally:
            self.objects.release()

    def _is_damaged_ref(self, ref: str) -> bool:
        """Whether a ref that Git does not show is damaged. Git answers alike for one that is absent."""
        if (self.path / "reftable").is_dir():
            return self.git.ask("show-ref", "--exists", "HEAD") is None
        return (self.path / ref).is_file() and self.git.ask("symbolic-ref", "--quiet", ref) is None


class PrivateClone(Clone):
    """The bare clone of a URL in the cache. Processes may share it, and it is made anew if it is damaged."""

    def __init__(self, location: Location, cache: Path, timeout: float) -> None:
        path = cache.absolute() / f"{hashlib.sha256(os.fsencode(location.url)).hexdigest()[:24]}.git"
        # Damage is found and repaired in refs that are files. An older Git would refuse `init --ref-format`.
        environment = location.environment | {"GIT_DEFAULT_REF_FORMAT": "files"}
        super().__init__(location.url, path, Git(location.url, (f"--git-dir={path}", *location.options), environment))
        self._timeout = timeout
        self._damage_marker = path / "suspect"
        self._lock_file = path.with_suffix(".turn")
        """Every release that shares the cache must lock the same file, so its name stays."""
        self.git.on_progress.append(self._lock_file.touch)

    def change(self, action: Callable[[], T]) -> T:
        self._require_writable()
        try:
            with self._write_lock, self._lock_out_processes():
                # Nobody else is writing, so these were left by a process that was killed.
                for path in self.partial_packs():
                    path.unlink(missing_ok=True)
                if not self.path.exists() or self._damage_marker.exists():
                    self._repair(thorough=True)
                try:
                    return action()
                except Unreachable as error:
                    if not self._repair(thorough=isinstance(error, GitFailed)):
                        raise
                return action()
        except OSError as error:
            raise Unreachable(f"{self.name}: cannot use the cache {self.path.parent}: {error.strerror}") from None

    def note_failed_read(self) -> None:
        # On disk, so that the next command repairs the clone if this one ends first.
        if not self.is_read_only:
            with suppress(OSError):
                self._damage_marker.touch()

    def note_new_objects(self) -> None:
        if self._changes % _CHANGES_BETWEEN_COLLECTIONS == 0:
            with suppress(GitFailed):
                self._collect(_PRIVATE_THRESHOLD)
        self._changes += 1

    def prepare_for(self, commit: str) -> None:
        wanted = "sha256" if len(commit) == _SHA256_DIGITS else "sha1"
        if self.object_format() != wanted:
            self._create(wanted)

    def _lock_out_processes(self) -> AbstractContextManager[object]:
        """Take the lock that keeps other processes out. The kernel drops it with its holder, so it is never stale.

        The holder touches the lock file while a long transfer moves. So the time limit is not on the whole wait, but
        on how long the file's modification time stays the same.
        """
        # Commands that read a folder never take this lock, and need not pay for the import.
        from filelock import FileLock, Timeout

        first_seen: dict[int, float] = {}

        def poll_for_silence() -> bool:
            since = first_seen.setdefault(self._lock_file.stat().st_mtime_ns, time.monotonic())
            return time.monotonic() - since > self._timeout

        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            # The library's fallback for a file system without flock is a lock that can outlive its holder.
            return FileLock(self._lock_file, fallback_to_soft=False).acquire(cancel_check=poll_for_silence)
        except Timeout:
            raise NoAnswer(f"{self.name}: another process kept {self.path} for over {self._timeout:g} s") from None

    def _repair(self, *, thorough: bool) -> bool:
        """Remove Git's stale lock files, replace a damaged clone, and return whether anything was wrong.

        A sound clone is kept: while the remote is down, it is all there is.
        """
        stale = list(self.path.rglob("*.lock"))
        for lock in stale:
            lock.unlink(missing_ok=True)
        try:
            self.git.run(*(_FSCK if thorough else ("rev-parse", "--git-dir")))
        except GitFailed:
            self._create("sha1")
            return True
        self._damage_marker.unlink(missing_ok=True)
        return bool(stale)

    def _create(self, object_format: str) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
        self.git.run("init", "--quiet", "--bare", "--template=", f"--object-format={object_format}")
        self.objects.release()
