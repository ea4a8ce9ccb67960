"""Finds out whether a repository with no status branch is a new installation, or one that has lost its records.

A new installation is named after the repository's first commit, which a rewritten history or a shallow clone does not
have. So the clusters are asked which installations they remember, and each is compared with this repository.
"""

import logging
import re
from collections.abc import Iterable
from contextlib import closing, suppress
from typing import NamedTuple

from reconciler.cluster.api import Api
from reconciler.cluster.leader.installations import Installation, anchors_at, installations, listed_names, namespaces
from reconciler.cluster.leader.status_anchor import read_anchor
from reconciler.git.status.branch import StatusBranch
from reconciler.model.clusters import by_key
from reconciler.model.errors import BadRecords, ReconcilerError, Unreachable, UsageError
from reconciler.model.jobs import name_of, namespace_of
from reconciler.model.objects import SYSTEM_NAMESPACE
from reconciler.model.records import Records, last_run
from reconciler.model.specs import SETTINGS_FILE, Specs
from reconciler.service.records.store import RecordStore
from reconciler.service.specs.source import Source
from reconciler.service.target import Target

log = logging.getLogger(__name__)

_EXAMPLE = re.compile(r"teams/[^/]+/hello\.yaml")
_WAYS_OUT = "push its status branch again from a clone that has it, or go on with `reconciler apply --accept-loss`"


class CannotTellYet(Unreachable):
    """Whether the repository's jobs have run will show once a cluster answers, or once its specs can be read."""


class NoClusterAnswers(CannotTellYet):
    """None of the repository's clusters could be asked."""


class _SpecsHaveErrors(CannotTellYet):
    """An error in the specs may hide a job that another installation has started."""

    exit_status = 1


class _Survey(NamedTuple):
    """The installations and the namespaces that the reachable clusters have."""

    installations: list[Installation]
    namespaces: set[str]
    is_complete: bool
    """Whether the status anchors could be listed, so that none was missed."""
    has_all_clusters: bool = True
    """Whether every declared cluster was asked."""


def find_installation(source: Source, branch: StatusBranch, target: Target, *, accept_loss: bool) -> str | None:
    """The name of the installation that this repository has been, or None if it is new and has the usual name.

    Raises BadRecords if that cannot be told, unless the operator has said with `accept_loss` that records were lost.
    """
    specs = source.specs(Records(), generation=-1)
    survey = _survey(source, specs, target)
    chosen = source.settings().installation
    for other in survey.installations:
        if other.anchor.place == source.installation.place(branch):
            return _adopted(source, other.name, branch.copy_of(other.anchor.commit or ""))
    own = chosen or _name_from_history(source)
    if any(each.name == own for each in survey.installations):
        return own
    # The installations that may be this repository's, each with the error that says so.
    candidates = []
    for other in survey.installations:
        copy = branch.copy_of(other.anchor.commit or "")
        shared = _shared_jobs(specs, other, copy)
        if copy and (shared or (not chosen and _is_left_behind(source, branch, other, copy))):
            return _adopted(source, other.name, copy)
        if shared:
            candidates.append((other.name, _has_started_message(other, shared)))
        elif copy is None and _could_be_ours(source, specs, other, survey):
            candidates.append((other.name, _anonymous_message(other)))
    if not candidates:
        _require_certainty(source, branch, specs, survey)
        return None if chosen or survey.has_all_clusters else source.installation.name_from_place(branch)
    name, why = candidates[0]
    if len(candidates) > 1:
        why += f" Several installations may be its own: name the right one as `installation` in {SETTINGS_FILE}."
    elif accept_loss:
        return _adopted(source, name, None)
    raise BadRecords(f"This repository has no branch {branch.name}, and {why}")


def require_no_former_name(store: RecordStore, place: str, owner: str, key: str, api: Api) -> None:
    """Raise Unreachable if a cluster that is new to the records knows this repository as another installation.

    It could not be asked when the repository was taken for a new one, and the jobs that it has run would run again.
    """
    if key == "" or key in store.pushed().records.summary.clusters:
        return
    for name, anchor in anchors_at(api, place).items():
        if name != owner:
            raise Unreachable(
                f"it knows this repository as the installation {name}, whose records are lost, so finished jobs could "
                f"run again. Stop or remove the jobs that have run there, and then delete the {anchor.ref} in it"
            )


def _require_certainty(source: Source, branch: StatusBranch, specs: Specs, survey: _Survey) -> None:
    """Raise if a repository that looks new may only look so, because its specs or its history cannot be read."""
    chosen = source.settings().installation
    if any(_errors_could_hide(specs, other, is_named=chosen is not None) for other in survey.installations):
        first = next((str(each) for each in specs.diagnostics if each.severity == "error"), specs.halted)
        raise _SpecsHaveErrors(
            f"This repository has no branch {branch.name}, and until its specs can be read it cannot be told from the "
            f"other installations in the cluster. Fix what `reconciler validate` shows, first of all this: {first}"
        )
    if not survey.is_complete and not chosen and source.installation.lacks_first_commit():
        raise UsageError(
            f"This repository has no branch {branch.name}, and its clone is shallow, so it cannot be told whether its "
            "jobs have run. Use a clone with the whole history, or allow this account to list configmaps in "
            f"{SYSTEM_NAMESPACE}."
        )


def find_simulated_installation(source: Source, branch: StatusBranch, saved: Iterable[Api]) -> str | None:
    """The installation of a saved simulation, if its status branch went with a rewrite of the history.

    To delete that branch alone is how a simulation is started afresh.
    """
    for api in saved:
        for name in sorted(listed_names(api) or ()):
            copy = branch.copy_of(read_anchor(api, name).commit or "")
            if (
                copy
                and copy.summary.folder == source.folder
                and source.installation.is_unrelated_to(copy.summary.revision)
            ):
                return name
    return None


def _survey(source: Source, specs: Specs, target: Target) -> _Survey:
    """Ask the clusters for their installations. The reachable ones will do, as each has its own status anchor."""
    surveys, failures, pauses = [], [], []
    for key, spec in by_key(specs.shared.clusters).items():
        if spec is None or spec.state != "online":
            continue
        try:
            with closing(target.open(key, spec)) as api:
                names = listed_names(api)
                found = [] if names == set() else installations(api, names or source.installation.earlier_names())
                surveys.append(_Survey(found, namespaces(api) if found else set(), is_complete=names is not None))
        except ReconcilerError as error:
            if key == "" and not isinstance(error, Unreachable):
                raise
            failures.append(f"cluster {key}: {error}" if key else str(error))
            pauses.append(error.retry_after if isinstance(error, Unreachable) else 0)
    if not surveys:
        why = "; ".join(failures) or "every Cluster is offline or has an error, which `reconciler validate` shows"
        failure = NoClusterAnswers(why)
        failure.retry_after = min(pauses, default=0)
        raise failure
    is_complete = all(each.is_complete for each in surveys)
    if not is_complete:
        log.warning(
            "This account may not list configmaps in %s, so a status anchor that an earlier release left there "
            "can be missed. Apply deploy/base again to allow it",
            SYSTEM_NAMESPACE,
        )
    found = [installation for each in surveys for installation in each.installations]
    # A Cluster whose file is damaged may show only as an error in the queues that name it.
    may_have_more = specs.has_errors and bool(specs.shared.clusters or specs.queues_in_doubt)
    has_all_clusters = len(surveys) == len(by_key(specs.shared.clusters)) and not may_have_more
    return _Survey(found, {name for each in surveys for name in each.namespaces}, is_complete, has_all_clusters)


def _shared_jobs(specs: Specs, other: Installation, copy: Records | None) -> list[str]:
    """The ids of the declared jobs that the other installation has started.

    An unrelated repository may use the same names, so a job counts only if its spec is the same too. That need not
    hold if there is a `copy` of the records, which was found in this repository, or if the anchor names no place.
    """
    started, declared = _started_digests(other), _declared(specs)
    if copy:
        recorded = {job_id for job_id in declared if (record := copy.find(job_id)) and last_run(record)}
        return sorted(job_id for job_id in {*recorded, *started} if job_id in declared or name_of(job_id) in declared)
    same_ids = sorted(started.keys() & specs.jobs.keys() & declared)
    if not other.anchor.place:
        return same_ids
    return [job_id for job_id in same_ids if specs.jobs[job_id].digest.startswith(started[job_id])]


def _errors_could_hide(specs: Specs, other: Installation, *, is_named: bool) -> bool:
    """Whether a job that cannot be read now could turn out to be one that the other installation has started."""
    frozen = specs.frozen.keys() & _declared(specs)
    if any(job_id in frozen or name_of(job_id) in frozen for job_id in _started_digests(other)):
        return True
    if specs.jobs or is_named:
        return False
    return bool(specs.halted or specs.unreadable or (frozen and not other.anchor.place))


def _started_digests(other: Installation) -> dict[str, str]:
    """The digest of each job that the installation has started, or the start of that digest, by id."""
    remembered = {job_id: last.digest for job_id, last in other.anchor.remembered().runs.items()}
    return {**remembered, **other.workloads}


def _declared(specs: Specs) -> set[str]:
    """The ids of the jobs. A frozen job is given by its name if its namespace is unknown.

    The example that `init` writes is left out, since every new repository has it.
    """
    files = {job.id: job.file for job in specs.jobs.values()} | dict(specs.frozen)
    return {job_id for job_id, file in files.items() if not (name_of(job_id) == "hello" and _EXAMPLE.fullmatch(file))}


def _name_from_history(source: Source) -> str | None:
    """The default name of this repository's installation, or None for a shallow clone that cannot be deepened."""
    with suppress(Unreachable):
        return source.installation.name_from_history()
    return None


def _is_left_behind(source: Source, branch: StatusBranch, other: Installation, copy: Records) -> bool:
    """Whether the copy is of this very folder's records, and nothing shows that another repository goes on with them.

    A repository that began as a clone of another has a copy of that one's records too.
    """
    commit = other.anchor.commit or ""
    return copy.summary.folder == source.folder and other.is_anonymous and not branch.is_tip_of_another(commit)


def _could_be_ours(source: Source, specs: Specs, other: Installation, survey: _Survey) -> bool:
    """Whether an anonymous installation could have run the declared jobs, which needs one of their namespaces."""
    if not (other.is_anonymous and any(namespace_of(job_id) in survey.namespaces for job_id in specs.jobs)):
        return False
    return source.settings().installation is None or other.name == _name_from_history(source)


def _has_started_message(other: Installation, shared: list[str]) -> str:
    more = f" and {len(shared) - 1:,} more of its jobs" if shared[1:] else ""
    return (
        f"the installation {other.name} has already started {shared[0]}{more} in the cluster. They could run "
        f"again, so nothing is done. If that was this repository, {_WAYS_OUT}. If it was another one, give the "
        "jobs here other names or another namespace."
    )


def _anonymous_message(other: Installation) -> str:
    return (
        f"the cluster has the status anchor of an installation {other.name}, which does not say whose it is. "
        f"Finished jobs could run again, so nothing is done. If it is this repository's, {_WAYS_OUT}. If it is "
        "another one's, run this release's `reconciler apply` on that repository first. If that one is no longer in "
        f"use, delete the {other.anchor.ref}."
    )


def _adopted(source: Source, name: str, copy: Records | None) -> str:
    """Return the name of an existing installation, after checking that the settings and the folder fit it."""
    chosen = source.settings().installation
    if chosen not in (None, name):
        raise BadRecords(
            f"{SETTINGS_FILE}: installation is {chosen}, but the cluster knows these specs as the installation {name}. "
            f"Under another name finished jobs would run again. Set it to {name}."
        )
    if copy:
        source.installation.require_folder_of(copy)
    return name
