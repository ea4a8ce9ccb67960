"""The second stage of a pass: each job's state is gathered, and `decide_job` is asked about it.

Whatever a job's rules need to know about other jobs, other files or the snapshot is looked up here and handed over as
a value. Declared jobs come first, each after the jobs that it depends on.
"""

from collections.abc import Mapping
from functools import partial

from reconciler.model.containment import Culprits, contain
from reconciler.model.jobs import Job, name_of
from reconciler.model.phases import FINAL, Phase
from reconciler.model.records import Record, Records
from reconciler.model.snapshot import SentStart, Submission
from reconciler.model.specs import Origin
from reconciler.planning.adoption.limits import with_limit_warnings
from reconciler.planning.context import Context
from reconciler.planning.dependencies import Dependencies
from reconciler.planning.dependency_changes import DependencyChanges
from reconciler.planning.lifecycle.attempts.outcomes import is_over
from reconciler.planning.lifecycle.decide_job import decide_job
from reconciler.planning.lifecycle.matrix_runs import MatrixRuns
from reconciler.planning.lifecycle.types import JobDecision, JobState, Observation
from reconciler.planning.missing_specs import MissingSpecs
from reconciler.planning.nodes.dead_ends import dead_ends
from reconciler.planning.observations import Observed
from reconciler.planning.reservations.extensions import with_extensions_outside_windows
from reconciler.planning.reuse import Reuse
from reconciler.planning.schedules.history import of_older_times
from reconciler.planning.set_aside import clear_of_unread_nodes, set_aside_decisions
from reconciler.planning.time_limit_change import with_budgeted_extensions

_STABLE_PHASES = {Phase.STARTING, Phase.RUNNING, *FINAL} - {Phase.SKIPPED}
"""The phases in which a job does not depend on other jobs. A Skipped job is queued again with the one that failed."""


def decide_jobs(observed: Observed, context: Context, last: Reuse) -> dict[str, JobDecision]:
    """A decision for each job that is declared, has a live record, or has anything in a cluster."""
    decisions, failed = set_aside_decisions(context), {}
    states = _JobStates(observed, decisions, context)
    with_news, policy, now = states.ids_with_news(), context.policy, context.now
    outdated = with_news | last.changed_jobs(context) | context.set_aside.keys()
    outdated |= _dependants_of_reruns(outdated, context, last)
    for job_id, spec in context.specs.jobs.items():
        known = last.decided.get(job_id)
        if known and known.reusable and job_id not in outdated and (known.wake_at is None or now < known.wake_at):
            decisions[job_id] = known
        elif job_id not in context.set_aside:
            try:
                decision = decide_job(states.declared(spec), policy, now)
                decisions[job_id] = decision if job_id in with_news else _marked_if_reusable(decision, spec)
            except Exception as error:
                failed[job_id] = contain(error, job_id)
    for job_id in states.undeclared_ids():
        try:
            decisions[job_id] = decide_job(states.undeclared(job_id), policy, now)
        except Exception as error:
            failed[job_id] = contain(error, job_id)
    if failed:
        raise Culprits(failed)
    decisions = with_limit_warnings(decisions, context.adoptions, observed.spent, policy, now)
    decisions = with_extensions_outside_windows(decisions, context)
    return with_budgeted_extensions(decisions, observed, context)


def _dependants_of_reruns(changed: set[str], context: Context, last: Reuse) -> set[str]:
    """The jobs that run after one that has changed, and that had ended or is new. Their results may be out of date."""
    if not last.decided:
        return set()
    specs, names = context.specs.jobs, set()
    for job_id in changed:
        known, spec = last.decided.get(job_id), specs.get(job_id)
        before = known.job.observed.record if known else None
        if before is None or before.phase in FINAL:
            names.add(name_of(spec.parent if spec and spec.parent else job_id))
    if not names:
        return set()
    return {key for key, spec in specs.items() if spec.after and any(each.name in names for each in spec.after)}


def _marked_if_reusable(decision: JobDecision, spec: Job) -> JobDecision:
    """Mark a decision that did nothing, and that rests on nothing but the job's own spec, record and workload."""
    job, record = decision.job, decision.record
    if decision.steps or decision.diagnostics or record is None or record is not job.observed.recorded:
        return decision
    if decision.pending:
        is_stable = not spec.after and not job.taken and decision.wake_at is None
    else:
        is_stable = record.phase in _STABLE_PHASES and not any(each.terminating for each in decision.allocations)
    if not is_stable or record.run != spec.run or record.submitted:
        return decision
    # The matrix's facts are read from this pass's records, which must not be kept alive with the decision.
    return decision._replace(job=job._replace(matrix=None), reusable=True)


class _JobStates:
    """Builds the state of one job at a time. `decisions` has the jobs that have been decided on so far."""

    def __init__(self, observed: Observed, decisions: Mapping[str, JobDecision], context: Context) -> None:
        self._observed, self._context = observed, context
        # Bound methods would do too, but would tie each pass's inputs into a cycle that outlives the pass.
        self._observed_record = partial(observed.record, records=context.records)
        self._dependencies = Dependencies(context.specs, partial(_latest_record, decisions, observed, context.records))
        self._dependency_changes = DependencyChanges(
            context.specs, partial(_record_as_observed, decisions, observed, context.records)
        )
        self._missing = MissingSpecs(observed, context)
        self._matrices: dict[str, MatrixRuns] = {}
        snapshot = context.snapshot
        victims = (each for each in snapshot.workloads.values() if each.mark and each.mark.by and not is_over(each))
        # A job that had to preempt again has its latest places in the mark of the victim that was stopped last.
        in_order = sorted(victims, key=lambda each: (each.deleted or context.now, each.stamp.id))
        self._preemptors = {each.mark.by: each.mark.nomination for each in in_order if each.mark}
        self._dead_ends = dead_ends(clear_of_unread_nodes(observed.jobs, snapshot), snapshot.nodes)
        times = (job_id for job_id, each in snapshot.workloads.items() if each.stamp.time_of)
        self._old_times = of_older_times(times, context.records.summary.schedules)
        self._submissions: dict[str, tuple[Submission, ...]] = {}
        for each in snapshot.submissions.values():
            self._submissions[each.job_id] = (*self._submissions.get(each.job_id, ()), each)
        self._unrecorded: dict[str, SentStart] = {}
        for sent in snapshot.unrecorded_starts:
            record = self._observed_record(sent.id)
            if not (record and record.has_reached(sent.run, sent.attempt)):
                self._unrecorded.setdefault(sent.id, sent)

    def ids_with_news(self) -> set[str]:
        """The jobs whose state holds more than their spec, record and workload. Their decisions are never reused."""
        observed, refusals = self._observed, self._context.snapshot.refusals
        unreachable = (job_id for job_id, job in observed.jobs.items() if job.unreachable)
        news = observed.changed, unreachable, self._preemptors, self._submissions, self._unrecorded, refusals
        return set(self._context.adoptions).union(self._dead_ends, *news)

    def undeclared_ids(self) -> list[str]:
        """The jobs that have no usable spec, and of which there is something to say or to charge."""
        context, declared = self._context, self._context.specs.jobs
        known = self._observed.jobs, context.records.live, self._submissions, self._unrecorded, self._missing.listed
        return sorted(set().union(*known).difference(declared, context.set_aside))

    def declared(self, spec: Job) -> JobState:
        context, job = self._context, self._state(spec.id)
        record = job.observed.record
        if spec.parent and spec.parent not in self._matrices:
            self._matrices[spec.parent] = MatrixRuns(spec, context.specs, self._observed_record)
        return job._replace(
            spec=spec,
            origin=context.specs.origins.get(spec.file) or Origin(),
            default_user=context.specs.default_user(spec),
            dependencies=self._dependencies.status(spec, record),
            dependency_change=self._dependency_changes.of(spec, record) if spec.after else "",
            matrix=self._matrices.get(spec.parent),
            predecessor=self._missing.predecessor(spec, record),
            taken=self._taken_names(spec),
            unsearched=self._unsearched(spec) if spec.handover else None,
        )

    def undeclared(self, job_id: str) -> JobState:
        job = self._state(job_id)
        missing = self._missing.why(job_id, job.observed.record)
        return job._replace(missing=missing, is_old_time=job_id in self._old_times)

    def _state(self, job_id: str) -> JobState:
        observed = self._observed.jobs.get(job_id)
        if observed is None:
            record = self._context.records.find(job_id)
            observed = Observation(record, record)
        sent = self._unrecorded.get(job_id)
        clusters = self._context.records.summary.clusters
        return JobState(
            id=job_id,
            observed=observed,
            submissions=self._submissions.get(job_id, ()),
            refusal=self._context.snapshot.refusals.get(job_id),
            adoption=self._context.adoptions.get(job_id),
            has_victims=job_id in self._preemptors,
            nomination=self._preemptors.get(job_id),
            dead_end=self._dead_ends.get(job_id),
            unrecorded=sent,
            sent_to=next((key for key in clusters if clusters[key] == sent.cluster), "") if sent else "",
        )

    def _unsearched(self, spec: Job) -> str | None:
        looked_up, queues = self._context.snapshot.adoptable, self._context.policy.queues
        names = {each.queue: each.full_name(queues[each.queue].cluster, spec.namespace) for each in spec.renderings}
        return next((queue for queue, name in names.items() if name not in looked_up), None)

    def _taken_names(self, spec: Job) -> tuple[str, ...]:
        taken, queues = self._context.snapshot.taken, self._context.policy.queues
        if not taken:
            return ()
        names = (each.needed_names(queues[each.queue].cluster, spec.namespace) for each in spec.renderings)
        return tuple(name for needed in names for name in needed if name in taken)


def _record_as_observed(
    decisions: Mapping[str, JobDecision], observed: Observed, records: Records, job_id: str
) -> Record | None:
    """A job's record before this pass's decision about it. That decision saves looking up a finished one again."""
    return decisions[job_id].job.observed.record if job_id in decisions else observed.record(job_id, records)


def _latest_record(
    decisions: Mapping[str, JobDecision], observed: Observed, records: Records, job_id: str
) -> Record | None:
    """A job's record with this pass's decision about it, if that has been made."""
    return decisions[job_id].record if job_id in decisions else observed.record(job_id, records)
