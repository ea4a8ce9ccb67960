"""What ties a repository to its records and its workloads: the installation's name, its folder and its address."""

import hashlib
import logging
import os
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from reconciler.git.repository import Repository
from reconciler.git.specs.merging import EditedTree
from reconciler.git.specs.trees import working_tree
from reconciler.git.status.branch import StatusBranch
from reconciler.model.errors import BadRecords, ReconcilerError
from reconciler.model.jobs import name_of
from reconciler.model.records import Record, Records, Summary
from reconciler.model.schedules import ScheduleRecord
from reconciler.model.specs import SETTINGS_FILE, Settings, Specs, Tree
from reconciler.service.specs.cache import SpecCache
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
        _require_moved(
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

    def name_from_place(self, branch: StatusBranch) -> str:
        """The name of a new installation that could not ask all of its clusters. A rewritten history keeps it.

        So if the records are lost while other clusters answer, those that had been used still know the installation.
        """
        return self.place(branch)[:12]

    def earlier_names(self) -> set[str]:
        """The names that this repository's installation may have had, as far as its clone and its remote tell."""
        revision, chosen = self._source.tree().revision, self._source.settings().installation
        found = _earlier_names(self._source.home, revision) if self._source.home else set()
        return found | {chosen} if chosen else found

    def lacks_first_commit(self) -> bool:
        """Whether the clone is shallow, so that the default name cannot be worked out from it."""
        repository, revision = self._source.repository, self._source.tree().revision
        return bool(repository and revision and repository.clone.cuts(revision))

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


def _require_moved(
    records: Records,
    folder: str,
    tree_in: Callable[[str], Tree | None],
    holding: Callable[[Collection[str]], Iterable[str]],
) -> None:
    """Raises BadRecords unless the specs that the records are of have been moved to `folder`.

    They have if they have left the first folder, and no third one matches the records better. This goes by what the
    folders declare and not by the history, which may have been rewritten.

    `tree_in` gives the files of any folder that exists. `holding` gives the folders with a file at one of some paths.
    """
    old, tree = records.summary.folder, tree_in(folder)
    inside = _prefix_within(folder, old)
    old_tree = tree_in(old)
    if old_tree and inside:
        # The specs were moved into a folder below their old one, so the files in there have not stayed.
        outside = {path: blob for path, blob in old_tree.files.items() if not path.startswith(inside)}
        old_tree = EditedTree(old_tree.revision, outside, base=old_tree, edits={})
    here, there = _declared(tree), _declared(old_tree)
    shared = _recorded_jobs(here, records)
    queues_here, queues_there = (specs.queues.keys() & records.queues.keys() for specs in (here, there))
    intro = f"The status branch holds the records of the folder /{old}, not of /{folder}."

    if not records.live and not any(queue.has_run for queue in records.queues.values()):
        # No job waits or has run, so the records can go with whichever folder is left.
        is_other = bool(there.queues or there.jobs)
    else:
        is_other = bool(here.jobs or here.frozen or queues_there or not queues_here)
    if is_other and not shared:
        raise BadRecords(
            f"{intro} No job that is declared here has a record there. If these are other specs, give them a "
            f"`statusBranch` of their own in {SETTINGS_FILE}. If they were moved here, keep one of the earlier jobs "
            "among them until they have been applied."
        )
    stayed = [
        *sorted(_recorded_jobs(there, records)),
        *(f"queue {name}" for name in sorted(queues_there - queues_here)),
    ]
    if inside and old_tree and tree and SETTINGS_FILE in old_tree.files.keys() - tree.files.keys():
        stayed.append(SETTINGS_FILE)
    if stayed:
        raise BadRecords(
            f"{intro} That folder still has {stayed[0]}. Name that folder, or move all of its specs here: the records "
            "then follow. To keep both folders, take the jobs that have records there out of this one."
        )
    for rival in sorted(set(holding({record.file for record in shared.values()})) - {folder, old}):
        if _similarity(_declared(tree_in(rival)), records) > _similarity(here, records):
            raise BadRecords(f"{intro} Its specs have been moved to /{rival}. Name that folder.")


def _declared(tree: Tree | None) -> Specs:
    """The specs in a tree, compiled as if nothing were recorded."""
    return SpecCache().specs(tree, Records()) if tree else Specs()


def _recorded_jobs(specs: Specs, records: Records) -> dict[str, Record | ScheduleRecord]:
    """The records of the declared jobs and schedules, by id.

    A job whose namespace cannot be made out is matched by its name.
    """
    found = [records.find(job_id) for job_id in (*specs.jobs, *specs.frozen) if "/" in job_id]
    names = {name for name in specs.frozen if "/" not in name}
    found += [record for record in records.live.values() if name_of(record.id) in names]
    found += [record for name in names for record in records.finished.named(name).values()]
    declared = {*specs.jobs, *specs.matrices, *specs.frozen}
    schedules = {key: each for key, each in records.summary.schedules.items() if {key, name_of(key)} & declared}
    return {**schedules, **{record.id: record for record in found if record}}


def _similarity(specs: Specs, records: Records) -> int:
    """How well the specs fit the records: a point for each recorded job, for its same spec, and for its same file."""
    pairs = ((job, records.find(job.id)) for job in specs.jobs.values())
    return sum(1 + int(record.digest == job.digest) + int(record.file == job.file) for job, record in pairs if record)


def _prefix_within(inner: str, outer: str) -> str:
    """The prefix that the files of `inner` have in `outer`, or "" if it does not lie there."""
    prefix = f"{outer}/" if outer else ""
    return f"{inner.removeprefix(prefix)}/" if inner.startswith(prefix) else ""
