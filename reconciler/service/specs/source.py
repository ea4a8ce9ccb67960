"""Where specs come from: the commits of a repository, or a folder as it is on disk."""

import logging
import os
from dataclasses import replace
from pathlib import Path

from reconciler.git.plumbing.location import is_url
from reconciler.git.repository import Repository
from reconciler.git.specs.trees import working_tree
from reconciler.git.status.branch import StatusBranch
from reconciler.model.errors import Unreachable, UsageError
from reconciler.model.files import Refused
from reconciler.model.records import Records, Summary
from reconciler.model.specs import Settings, Specs, Tree
from reconciler.service.records.identity import Identity
from reconciler.service.specs.cache import SpecCache
from reconciler.service.specs.default_users import DefaultUsers
from reconciler.service.specs.missing_commits import MissingCommits
from reconciler.service.specs.root import root_above
from reconciler.service.specs.started_specs import StartedSpecs

log = logging.getLogger(__name__)


def cache_folder() -> Path:
    """Where clones of remote repositories are kept. Nothing is lost when it is wiped."""
    if folder := os.environ.get("RECONCILER_CACHE"):
        return Path(folder)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "reconciler"


def _use_github_app(repository: Repository | None, location: str) -> None:
    """Have a repository sign in as the GitHub App that the environment names. Only then is its module imported."""
    if os.environ.get("RECONCILER_GITHUB_APP_ID") and repository and repository.remote:
        from reconciler.forges.github_app import tokens_for

        repository.remote.use_tokens(tokens_for, location if is_url(location) else "")


class Source:
    """The specs that one command reads. `fetch` gets new commits, and only `refresh` moves on to them.

    The two are apart so that `run` can wait for the remote without holding up its passes.
    """

    def __init__(
        self,
        location: str,
        ref: str | None = None,
        *,
        commits_only: bool = False,
        upstream: str | None = None,
        opened: Repository | None = None,
    ) -> None:
        """`opened` is the location's repository, if the caller has it and knows its folder to be the specs' root."""
        self.repository = opened or Repository.open(location, cache_folder())
        if not opened and not is_url(location) and (root := root_above(Path(location), self.repository)):
            log.info("Reading all of %s, the root of the specs. Files are named from there", root)
            if self.repository:
                self.repository.close()
            location = str(root)
            self.repository = Repository.open(location, cache_folder())
        self.home = Repository.upstream_of(location, upstream) if upstream else self.repository
        """The repository that has the status branch. For a fork, that is the one that it was forked from."""
        _use_github_app(self.repository, location)
        if upstream:
            _use_github_app(self.home, upstream)
        self.path = None if is_url(location) else Path(location)
        self.outage: Unreachable | None = None
        """Why the specs may not be the newest: Git was unreachable, or they were not fetched since an election."""
        self.folder = self.repository.folder if self.repository else ""
        """Where the specs lie in their repository."""
        self.installation = Identity(self)
        self.missing_commits = MissingCommits(self.home)
        self._ref = ref
        bare = self.repository is not None and self.path is not None and self.repository.git_dir == self.path.resolve()
        self._checkout = None if ref or bare else self.path
        """The folder on disk that the location names, unless a ref was asked for or the repository is bare."""
        self.on_disk = None if commits_only else self._checkout
        """The folder whose files are read as they are, committed or not. It is None if a commit is read."""
        self.reads_default_branch = not (ref or self.on_disk)
        if self.repository is None and self.on_disk is None:
            raise UsageError(f"{location} is not in a Git repository. Commit the specs, or use `reconciler plan`.")
        self._spec_cache = self._new_spec_cache()
        self._started = StartedSpecs(self.tree_at)
        self._users = self.repository and DefaultUsers(self.repository.history)
        self._status: StatusBranch | None = None
        self._tree: Tree | None = None
        self._specs: tuple[Specs, Specs] | None = None
        """The cache's last result, and the same with the origins of its files and the users of its new jobs."""

    def fetch(self) -> None:
        """Fetch the specs' branch from the remote, unless a folder on disk is read."""
        if self.repository and self.on_disk is None:
            self.repository.fetch(self._ref)

    def fetch_history(self) -> None:
        """Deepen a shallow clone, which would credit every older file to the author of its oldest commit."""
        if self.repository and (revision := self.tree().revision):
            try:
                self.repository.deepen(revision)
            except Unreachable as error:
                log.warning("The clone stays shallow, so a job may be credited to a later author: %s", error)

    def refresh(self) -> bool:
        """Move to the commit last fetched, or to the folder as it is now. Returns whether that is a change."""
        before, tree = self._tree, self._read()
        if before is None or (tree is not before and _differ(before, tree)):
            self._tree = tree
        return self._tree is not before

    def specs(self, records: Records, generation: int = 0) -> Specs:
        """The compiled specs, as the same object for as long as they are equal. `generation` is the record store's."""
        tree = self.tree()
        specs = checked = self._spec_cache.specs(tree, records, generation=generation)
        if self._specs is None or self._specs[0] is not checked:
            if self.repository and tree.revision and self.on_disk is None:
                specs = replace(specs, origins=self.repository.history.origins(tree.revision, tree.files))
            self._specs = checked, self._with_default_users(specs, records, tree)
        return self._started.applied_to(self._specs[1], tree, records)

    def specs_of_edit(self, edited: Tree, records: Records) -> Specs:
        """The specs of the present tree with an edit that is only being tried. Call `specs` first.

        It shares the caches, so that only the edited files are parsed and rendered.
        """
        assert self._specs is not None
        specs, present = self._spec_cache.specs(edited, records), self._specs[1]
        specs = replace(specs, origins=present.origins, default_users=present.default_users)
        return self._started.applied_to(specs, edited, records)

    def tree_at(self, revision: str) -> Tree | None:
        """The spec files of an earlier commit, wherever their folder lay then. None if that commit cannot be had."""
        if self.repository is None:
            return None
        if not self.repository.has(revision):
            self.missing_commits.want(revision, fetch=self.outage is None)
        return self.repository.tree_at(revision, self.tree())

    def forget_results(self) -> None:
        """Compile the specs afresh at the next call, because an earlier commit has arrived."""
        self._spec_cache, self._started = self._new_spec_cache(), StartedSpecs(self.tree_at)

    def settings(self) -> Settings:
        """The settings, or the last good ones: a broken file must not send us to another status branch."""
        return self._spec_cache.settings_file(self.tree()).last_good

    def status_branch(self, *, simulated: bool) -> StatusBranch | None:
        """The branch that the settings name for the records, or None outside a repository. A simulation has its own."""
        name = self.settings().status_branch + ("-simulated" if simulated else "")
        self._status = StatusBranch(self.home, name) if self.home else None
        return self._status

    def differs_from_folder(self) -> bool:
        """Whether the commit that is read has other specs than the folder that it was found through."""
        if self._checkout is None or self.repository is None:
            return False
        commit, folder = self.tree(), working_tree(self._checkout, self.repository.head())
        # Ids also differ with the repository's kind of hash, and with line ends that Git converts.
        paths = [path for path, blob in commit.files.items() if folder.files.get(path, blob) != blob]
        # Links that Git ignores, as to a data set, are no specs.
        unshared = (path for path in commit.files.keys() ^ folder.files.keys() if not path.endswith("/"))
        if any(unshared) or _lines(commit, paths) != _lines(folder, paths):
            return True
        return any(_listed_lines(commit, path) != _listed_lines(folder, path) for path in commit.listings.asked)

    def identity(self, recorded: Summary) -> Summary:
        """The summary with the installation's name, and the branch and folder that are read. Raises BadRecords."""
        return self.installation.confirmed(recorded, self._status, reads_default_branch=self.reads_default_branch)

    def tree(self) -> Tree:
        """The spec files as of the last refresh."""
        if self._tree is None:
            self.refresh()
        assert self._tree is not None
        return self._tree

    def close(self) -> None:
        for repository in filter(None, {self.repository, self.home}):
            repository.close()

    def _read(self) -> Tree:
        repository = self.repository
        if self.on_disk:
            return working_tree(self.on_disk, repository.head() if repository else None)
        assert repository is not None
        return repository.tree(repository.resolve(self._ref))

    def _with_default_users(self, specs: Specs, records: Records, tree: Tree) -> Specs:
        """The specs with the users of their new jobs.

        Nothing is recorded from a folder on disk, so there the history is read only if it can change the plan.
        """
        if not self._users or (self.on_disk and not any(queue.tells_users_apart for queue in specs.queues.values())):
            return specs
        return replace(specs, default_users=self._users.of(specs, records, tree, self._commits_of(tree)))

    def _commits_of(self, tree: Tree) -> list[Tree]:
        """The commits that a tree is made from. For a folder on disk, that is the one which is checked out."""
        assert self.repository is not None
        if self.on_disk is None:
            return [tree]
        return [self.repository.tree(tree.revision)] if tree.revision else []

    def _new_spec_cache(self) -> SpecCache:
        return SpecCache(self.tree_at, self.repository.history.versions) if self.repository else SpecCache()


def _differ(before: Tree, tree: Tree) -> bool:
    """Whether two trees differ in their commit, their specs, or something that a job has listed in `before`."""
    if (before.revision, before.files) != (tree.revision, tree.files):
        return True
    return any(tree.listings.of(path) != listing for path, listing in before.listings.asked.items())


def _listed_lines(tree: Tree, path: str) -> object:
    """The lines of each file that a job would get by listing this path."""
    listing = tree.listings.of(path)
    if isinstance(listing, Refused):
        return listing
    contents = zip(listing, tree.listings.read(listing), strict=True)
    return {file.path: data.splitlines() if isinstance(data, bytes) else data for file, data in contents}


def _lines(tree: Tree, paths: list[str]) -> dict[str, object]:
    """The lines of each of these files, so that files can be compared whatever their line ends."""
    return {path: data.splitlines() if isinstance(data, bytes) else data for path, data in tree.read(paths)}
