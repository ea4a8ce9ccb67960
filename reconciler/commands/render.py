"""`render`: the objects that jobs become."""

from collections.abc import Callable, Sequence

import orjson

from reconciler.commands.validate import check_specs
from reconciler.model.diagnostics import Diagnostic
from reconciler.model.errors import UsageError
from reconciler.model.jobs import Job, name_of
from reconciler.model.objects import Manifest
from reconciler.model.records import Records
from reconciler.model.snapshot import Snapshot
from reconciler.model.stamps import Stamp
from reconciler.planning.admit import in_first_flavor
from reconciler.planning.policy import Policy, policy_of
from reconciler.planning.runtimes import resolve, with_runtimes
from reconciler.specs.problems import closest
from reconciler.workloads.launch import identify


def render_jobs(
    repo: str, ref: str | None, wanted: str | None, say: Callable[..., None]
) -> tuple[list[Manifest], Sequence[Diagnostic]]:
    """The objects of every job, or of the job or matrix `wanted`, and the specs' diagnostics.

    The objects are those of a first attempt in the job's first queue and flavor, without the owner, finalizer and nodes
    that only admission gives. The diagnostics go to `say` first, as they may tell why a job is not found.
    """
    specs, diagnostics, _ = check_specs(repo, ref)
    say(*diagnostics)
    specs = with_runtimes(specs, resolve(specs, Snapshot(), None, {}))
    jobs = [
        job
        for _, job in sorted(specs.jobs.items())
        if wanted in (None, job.id, job.name, job.parent, name_of(job.parent))
    ]
    if wanted and not jobs and wanted not in specs.frozen:
        close = closest(wanted, [*specs.jobs, *specs.matrices, *specs.frozen])
        raise UsageError(f"No job {wanted} is declared." + (f" Did you mean {close}?" if close else ""))
    policy = policy_of(specs, Snapshot(), Records())
    return [manifest for job in jobs for manifest in _objects(job, policy)], diagnostics


def _objects(job: Job, policy: Policy) -> list[Manifest]:
    rendered = job.renderings[0]
    stamp = Stamp(job.id, job.run, 1, rendered.queue, 0, job.priority)
    stamp = in_first_flavor(stamp, job, rendered, policy)
    return [*orjson.loads(rendered.storage), *identify(rendered, stamp, {})]
