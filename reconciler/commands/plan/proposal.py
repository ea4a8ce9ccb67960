"""The specs as they would be once a change is merged into its base.

It is a source like any other, so a plan for it is the plan that the reconciler would make after the merge.
"""

from collections.abc import Sequence
from dataclasses import replace

from reconciler.commands.permissions.alterations import Comparison
from reconciler.git.specs.merging import EditedTree, merge
from reconciler.model.diagnostics import Diagnostic
from reconciler.model.errors import UsageError
from reconciler.model.records import Records
from reconciler.model.specs import SETTINGS_FILE, Settings, Specs, Tree
from reconciler.service.specs.cache import Rules
from reconciler.service.specs.source import Source
from reconciler.service.specs.started_specs import StartedSpecs
from reconciler.specs.globs import matches

_BY_THE_BASE = "The base's settings and permissions apply: a change to them has to be merged first"


class Proposal(Source):
    """A source whose tree is the merge of a change, at `ref` or on disk, into `base`."""

    def __init__(
        self, location: str, ref: str | None, base: str, *, upstream: str | None = None, actors: Sequence[str] = ()
    ) -> None:
        super().__init__(location, ref, upstream=upstream)
        self.actors = actors
        """The accounts on the Git host that ask for the change, if those are known."""
        if self.home is None or self.repository is None:
            raise UsageError(f"{location} is not in a Git repository, so it has no base. Leave out --base.")
        self._own, self._home, self._base = self.repository, self.home, base
        self._base_cache, self._strict_cache = self._new_spec_cache(), self._new_spec_cache()

    def fetch(self) -> None:
        """Fetch the change and the base, with enough history to find their common ancestor."""
        super().fetch()
        self._home.fetch(self._base)
        base, head = self._home.resolve(self._base), self._head()
        if not self._own.clone.contains(head, base):
            # With part of the history, Git may find no common ancestor, or too old a one.
            self._own.deepen(head)
            self._home.deepen(base)

    def settings(self) -> Settings:
        """The base's settings. A change does not get to choose the records that it is judged against."""
        return self._base_cache.settings_file(self.merged().base).last_good

    def base_specs(self, records: Records) -> Specs:
        """The specs without the change."""
        tree = self.merged().base
        specs = self._with_default_users(self._base_cache.specs(tree, records), records, tree)
        return StartedSpecs(self.tree_at).applied_to(specs, tree, records)

    def breaches(self, head: Specs, base: Specs, records: Records) -> list[Diagnostic]:
        """The errors that the change escapes only by changing the rules."""
        tree, settings = self.merged(), self.settings()
        permissions = {
            name: queue.permissions
            for name, queue in base.queues.items()
            if name in head.queues and head.queues[name].permissions != queue.permissions
        }
        if not permissions and self._spec_cache.settings_file(tree) == (settings, []):
            return []
        strict = self._strict_cache.specs(tree, records, Rules(settings, permissions))
        known = {*head.diagnostics, *base.diagnostics}
        return [
            replace(each, message=f"{each.message.rstrip('.')}. {_BY_THE_BASE}")
            for each in strict.diagnostics
            if each.severity == "error" and each not in (head.diagnostics if each.file in tree.touched else known)
        ]

    def compiled_base(self, records: Records) -> Specs:
        """The specs that the base declares. Under broken settings, those that its last good ones give."""
        tree = self.merged().base
        settings, errors = self._base_cache.settings_file(tree)
        return self._base_cache.specs(tree, records, Rules(settings, {}) if errors else None)

    def comparison(self, base: Specs, records: Records) -> Comparison:
        """The compiled base beside the merge, and beside what the edits of the platform's files alone would give."""
        tree, settings = self.merged(), self.settings()
        _, errors = self._spec_cache.settings_file(tree)
        # Broken settings freeze every job, and have an error of their own that says more.
        head = self._spec_cache.specs(tree, records, Rules(settings, {}) if errors else None)
        if settings.platform_paths is None:
            own = {queue.file for queue in base.queues.values()} & tree.touched
        else:
            own = {path for path in tree.touched if matches(settings.platform_paths, path)}
        own.discard(SETTINGS_FILE)
        # The base's cache has parsed and rendered all but these files.
        platform = self._base_cache.specs(tree.only(own), records, Rules(settings, {})) if own else base
        return Comparison(base, platform, head, tree.touched, own, records)

    def _read(self) -> Tree:
        head, base = super()._read(), self._home.resolve(self._base)
        ancestor = self._own.merge_base(self._head(), base)
        if ancestor is None:
            raise UsageError(
                f"This branch and {self._base} have no commit in common. In a shallow clone, run "
                "`git fetch --unshallow`. Otherwise check --base."
            )
        return merge(self._tree_of(ancestor, head), self._tree_of(base, head), head)

    def _commits_of(self, tree: Tree) -> list[Tree]:
        base = self.merged().base
        return [base] if tree is base else [base, self._own.tree(self._head())]

    def _tree_of(self, commit: str, head: Tree) -> Tree:
        """The specs of a commit. If it has none in this folder, the change may be what moves them here."""
        tree = self._own.tree(commit)
        return tree if tree.files else self._own.tree_at(commit, head) or tree

    def _head(self) -> str:
        """The commit of the change."""
        commit = self._own.head() if self.on_disk else self._own.resolve(self._ref)
        if commit is None:
            raise UsageError("This branch has no commits, so it has no base. Leave out --base.")
        return commit

    def merged(self) -> EditedTree:
        """The spec files with the change, which also tell the paths that it touches."""
        tree = self.tree()
        assert isinstance(tree, EditedTree)
        return tree
