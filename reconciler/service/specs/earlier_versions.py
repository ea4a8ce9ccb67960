"""Reads from Git what files held before: to tell damage from an edit, and one trial from another of its name."""

import logging
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cached_property, lru_cache

from reconciler.compiler.damage import Damage, Name, has_lost_a_spec, names_in
from reconciler.compiler.file import Declarations, declarations_of
from reconciler.model.diagnostics import Diagnostic, error
from reconciler.model.errors import ReconcilerError
from reconciler.model.ids import name_of
from reconciler.model.records import Record, Records
from reconciler.model.specs import Tree, damage_error_for
from reconciler.specs.truncation import cut_short, line_of_cut
from reconciler.specs.yaml.reading import may_hold_specs

log = logging.getLogger(__name__)

TreeAt = Callable[[str], Tree | None]
"""The spec files of a commit, or None if that commit cannot be had."""

_STILL_DAMAGED = "the file was found damaged, and has not changed since. Restore it, or add a comment if it is whole"


class EarlierVersions:
    def __init__(self, tree_at: TreeAt) -> None:
        self.tree_at = lru_cache(maxsize=4)(tree_at)
        self._trials_in = lru_cache(maxsize=16)(self._read_trials)

    def trial_hash(self, record: Record) -> str:
        """The hash of a trial, by the commit that its record names. "" if that commit does not tell."""
        return self._trials_in(record.commit, record.file).get(name_of(record.id), "")

    def _read_trials(self, commit: str, file: str) -> dict[str, str]:
        try:
            tree = self.tree_at(commit) if commit else None
            if tree is None or file not in tree.files:
                return {}
            declared = declarations_of(file, tree.files[file], dict(tree.read([file]))[file])
        except ReconcilerError as failure:
            log.warning("Cannot read %s as of commit %s: %s", file, commit[:12], failure)
            return {}
        return {claim.name: claim.trial for claim in declared.jobs}


class DamageFinder:
    """Compares the files of one tree with the last versions of them that a pass could read."""

    def __init__(
        self, tree: Tree, files: Mapping[str, Declarations], damage_errors: Mapping[str, Diagnostic], tree_at: TreeAt
    ) -> None:
        self._tree, self._files, self._damage_errors, self._tree_at = tree, files, damage_errors, tree_at
        self._found_since: dict[str, dict[str, Damage] | None] = {}

    def damaged(self, records: Records) -> dict[str, Damage]:
        summary = records.summary
        found = dict(self._since(summary.revision) or {}) if summary.revision else {}
        gone = summary.last_readable.keys() - self._tree.files.keys()
        moves = _moves(gone, self._files.keys() - self._files_in(summary.revision)) if gone else {}
        for old_path, commit in summary.last_readable.items():
            file, since = moves.get(old_path, old_path), self._since(commit)
            found.pop(file, None)
            if since and file in since:
                found[file] = since[file]
            elif since is None and file in self._files and self._files[file].blob == summary.unreadable.get(old_path):
                found[file] = Damage(commit, Declarations(""), error(file, 1, _STILL_DAMAGED))
        return found

    def _files_in(self, commit: str | None) -> Collection[str]:
        """The paths of a commit. None are known if it cannot be compared."""
        earlier = self._tree_at(commit) if commit and self._since(commit) is not None else None
        return earlier.files.keys() if earlier else ()

    def _since(self, commit: str) -> dict[str, Damage] | None:
        """None if the clone lacks the commit or its files, or if the specs lay in another folder then."""
        if commit not in self._found_since:
            try:
                earlier = self._tree_at(commit)
                self._found_since[commit] = dict(self._compare(commit, earlier)) if earlier and earlier.files else None
            except ReconcilerError as failure:
                log.warning("Cannot compare the specs with those of commit %s: %s", commit[:12], failure)
                self._found_since[commit] = None
        return self._found_since[commit]

    def _compare(self, commit: str, earlier: Tree) -> Iterator[tuple[str, Damage]]:
        files, blobs = self._files, self._tree.files
        changed = [path for path, blob in earlier.files.items() if blobs.get(path) != blob]
        paths = {path: path for path in changed if path in files or damage_error_for(path, self._damage_errors)}
        paths = _moves([path for path in changed if path not in blobs], files.keys() - earlier.files.keys()) | paths
        paths = {old: path for old, path in paths.items() if blobs.get(path) != earlier.files[old]}
        texts = dict(self._tree.read([path for path in paths.values() if path in files]))
        for old_path, before in earlier.read(paths):
            file = paths[old_path]
            if not isinstance(before, bytes) or not may_hold_specs(before):
                continue
            data, damage_error = texts.get(file), damage_error_for(file, self._damage_errors)
            is_unreadable = file in files and files[file].unreadable
            cut_at = line_of_cut(before, data) if isinstance(data, bytes) and not is_unreadable else None
            if not (is_unreadable or damage_error or cut_at):
                continue
            held = declarations_of(file, earlier.files[old_path], before)
            if held.unreadable or held.is_template or not held.holds_specs:
                continue
            if is_unreadable:
                yield file, Damage(commit, held, None)
            elif damage_error and has_lost_a_spec(held, damage_error, self._declared_names):
                yield file, Damage(commit, held, damage_error)
            elif cut_at:
                yield file, Damage(commit, held, error(file, cut_at, cut_short(cut_at)))

    @cached_property
    def _declared_names(self) -> Counter[Name]:
        return names_in(self._files.values())


def _moves(gone: Collection[str], new: Collection[str]) -> dict[str, str]:
    """From old paths to new ones, for files that kept their name. The path with the longest common ending wins."""
    by_ending = {ending: path for path in sorted(new) for ending in _endings(path)}
    moves = {old: next((by_ending[each] for each in _endings(old) if each in by_ending), None) for old in gone}
    return {old: path for old, path in moves.items() if path}


def _endings(path: str) -> list[str]:
    """The path, and what is left of it as each of its folders is taken off the front."""
    steps = path.split("/")
    return ["/".join(steps[index:]) for index in range(len(steps))]
