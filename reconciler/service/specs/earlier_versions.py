"""Reads from Git what files held before: to tell damage from an edit, and one trial from another of its name."""

import logging
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cached_property, lru_cache

from reconciler.compiler.damaged_files import Damage, Name, has_lost_a_spec, names_in
from reconciler.compiler.declarations import Declarations, Files
from reconciler.compiler.file import declarations_of
from reconciler.compiler.record_facts import RecordFacts
from reconciler.model.diagnostics import Diagnostic, error
from reconciler.model.errors import ReconcilerError
from reconciler.model.jobs import name_of
from reconciler.model.records import Record, Records
from reconciler.model.specs import Tree, damage_error_for
from reconciler.specs.truncation import truncation_error
from reconciler.specs.yaml.reading import may_hold_specs

log = logging.getLogger(__name__)

TreeAt = Callable[[str], Tree | None]
"""The spec files of a commit, or None if that commit cannot be had."""

_STILL_DAMAGED = "the file was found damaged, and has not changed since. Restore it, or add a comment if it is whole"


class EarlierVersions:
    """Answers the compiler's questions about earlier commits, and caches the last few that it has read."""

    def __init__(self, tree_at: TreeAt) -> None:
        self._tree_at = lru_cache(maxsize=4)(tree_at)
        self._trials_in = lru_cache(maxsize=16)(self._read_trials)

    def find_damage(
        self, tree: Tree, records: RecordFacts, files: Files, damage_errors: Mapping[str, Diagnostic]
    ) -> Mapping[str, Damage]:
        """The files of a tree that are damaged, going by the last versions of them that a pass could read."""
        return records.ask(_DamageFinder(tree, files, damage_errors, self._tree_at).damaged)

    def trial_hash(self, record: Record) -> str:
        """The hash of a trial, by the commit that its record names. "" if that commit does not tell."""
        return self._trials_in(record.commit, record.file).get(name_of(record.id), "")

    def _read_trials(self, commit: str, file: str) -> dict[str, str]:
        """The hash of each trial that a file declared in a commit, by name."""
        try:
            tree = self._tree_at(commit) if commit else None
            if tree is None or file not in tree.files:
                return {}
            declared = declarations_of(file, tree.files[file], dict(tree.read([file]))[file])
        except ReconcilerError as failure:
            log.warning("Cannot read %s as of commit %s: %s", file, commit[:12], failure)
            return {}
        return {job.name: job.trial for job in declared.jobs}


class _DamageFinder:
    """Compares the files of one tree with the last versions of them that a pass could read."""

    def __init__(self, tree: Tree, files: Files, damage_errors: Mapping[str, Diagnostic], tree_at: TreeAt) -> None:
        self._tree, self._files, self._damage_errors, self._tree_at = tree, files, damage_errors, tree_at
        self._found_since: dict[str, dict[str, Damage] | None] = {}
        """The results of `_since`, by commit."""

    def damaged(self, records: Records) -> dict[str, Damage]:
        """The files that were damaged since the last pass, and those that were damaged before it and still are."""
        summary = records.summary
        found = dict(self._since(summary.revision) or {}) if summary.revision else {}
        gone = summary.last_readable.keys() - self._tree.files.keys()
        moves = _moves(gone, self._files.keys() - self._files_in(summary.revision)) if gone else {}
        for old_path, commit in summary.last_readable.items():
            since = self._since(commit)
            if since and old_path in gone and old_path not in moves:
                # Once another folder is read, a file that stayed where it was has another path.
                moves |= _moves([old_path], since)
            file = moves.get(old_path, old_path)
            found.pop(file, None)
            if since and file in since:
                found[file] = since[file]
            elif since is None and file in self._files and self._files[file].blob == summary.unreadable.get(old_path):
                found[file] = Damage(commit, Declarations(), error(file, 1, _STILL_DAMAGED))
        return found

    def _files_in(self, commit: str | None) -> Collection[str]:
        """The paths of a commit. Empty if it cannot be compared."""
        earlier = self._tree_at(commit) if commit and self._since(commit) is not None else None
        return earlier.files.keys() if earlier else ()

    def _since(self, commit: str) -> dict[str, Damage] | None:
        """The files that were damaged since a commit.

        None if the clone lacks the commit or its files, or if the specs lay in another folder then.
        """
        if commit not in self._found_since:
            try:
                earlier = self._tree_at(commit)
                self._found_since[commit] = dict(self._compare(commit, earlier)) if earlier and earlier.files else None
            except ReconcilerError as failure:
                log.warning("Cannot compare the specs with those of commit %s: %s", commit[:12], failure)
                self._found_since[commit] = None
        return self._found_since[commit]

    def _compare(self, commit: str, earlier: Tree) -> Iterator[tuple[str, Damage]]:
        """Each file that held specs in the earlier tree, and is now unreadable, short of a spec or cut short."""
        files, blobs = self._files, self._tree.files
        changed = [path for path, blob in earlier.files.items() if blobs.get(path) != blob]
        paths = {path: path for path in changed if path in files or damage_error_for(path, self._damage_errors)}
        paths = _moves([path for path in changed if path not in blobs], files.keys() - earlier.files.keys()) | paths
        paths = {old: path for old, path in paths.items() if blobs.get(path) != earlier.files[old]}
        texts = dict(self._tree.read([path for path in paths.values() if path in files and not files[path].unreadable]))
        for old_path, before in earlier.read(paths):
            file = paths[old_path]
            if not isinstance(before, bytes) or not may_hold_specs(before):
                continue
            data, damage_error = texts.get(file), damage_error_for(file, self._damage_errors)
            is_unreadable = file in files and files[file].unreadable
            cut = truncation_error(file, before, data) if isinstance(data, bytes) and not is_unreadable else None
            if not (is_unreadable or damage_error or cut):
                continue
            held = declarations_of(file, earlier.files[old_path], before, expand=False)
            if held.unreadable or held.is_template or not held.holds_specs:
                continue
            if is_unreadable:
                yield file, Damage(commit, held, None)
            elif damage_error and has_lost_a_spec(held, damage_error, self._declared_names):
                yield file, Damage(commit, held, damage_error)
            elif cut:
                yield file, Damage(commit, held, cut)

    @cached_property
    def _declared_names(self) -> Counter[Name]:
        return names_in(self._files.values())


def _moves(gone: Collection[str], new: Collection[str]) -> dict[str, str]:
    """The new path of each file that moved and kept its name. The path with the longest common ending wins."""
    by_ending = {ending: path for path in sorted(new) for ending in _endings(path)}
    moves = {old: next((by_ending[each] for each in _endings(old) if each in by_ending), None) for old in gone}
    return {old: path for old, path in moves.items() if path}


def _endings(path: str) -> list[str]:
    """The path, and what is left of it as each of its folders is taken off the front."""
    steps = path.split("/")
    return ["/".join(steps[index:]) for index in range(len(steps))]
