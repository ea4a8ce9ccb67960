"""Steers the next attempt of each run that has failed away from the nodes that may be to blame.

It comes after the jobs' own rules, since it depends on the failures of all jobs, and on what else the nodes could hold.
"""

from collections.abc import Mapping

from reconciler.model.phases import FINAL
from reconciler.model.records import Attempt, failed_on
from reconciler.planning.context import Context
from reconciler.planning.lifecycle.attempts.runs import attempts_of_run
from reconciler.planning.lifecycle.types import JobDecision
from reconciler.planning.nodes import avoidance
from reconciler.planning.nodes.quarantine import NodeHealth
from reconciler.planning.observations import Observed
from reconciler.scheduling.types import Avoidance, Option, PendingJob


def steered(
    jobs: Mapping[str, JobDecision], observed: Observed, health: NodeHealth, context: Context
) -> Mapping[str, JobDecision]:
    """The decisions, in which the gangs of the jobs that wait for a further attempt have their `avoidance`."""
    going_on = (job.record for job in observed.jobs.values() if job.record and job.record.phase not in FINAL)
    failed = [record for record in going_on if any(attempt.blame for attempt in record.attempts)]
    if not failed:
        return jobs
    steering = _Steering(avoidance.suspicions(failed, health.nodes, context.now), context)
    changed = {}
    for job_id in (record.id for record in failed):
        decision = jobs[job_id]
        attempts = attempts_of_run(decision.record) if decision.record else ()
        if decision.pending:
            pending = steering.applied(decision.pending, attempts)
            changed[job_id] = decision._replace(pending=pending, reusable=False)
            if (until := pending.insists_until) is not None:
                changed[job_id] = changed[job_id].waking_at(until)
        elif decision.upcoming:
            upcoming = decision.upcoming._replace(job=steering.applied(decision.upcoming.job, attempts))
            changed[job_id] = decision._replace(upcoming=upcoming, reusable=False)
    return {**jobs, **changed}


class _Steering:
    """Gives jobs their avoidance. `suspected` counts the recent failures on each node."""

    def __init__(self, suspected: Mapping[str, int], context: Context) -> None:
        policy = context.policy
        self._suspected, self._now, self._known = suspected, context.now, policy.known_options
        self._capacity = policy.costs.capacity(context.snapshot, policy.queues.values())

    def applied(self, job: PendingJob, attempts: tuple[Attempt, ...]) -> PendingJob:
        avoided = avoidance.avoided_nodes(attempts, self._suspected)
        if not avoided:
            return job
        return job._replace(options=tuple(self._steered(option, attempts, avoided) for option in job.options))

    def _steered(self, option: Option, attempts: tuple[Attempt, ...], avoided: frozenset[str]) -> Option:
        """The option with its avoidance. It bars no node without which the job could never start.

        If too few are left, it bars only the nodes that the run itself has failed on, and then only the worst of those.
        """
        until = (attempts[-1].end or self._now) + avoidance.PATIENCE
        worst = avoided & avoidance.likeliest_culprit(attempts)
        if self._now < until:
            barred = avoidance.barred_nodes(attempts, avoided, self._suspected)
            for nodes in filter(None, (barred, barred & failed_on(attempts), barred & worst)):
                insisting = self._with(option, Avoidance(option.gang, avoided, worst, nodes, until))
                if not self._capacity.never_fits(insisting.gang):
                    return insisting
        return self._with(option, Avoidance(option.gang, avoided, worst))

    def _with(self, option: Option, avoiding: Avoidance) -> Option:
        """The same object as in the last pass, if nothing has changed, since the scheduler caches by gang."""
        if (option, avoiding) not in self._known:
            self._known[option, avoiding] = (option._replace(gang=avoiding.applied()),)
        return self._known[option, avoiding][0]
