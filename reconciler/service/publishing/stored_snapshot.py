"""The snapshot of a status commit, made so that no job or node in it can keep the records from being pushed."""

from dataclasses import replace
from functools import partial

from reconciler.git.status.snapshots import NO_SNAPSHOT, Dated, Difference, Snapshots
from reconciler.model.containment import Causes, SetAside, contain, isolated
from reconciler.planning.set_aside import jobs_to_set_aside, suspects_of, without_set_aside
from reconciler.service.publishing.dashboard import Commit, PassInputs
from reconciler.service.publishing.redaction import redact


def snapshot_difference(snapshots: Snapshots, commit: Commit, inputs: PassInputs) -> Difference:
    """What the commit has to change of the stored snapshot.

    A job that cannot be stored is named in it as set aside, or a plan from it would take that job for lost.
    """
    specs, given, records = inputs.specs, inputs.snapshot, commit.records

    def difference(causes: Causes) -> Difference:
        snapshot = given
        if causes:
            jobs = jobs_to_set_aside(causes, specs, replace(given, set_aside=()), records)
            snapshot = without_set_aside(given, jobs, causes)
            named = (SetAside("", cause, job=job_id) for job_id, cause in sorted(jobs.items()))
            snapshot = replace(snapshot, set_aside=(*snapshot.set_aside, *named))
        return snapshots.difference(commit.base.commit, Dated(redact(snapshot, specs, records), inputs.now))

    try:
        return isolated(difference, partial(suspects_of, specs, given, records))
    except Exception as error:
        # The last snapshot would not go with these records.
        contain(error, "the snapshot")
        return NO_SNAPSHOT
