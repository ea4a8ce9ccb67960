"""Finds, in a state that was dumped from a real cluster, what the repository's own jobs have there.

A simulation has records of its own, so it starts every declared job afresh. If their real pods stayed, each of those
jobs would be counted twice, and would wait for the nodes that it is running on.
"""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress

from reconciler.git.status.branch import StatusBranch
from reconciler.model.errors import ReconcilerError
from reconciler.model.objects import JOB_LABEL, OWNER_LABEL, POD, STAMP_ANNOTATION, Manifest, dig
from reconciler.model.specs import Specs
from reconciler.service.specs.source import Source

log = logging.getLogger(__name__)


def own_objects(state: Sequence[Manifest], source: Source, specs: Callable[[], Specs], owner: str) -> list[Manifest]:
    """The objects that a simulation under the name `owner` has to leave out.

    A job whose workload is in the state, under that very name, is not started afresh. It keeps its objects.
    """
    labelled = [each for each in state if _label(each, OWNER_LABEL) and _label(each, JOB_LABEL)]
    uids = {each["metadata"].get("uid") for each in state}
    # The documented dump has pods, and not the workloads that own them.
    pods = [each for each in state if each["kind"] == POD.kind and each["metadata"].get("ownerReferences")]
    if not (labelled or pods):
        return []
    declared, names = specs(), _real_names(source) if labelled else set()
    stamped = (each for each in labelled if dig(each, "metadata", "annotations", STAMP_ANNOTATION))
    carried_on = {_job_id(each) for each in stamped if _label(each, OWNER_LABEL) == owner}
    found = [
        each
        for each in labelled
        if (not names or _label(each, OWNER_LABEL) in names) and _job_id(each) not in carried_on
        if _job_id(each) in declared.jobs
    ]
    # The pods of an adopted workload lack the owner's label.
    adopted = {job.handover.uid for job in declared.jobs.values() if job.handover and not job.handover.required}
    gone = ((adopted - uids) | {each["metadata"].get("uid") for each in found}) - {"", None}
    owned = (each for each in pods if any(ref.get("uid") in gone for ref in each["metadata"]["ownerReferences"]))
    found += [each for each in owned if not _label(each, OWNER_LABEL)]
    if found:
        log.info("The state has pods of this repository's jobs. They are left out, as a simulation starts jobs afresh")
    return found


def _real_names(source: Source) -> set[str]:
    """The names that the repository's real installation may have. With none, any name is taken for it."""
    names = {source.settings().installation}
    if source.home and source.tree().revision:
        with suppress(ReconcilerError):
            branch = StatusBranch(source.home, source.settings().status_branch)
            if commit := branch.tip():
                return {branch.summary(commit).installation}
        with suppress(ReconcilerError):
            names.add(source.installation.name_from_history())
    return set(filter(None, names))


def _label(manifest: Manifest, key: str) -> str:
    return dig(manifest, "metadata", "labels", key) or ""


def _job_id(manifest: Manifest) -> str:
    return f"{manifest['metadata'].get('namespace')}/{_label(manifest, JOB_LABEL)}"
