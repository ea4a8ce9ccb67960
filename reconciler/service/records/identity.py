"""What ties a repository to its records and its workloads: the installation's name, its folder and its address."""

import hashlib
import logging
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from reconciler.git.repository import Repository
from reconciler.git.specs.trees import working_tree
from reconciler.git.status.branch import StatusBranch
from reconciler.model.errors import BadRecords, ReconcilerError
from reconciler.model.records import Records, Summary
from reconciler.model.specs import SETTINGS_FILE, Settings, Tree
from reconciler.service.records.moved_folder import require_moved
from reconciler.specs.documents.settings import parse_settings

if TYPE_CHECKING:
    from reconciler.service.specs.source import Source

log = logging.getLogger(__name__)


class Identity:
    """Works out and checks which installation a source of specs is, so that it never takes another's records."""

    def __init__(self, source: "Source") -> None:
        self._source = source
        self.known_name = ""
        """The installation's name, once the records or a cluster have told it. It stays if the records then go."""
        self._moved_from: tuple[str, Tree] | None = None
        """The folder that the specs were found to have been moved from, and the tree that this was found for."""

    def confirmed(self, recorded: Summary, branch: StatusBranch | None, *, reads_default_branch: bool) -> Summary:
        """The summary with the name that this repository's workloads carry, and the branch and folder that are read.

        Raises BadRecords if the records are of other specs.
        """
        if self._source.repository and reads_default_branch and self._source.tree().revision != recorded.revision:
            default = self._source.repository.revisions.default_branch(recorded.default_branch, recorded.revision)
            recorded = replace(recorded, default_branch=default)
        if not recorded.installation:
            name = self.known_name or self._source.settings().installation or self.name_from_history()
            return replace(recorded, installation=name, folder=self._source.folder)
        if self._source.settings().installation not in (None, recorded.installation):
            raise BadRecords(
                f"{SETTINGS_FILE}: installation is recorded as {recorded.installation}, and the workloads carry that "
                f"name. Set it to {recorded.installation}, or leave it out."
            )
        if recorded.folder != self._source.folder and self._moved_from != (recorded.folder, self._source.tree()):
            assert branch is not None
            self.require_folder_of(replace(branch.read(branch.tip()).records, summary=recorded))
        self.known_name = recorded.installation
        return recorded if recorded.folder == self._source.folder else replace(recorded, folder=self._source.folder)

    def require_folder_of(self, records: Records) -> None:
        """Raises BadRecords unless the records are this folder's, or their specs have been moved here."""
        old, repository, tree = records.summary.folder, self._source.repository, self._source.tree()
        if old == self._source.folder or repository is None:
            return
        commit = tree.revision
        require_moved(
            records,
            self._source.folder,
            self._tree_in,
            lambda files: repository.folders_holding(files, commit) if commit else (),
        )
        if self._moved_from is None:
            log.info("The specs have been moved from /%s to /%s, and their records follow", old, self._source.folder)
        self._moved_from = old, tree

    def name_from_history(self) -> str:
        """The default name of a new installation. It is the same for every URL and every clone of the repository."""
        repository, revision = self._source.repository, self._source.tree().revision
        return _name_from(repository.root(revision) if repository and revision else "", self._source.folder)

    def earlier_names(self) -> set[str]:
        """The names that this repository's installation may have had, as far as its clone and its remote tell."""
        revision, chosen = self._source.tree().revision, self._source.settings().installation
        found = _earlier_names(self._source.home, revision) if self._source.home else set()
        return found | {chosen} if chosen else found

    def lacks_first_commit(self) -> bool:
        """Whether the clone is shallow, so that the default name cannot be worked out from it."""
        repository, revision = self._source.repository, self._source.tree().revision
        return bool(repository and revision and repository.clone.cut(revision))

    def is_unrelated_to(self, commit: str | None) -> bool:
        """Whether the history that is read has nothing in common with that of an earlier commit."""
        repository, revision = self._source.repository, self._source.tree().revision
        if not (repository and revision and commit):
            return False
        return not (repository.has(commit) and repository.merge_base(commit, revision))

    def place(self, branch: StatusBranch) -> str:
        """A hash of where the records are kept, which outlasts any change of the history or of the folder."""
        assert self._source.home is not None
        return hashlib.sha256(os.fsencode(f"{self._source.home.address()}\0{branch.name}")).hexdigest()[:32]

    def _tree_in(self, folder: str) -> Tree | None:
        """The files of any folder of the repository, from the disk or the commit that the specs are read from."""
        repository, tree = self._source.repository, self._source.tree()
        assert repository is not None
        if folder == self._source.folder:
            return tree
        if self._source.on_disk is None:
            assert tree.revision is not None
            return repository.tree_in(folder, tree.revision)
        to_the_top = [".."] * len(Path(self._source.folder).parts)
        path = Path(os.path.normpath(self._source.on_disk.resolve().joinpath(*to_the_top, folder)))
        # A commit has no files behind a link either.
        return working_tree(path, tree.revision) if path.is_dir() and path.resolve() == path else None


def _name_from(first_commit: str, folder: str) -> str:
    return hashlib.sha256(f"{first_commit}:{folder}".encode()).hexdigest()[:12]


def _earlier_names(repository: Repository, revision: str | None) -> set[str]:
    """The names that earlier settings, earlier status branches and earlier histories in the clone lead to."""
    versions = repository.history.versions(revision, SETTINGS_FILE) if revision else ()
    settings = [Settings(), *filter(None, (parse_settings(data)[0] for data in versions if data))]
    names = {each.installation for each in settings if each.installation}
    for branch in {each.status_branch for each in settings}:
        with suppress(ReconcilerError):
            StatusBranch(repository, branch).fetch()
    if revision:
        with suppress(ReconcilerError):
            repository.deepen(revision)
    reader = StatusBranch(repository, Settings().status_branch)
    for root in repository.roots():
        records = reader.copy_of(root)
        names.add(records.summary.installation if records else _name_from(root, repository.folder))
    return names - {""}
