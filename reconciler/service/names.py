"""The name of a new installation, and the names that a repository's installation may have had before."""

import hashlib
from contextlib import suppress

from reconciler.git.repository import Repository
from reconciler.git.status import StatusBranch
from reconciler.model.errors import ReconcilerError
from reconciler.model.specs import SETTINGS_FILE, Settings
from reconciler.specs.settings import parse_settings


def name_from(first_commit: str, folder: str) -> str:
    return hashlib.sha256(f"{first_commit}:{folder}".encode()).hexdigest()[:12]


def earlier_names(repository: Repository, revision: str | None) -> set[str]:
    """The names that earlier settings, earlier status branches and earlier histories in the clone lead to."""
    versions = repository.versions(revision, SETTINGS_FILE) if revision else ()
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
        names.add(records.summary.installation if records else name_from(root, repository.folder))
    return names - {""}
