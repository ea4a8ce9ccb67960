"""`init`: writes the files of a new repository, with queues from a template or from a cluster's present quotas."""

from pathlib import Path
from typing import NamedTuple

from reconciler.commands.init.importing import import_queues
from reconciler.commands.init.install_source import install_source
from reconciler.commands.init.starter import code_owners_path, starter_files, write_new


class Starter(NamedTuple):
    """What `init` did, and what is left for the user to do."""

    written: list[str]
    kept: list[str]
    """The files that were there already."""
    not_carried_over: list[str]
    """A sentence for each setting of the cluster's quotas that no Queue expresses."""
    install_from: str | None
    next_steps: list[str]


def write_starter(
    folder: str, ci: str, install_from: str | None, owner: str | None, cluster: tuple[Path | None, str | None] | None
) -> Starter:
    """Write a starter repository. `cluster` is the kubeconfig and context to import the queues from, if any.

    All files are made before any is written, so that a failed import leaves nothing behind.
    """
    root, source = Path(folder), install_source(install_from)
    imported = import_queues(*cluster) if cluster else None
    contents = starter_files(root, ci, source, owner, imported)
    kept = write_new(root, contents)
    steps = [f"Run `reconciler plan {folder}`, then commit the folder as a Git repository and push it."]
    if source is None:
        steps.append("Set the CI variable RECONCILER_INSTALL to the URL that pip installs reconciler from.")
    if ci == "gitlab":
        steps.append("For comments, set the masked CI variable GITLAB_TOKEN: a Reporter's token with the api scope.")
    if owner is None or code_owners_path(root) in kept:
        steps.append(f"Name in {code_owners_path(root)} who reviews changes of quota.")
    return Starter(sorted(contents.keys() - kept), kept, imported.left if imported else [], source, steps)
