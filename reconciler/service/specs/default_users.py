"""Finds the user of each new job whose spec states none: the author of the commit that added it.

The last commit that changed the job's file would not do. The file may hold several people's jobs, and a colleague may
have fixed or moved the job before any pass recorded it. So each job's name is followed back through the versions of
its file, to the commit whose parents do not declare it.
"""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from functools import lru_cache

from reconciler.compiler.file import declarations_of
from reconciler.git.specs.history import Change, History
from reconciler.model.containment import contain
from reconciler.model.errors import ReconcilerError
from reconciler.model.jobs import name_of
from reconciler.model.records import Records
from reconciler.model.specs import Specs, Tree
from reconciler.model.users import user_name, user_of

log = logging.getLogger(__name__)

_RECENT_COMMITS = 50
"""So many commits are read first, which as a rule reaches back to the last pass. Only older jobs cost all history."""
_MAX_FOLLOWED = 32 * 2**20
"""Through how many bytes of earlier versions a name is followed. The oldest commit that is reached counts then."""
_WORD = re.compile(r"[a-z0-9](?:[-.a-z0-9]*[a-z0-9])?")
_COMMENT_LINE = re.compile(r"(?m)^[ \t]*#.*")

_Declared = tuple[str, str]
"""The path of a file, and the name of a job or a matrix in it."""


class DefaultUsers:
    """Gives `Specs.default_users` for one tree after another, and keeps the answers that are still needed."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._authors: dict[_Declared, str] = {}

    def of(self, specs: Specs, records: Records, tree: Tree, commits: Sequence[Tree]) -> dict[str, str]:
        """The user of each job and matrix that needs one, by id. `commits` are those that `tree` is made from."""
        users: dict[str, str] = {}
        files = {
            job.parent or job.id: job.file
            for job in specs.jobs.values()
            if not job.user and not _recorded_user(job.id, records)
        }
        # A trial that is added to a matrix belongs to the user of the others.
        for matrix in files.keys() & specs.matrices.keys():
            recorded = Counter(filter(None, (_recorded_user(trial, records) for trial in specs.matrices[matrix])))
            if recorded:
                users[matrix] = recorded.most_common(1)[0][0]
        wanted = {key: (file, name_of(key)) for key, file in files.items() if key not in users}
        self._authors = {each: self._authors[each] for each in wanted.values() if each in self._authors}
        try:
            self._look_up(set(wanted.values()) - self._authors.keys(), tree, commits)
        except ReconcilerError as error:
            log.warning("Cannot tell who added the new jobs, so the last authors of their files count: %s", error)
        except Exception as error:
            contain(error, "the search for the users of new jobs")
        return users | {key: self._authors[each] for key, each in wanted.items() if each in self._authors}

    def _look_up(self, wanted: set[_Declared], tree: Tree, commits: Sequence[Tree]) -> None:
        """Find the authors of these jobs. Whoever runs the command counts as the author of what is not committed."""
        if not wanted:
            return
        uncommitted = _uncommitted(tree, commits)
        newest = [Change(self._history.next_author(), uncommitted)] if uncommitted else []
        for limit in (_RECENT_COMMITS, None):
            changes = self._history.changes([each.revision for each in commits if each.revision], limit)
            found = _Search([*newest, *changes], _Versions(self._history, tree)).authors(wanted, tree)
            self._authors |= {each: user_name(author) for each, author in found.items()}
            wanted = wanted - found.keys()
            if not wanted or len(changes) < _RECENT_COMMITS:
                break


def _recorded_user(job_id: str, records: Records) -> str:
    """The user that a job from Git has by its record. A job from outside Git that had its name is another job."""
    record = records.find(job_id)
    return user_of(record) if record and not record.submitted else ""


def _uncommitted(tree: Tree, commits: Sequence[Tree]) -> dict[str, tuple[str, ...]]:
    """The files in which the tree differs from all of the commits, in the form of `Change.blobs`."""
    if any(tree is each for each in commits):
        return {}
    paths = set(tree.files).union(*(each.files for each in commits))
    blobs = {path: tuple(each.files.get(path, "") for each in (*commits, tree)) for path in paths}
    return {path: ids for path, ids in blobs.items() if ids[-1] not in ids[:-1]}


class _Versions:
    """Tells which jobs a version of a file declares. Parsing is slow, so the words of its text are asked first."""

    def __init__(self, history: History, tree: Tree) -> None:
        self._history, self._tree = history, tree
        self._data = lru_cache(maxsize=8)(self._read)
        self._words = lru_cache(maxsize=8)(self._count_words)

    def size(self, path: str, blob: str) -> int:
        return len(self._data(path, blob))

    def declared(self, path: str, blob: str, names: Set[str]) -> set[str]:
        """Those of the names that this version declares. In a file with a syntax error, a mention is enough."""
        mentioned = {word for word in self._words(path, blob) if word in names} if names else set()
        if not mentioned:
            return mentioned
        outline = declarations_of(path, blob, self._data(path, blob), expand=False)
        if outline.unreadable:
            return mentioned
        return mentioned & {*(job.parent or job.name for job in outline.jobs), *outline.unlabelled}

    def inherited(self, path: str, earlier: str, later: str, names: set[str]) -> set[str]:
        """Those of the later version's jobs that the earlier one has too. One that both mention equally often is."""
        if not earlier:
            return set()
        before, after = self._words(path, earlier), self._words(path, later)
        untouched = {name for name in names if 0 < before[name] == after[name]}
        return untouched | self.declared(path, earlier, names - untouched)

    def _read(self, path: str, blob: str) -> bytes:
        if not blob:
            return b""
        if self._tree.files.get(path) != blob:
            return self._history.content(blob)
        data = dict(self._tree.read([path]))[path]
        return data if isinstance(data, bytes) else b""

    def _count_words(self, path: str, blob: str) -> Counter[str]:
        # A name is ASCII, and dropping the zero bytes leaves it whole in UTF-16 and UTF-32.
        text = self._data(path, blob).replace(b"\0", b"").decode("ascii", errors="replace")
        return Counter(_WORD.findall(_COMMENT_LINE.sub("", text)))


class _Search:
    """One walk through the changes, newest first, which follows each job to the earlier version that has it."""

    def __init__(self, changes: Iterable[Change], versions: _Versions) -> None:
        self._changes, self._versions = changes, versions
        self._followed: defaultdict[tuple[str, str], set[_Declared]] = defaultdict(set)
        """The jobs that are known to be in each version, by its path and its blob id."""
        self._bytes_read: Counter[str] = Counter()

    def authors(self, wanted: Iterable[_Declared], tree: Tree) -> dict[_Declared, str]:
        """The author for each of the tree's jobs that one of the changes adds."""
        for file, name in wanted:
            self._followed[file, tree.files[file]].add((file, name))
        found: dict[_Declared, str] = {}
        for change in self._changes:
            if not self._followed:
                break
            new: set[_Declared] = set()
            for path, blobs in change.blobs.items():
                if jobs := self._followed.pop((path, blobs[-1]), None):
                    new |= self._not_inherited(jobs, path, blobs)
            found |= dict.fromkeys(self._not_moved(new, change.blobs), change.author)
        return found

    def _not_inherited(self, jobs: set[_Declared], path: str, blobs: Sequence[str]) -> set[_Declared]:
        """Follow the jobs that an earlier version of their file has, and return the others."""
        *earlier, later = blobs
        for blob in filter(None, earlier):
            self._bytes_read[path] += self._versions.size(path, blob)
            if self._bytes_read[path] <= _MAX_FOLLOWED:
                names = self._versions.inherited(path, blob, later, {name for _, name in jobs})
                if inherited := {job for job in jobs if job[1] in names}:
                    self._followed[path, blob] |= inherited
                    jobs = jobs - inherited
        return jobs

    def _not_moved(self, jobs: set[_Declared], files: Mapping[str, Sequence[str]]) -> set[_Declared]:
        """Follow the jobs that the same commit takes out of another file, and return the others."""
        by_name: defaultdict[str, set[_Declared]] = defaultdict(set)
        for job in jobs:
            by_name[job[1]].add(job)
        for path, (*earlier, later) in files.items():
            for blob in filter(None, earlier):
                names = self._versions.declared(path, blob, by_name.keys())
                for name in names - self._versions.declared(path, later, names):
                    self._followed[path, blob] |= by_name.pop(name)
        return {job for namesakes in by_name.values() for job in namesakes}
