"""Caches the work of compiling a tree, so that a pass pays only for the files and the records that changed.

Each compilation builds the caches anew from the entries that it used, so nothing outlives its file.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from reconciler.compiler.declarations import Companion, JobDeclaration
from reconciler.compiler.file import declarations_of
from reconciler.compiler.files.reading import FileCache
from reconciler.compiler.jobs.matrix import TrialNames
from reconciler.compiler.jobs.rendering import JobOrErrors, Scope, render_inputs, render_job
from reconciler.compiler.record_facts import RecordFacts
from reconciler.compiler.templates import kustomizations_among
from reconciler.compiler.tree import ParsedTree, compile_tree
from reconciler.model.queues import Permissions, Queue
from reconciler.model.records import Records
from reconciler.model.specs import SETTINGS_FILE, Settings, Specs, Tree, Unreadable
from reconciler.service.specs.earlier_versions import EarlierVersions, TreeAt
from reconciler.service.specs.parsed_files import ParsedFiles
from reconciler.service.specs.set_aside_files import compiled_in_isolation
from reconciler.specs.documents.settings import SettingsFile, read_settings
from reconciler.specs.globs import matches


class Rules(NamedTuple):
    """What to compile a tree by, in place of its own settings and its queues' own permissions."""

    settings: Settings
    permissions: Mapping[str, Permissions]


Versions = Callable[[str, str], Iterable[bytes | None]]
"""The contents of a path as of a commit and before it, newest first. None where the file did not exist."""


@dataclass(slots=True)
class _Compiled:
    """The last result, and all that it was compiled from."""

    tree: Tree
    rules: Rules | None
    generation: int
    facts: RecordFacts
    records: Records
    """The last records that were found to agree with the facts."""
    specs: Specs


class SpecCache:
    """Gives the specs of a tree. It caches the settings, each parsed file, each rendered job and the whole result."""

    def __init__(self, tree_at: TreeAt = lambda _: None, versions: Versions = lambda *_: ()) -> None:
        """Both functions read the history of the specs. Without them, only the records can show damage to a file."""
        self._earlier, self._versions = EarlierVersions(tree_at), versions
        self._settings_blob: str | None = None
        self._settings = SettingsFile(Settings(), [])
        self._ignore: tuple[str, ...] = ()
        self._ignored: dict[str, bool] = {}
        """Whether the globs in `_ignore` match each path."""
        self._files = ParsedFiles()
        self._listed_files = FileCache()
        self._rendered: tuple[_RenderedJobs, _QueueInputs] = {}, {}
        self._trial_names = TrialNames(self._earlier.trial_hash)
        self._last: _Compiled | None = None

    def specs(self, tree: Tree, records: Records, rules: Rules | None = None, generation: int = 0) -> Specs:
        """The tree's specs: the very same object as last time, unless the tree or the records give another result.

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
        specs = compiled_in_isolation(tree, lambda usable: self._compile(usable, facts, rules))
        if last and last.specs == specs:
            specs = last.specs
        self._last = _Compiled(tree, rules, generation, facts, records, specs)
        return specs

    def _compile(self, tree: Tree, facts: RecordFacts, rules: Rules | None) -> Specs:
        parsed = self._parse(tree, facts, rules)
        self._trial_names.keep_only(parsed.files.values())
        rendered = _RenderCache(*self._rendered)
        find_damage = partial(self._earlier.find_damage, tree, facts)
        specs = compile_tree(parsed, facts, find_damage, self._trial_names, rendered.render, self._listed_files)
        self._rendered = rendered.jobs, rendered.inputs
        return specs

    def _parse(self, tree: Tree, facts: RecordFacts, rules: Rules | None) -> ParsedTree:
        """Read what the compiler needs of a tree. Only the files whose blob id is new are parsed."""
        last_good, errors = (rules.settings, []) if rules else self.settings_file(tree)
        settings, blobs = (Settings() if errors else last_good), tree.files
        known = self._ignored if settings.ignore == self._ignore else {}
        self._ignore = settings.ignore
        self._ignored = {path: known[path] if path in known else matches(self._ignore, path) for path in blobs}
        listed = [path for path, ignored in self._ignored.items() if not ignored]
        paths = sorted(path for path in listed if path != SETTINGS_FILE and not path.endswith("/"))
        files, teams = self._files.of(tree, paths, settings, facts, declarations_of)
        folders = [path for path in listed if path.endswith("/")]
        return ParsedTree(
            revision=tree.revision,
            source=tree,
            files=files,
            teams=teams,
            paths=blobs,
            kustomizations=dict(tree.read(kustomizations_among(blobs))),
            unread_folders={path: why for path, why in tree.read(folders) if isinstance(why, Unreadable)},
            settings=settings,
            settings_errors=errors,
            permissions=rules.permissions if rules else {},
        )

    def settings_file(self, tree: Tree) -> SettingsFile:
        """The errors in the tree's settings file, and the settings of its last version that had none."""
        blob, revision = tree.files.get(SETTINGS_FILE), tree.revision
        if blob is None:
            self._settings = SettingsFile(Settings(), [])
        elif blob != self._settings_blob:
            data = dict(tree.read([SETTINGS_FILE]))[SETTINGS_FILE]
            self._settings = read_settings(data, lambda: self._versions(revision, SETTINGS_FILE) if revision else ())
        self._settings_blob = blob
        return self._settings


_RenderedJobs = dict[JobDeclaration, tuple[object, JobOrErrors]]
"""What each job was rendered from, and the result."""
_QueueInputs = dict[tuple[str, ...], object]
"""What rendering reads of each list of queues, by their names."""


@dataclass(slots=True)
class _RenderCache:
    """`render_job` for one compilation. It reuses each result of the one before whose inputs are unchanged."""

    earlier_jobs: _RenderedJobs
    earlier_inputs: _QueueInputs
    jobs: _RenderedJobs = field(default_factory=dict)
    inputs: _QueueInputs = field(default_factory=dict)

    def render(
        self, job: JobDeclaration, queues: Sequence[Queue], scope: Scope, companions: tuple[Companion, ...]
    ) -> JobOrErrors:
        if job.queues not in self.inputs:
            # Equal inputs stay the same object, which makes comparing them for each job cheap.
            now, before = ([render_inputs(queue) for queue in queues], scope), self.earlier_inputs.get(job.queues)
            self.inputs[job.queues] = before if before == now else now
        inputs, entry = (self.inputs[job.queues], companions), self.earlier_jobs.get(job)
        if entry is None or entry[0] != inputs:
            entry = inputs, render_job(job, queues, scope, companions)
        self.jobs[job] = entry
        return entry[1]


def _are_same(first: Records, second: Records) -> bool:
    """Whether no record has changed, by a test that is quick enough for every pass."""
    parts_are_same = first.live is second.live and first.finished is second.finished and first.queues is second.queues
    return parts_are_same and first.summary == second.summary
