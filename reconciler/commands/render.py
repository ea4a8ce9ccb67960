"""`render`: the objects that jobs become."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import orjson

from reconciler.commands.validate import check_specs
from reconciler.model.diagnostics import Diagnostic
from reconciler.model.disruption_budgets import budget_for
from reconciler.model.errors import UsageError
from reconciler.model.jobs import Job, name_of
from reconciler.model.objects import Manifest
from reconciler.model.records import Records
from reconciler.model.schedules import job_name_at, parse_time_name
from reconciler.model.snapshot import Snapshot
from reconciler.model.specs import Specs
from reconciler.model.stamps import Stamp
from reconciler.planning.admit import in_first_flavor
from reconciler.planning.policy import Policy, policy_of
from reconciler.planning.runtimes import resolve, with_runtimes
from reconciler.planning.schedules.jobs_of_times import Maker, Terms
from reconciler.service.wiring import wall_clock
from reconciler.specs.problems import closest
from reconciler.workloads.launch import attempt_selector, identify


def render_jobs(
    repo: str, ref: str | None, wanted: str | None, say: Callable[..., None]
) -> tuple[list[Manifest], Sequence[Diagnostic]]:
    """The objects of every job, or of the job or matrix `wanted`, and the specs' diagnostics.

    The objects are those of a first attempt in the job's first queue and flavor, without the owner, finalizer and nodes
    that only admission gives. The diagnostics go to `say` first, as they may tell why a job is not found.
    """
    specs, diagnostics, _ = check_specs(repo, ref)
    say(*diagnostics)
    specs = _with_times(specs, wanted)
    specs = with_runtimes(specs, resolve(specs, Snapshot(), None, {}))
    jobs = [
        job
        for _, job in sorted(specs.jobs.items())
        if wanted in (None, job.id, job.name, job.parent, name_of(job.parent), job.time_of, name_of(job.time_of))
    ]
    if wanted and not jobs and wanted not in specs.frozen:
        close = closest(wanted, [*specs.jobs, *specs.matrices, *specs.frozen])
        raise UsageError(f"No job {wanted} is declared." + (f" Did you mean {close}?" if close else ""))
    policy = policy_of(specs, Snapshot(), Records())
    return [manifest for job in jobs for manifest in _objects(job, policy)], diagnostics


def _with_times(specs: Specs, wanted: str | None) -> Specs:
    """The specs with each schedule's next time in place of its templates, or else the time that `wanted` names."""
    named, now, jobs = parse_time_name(wanted or ""), wall_clock(), {}
    for job in specs.jobs.values():
        key = job.parent or job.id
        if job.schedule and (wanted is None or name_of(key) in wanted):
            time = (
                named[1]
                if named and named[0] in (key, name_of(key))
                else job.schedule.cron.after(max(now, job.not_before - 1))
            )
            job_id = job_name_at(key, time, job.id if job.trial else "")
            jobs[job_id] = Maker({}).job(job_id, key, time, job, Terms(job.after))
        else:
            jobs[job.id] = job
    return replace(specs, jobs=jobs)


def _objects(job: Job, policy: Policy) -> list[Manifest]:
    rendered = job.renderings[0]
    stamp = Stamp(job.id, job.run, 1, rendered.queue, 0, job.priority, user=job.user, labels=job.labels)
    stamp = replace(stamp, preemptible=job.preemptible)
    stamp = in_first_flavor(stamp, job, rendered, policy)
    budgets = [budget_for(job.id, attempt_selector(stamp, {}))] if policy.blocks_drains(stamp) else []
    return [*orjson.loads(rendered.storage), *identify(rendered, stamp, {}), *budgets]
