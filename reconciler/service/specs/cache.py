"""The specs of a tree, with the work for unchanged files kept from one pass to the next.

Each pass builds its caches anew from the entries that it used, so nothing outlives its file.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from reconciler.compiler.damage import damage_errors_of, with_damage
from reconciler.compiler.file import Declarations, JobClaim, declarations_of
from reconciler.compiler.jobs import Bound, Scope, bind, terms_of
from reconciler.compiler.record_facts import RecordFacts
from reconciler.compiler.shared import Companion
from reconciler.compiler.templates import kustomizations_among, tool_inputs, with_templates
from reconciler.compiler.tree import check, check_without_settings
from reconciler.compiler.trial_names import TrialNames
from reconciler.model.queues import Permissions, Queue
from reconciler.model.records import Records
from reconciler.model.specs import SETTINGS_FILE, Settings, Specs, Tree, Unreadable
from reconciler.service.specs.earlier_versions import DamageFinder, EarlierVersions, TreeAt
from reconciler.specs.documents.settings import SettingsFile, read_settings
from reconciler.specs.globs import matches


class Rules(NamedTuple):
    """What to check a tree by, in place of its own settings and its queues' own permissions."""

    settings: Settings
    permissions: Mapping[str, Permissions]


Versions = Callable[[str, str], Iterable[bytes | None]]
"""The contents of a path as of a commit and before it, newest first. None where the file did not exist."""


@dataclass(slots=True)
class _Checked:
    """The last result, and all that it was worked out from."""

    tree: Tree
    rules: Rules | None
    generation: int
    facts: RecordFacts
    records: Records
    """The last records that were found to agree with the facts."""
    specs: Specs


class SpecCache:
    def __init__(self, tree_at: TreeAt = lambda _: None, versions: Versions = lambda *_: ()) -> None:
        """Both read the history of the specs. Without them, damage to a file is told by the records alone."""
        self._earlier, self._versions = EarlierVersions(tree_at), versions
        self._settings_blob: str | None = None
        self._settings = SettingsFile(Settings(), [])
        self._ignore: tuple[str, ...] = ()
        self._ignored: dict[str, bool] = {}
        self._files: dict[str, Declarations] = {}
        self._bound: dict[JobClaim, tuple[object, Bound]] = {}
        self._terms: dict[tuple[str, ...], object] = {}
        self._trial_names = TrialNames(self._earlier.trial_hash)
        self._last: _Checked | None = None

    def settings(self, tree: Tree) -> Settings | None:
        """None if the settings file has errors."""
        settings, errors = self._settings_file(tree)
        return None if errors else settings

    def last_good_settings(self, tree: Tree) -> Settings:
        """The settings, or if their file has errors, those of its last version that had none."""
        return self._settings_file(tree).last_good

    def specs(self, tree: Tree, records: Records, rules: Rules | None = None, generation: int = 0) -> Specs:
        """The very same object as last time, unless the tree is another or the records lead to another result.

        `generation` rises when the records were replaced by someone else's.
        """
        last = self._last
        if last and last.generation != generation:
            last, self._trial_names = None, TrialNames(self._earlier.trial_hash)
        if last and (last.tree is not tree or last.rules != rules):
            last = None
        if last and (_are_same(last.records, records) or last.facts.agree_with(records)):
            last.records = records
            return last.specs
        facts = RecordFacts(records)
        specs = self._specs(tree, facts, rules)
        if last and last.specs == specs:
            specs = last.specs
        self._last = _Checked(tree, rules, generation, facts, records, specs)
        return specs

    def _specs(self, tree: Tree, records: RecordFacts, rules: Rules | None) -> Specs:
        settings = rules.settings if rules else self.settings(tree)
        self._read(tree, settings.ignore if settings else ())
        self._trial_names.keep_only(self._files.values())
        kustomizations = dict(tree.read(kustomizations_among(tree.files)))
        files = with_templates(self._files, tool_inputs(tree.files, kustomizations, self._files.values()))
        damage_errors = damage_errors_of(files, self._unread_folders(tree))
        damaged = records.ask(DamageFinder(tree, files, damage_errors, self._earlier.tree_at).damaged)
        files = with_damage(files, damage_errors, damaged, records)
        if settings is None:
            self._bound = {}
            specs = check_without_settings(files, self._settings.errors, records, self._trial_names)
        else:
            specs = self._check(files, settings, records, rules.permissions if rules else {})
        last_readable = {file: damage.last_readable for file, damage in sorted(damaged.items())}
        return replace(specs, revision=tree.revision, damage_errors=damage_errors, last_readable=last_readable)

    def _settings_file(self, tree: Tree) -> SettingsFile:
        blob, revision = tree.files.get(SETTINGS_FILE), tree.revision
        if blob is None:
            self._settings = SettingsFile(Settings(), [])
        elif blob != self._settings_blob:
            data = dict(tree.read([SETTINGS_FILE]))[SETTINGS_FILE]
            self._settings = read_settings(data, lambda: self._versions(revision, SETTINGS_FILE) if revision else ())
        self._settings_blob = blob
        return self._settings

    def _unread_folders(self, tree: Tree) -> dict[str, str]:
        """Why each link and submodule is not read."""
        folders = [path for path, ignored in self._ignored.items() if path.endswith("/") and not ignored]
        return {path: why.message for path, why in tree.read(folders) if isinstance(why, Unreadable)}

    def _read(self, tree: Tree, ignore: tuple[str, ...]) -> None:
        blobs = tree.files
        known = self._ignored if ignore == self._ignore else {}
        self._ignore = ignore
        self._ignored = {path: known[path] if path in known else matches(ignore, path) for path in blobs}
        listed = (path for path, ignored in self._ignored.items() if not ignored)
        paths = sorted(path for path in listed if path != SETTINGS_FILE and not path.endswith("/"))
        changed = [path for path in paths if path not in self._files or self._files[path].blob != blobs[path]]
        for path, data in tree.read(changed):
            self._files[path] = declarations_of(path, blobs[path], data)
        self._files = {path: self._files[path] for path in paths}

    def _check(
        self,
        files: Mapping[str, Declarations],
        settings: Settings,
        records: RecordFacts,
        permissions: Mapping[str, Permissions],
    ) -> Specs:
        used: dict[JobClaim, tuple[object, Bound]] = {}
        terms: dict[tuple[str, ...], object] = {}

        def cached_bind(
            claim: JobClaim, queues: Sequence[Queue], scope: Scope, companions: tuple[Companion, ...]
        ) -> Bound:
            if claim.queues not in terms:
                # Equal terms stay the same object, which makes comparing them for each job cheap.
                now, before = ([terms_of(queue) for queue in queues], scope), self._terms.get(claim.queues)
                terms[claim.queues] = before if before == now else now
            entry = self._bound.get(claim)
            if entry is None or entry[0] != (terms[claim.queues], companions):
                entry = (terms[claim.queues], companions), bind(claim, queues, scope, companions)
            used[claim] = entry
            return entry[1]

        specs = check(files, settings, records, self._trial_names, cached_bind, permissions)
        self._bound, self._terms = used, terms
        return specs


def _are_same(first: Records, second: Records) -> bool:
    """A quick test for a pass in which no record has changed."""
    parts_are_same = first.live is second.live and first.finished is second.finished and first.queues is second.queues
    return parts_are_same and first.summary == second.summary
