"""`plan` on a real cluster: new jobs go through a dry run, and the plan is made again without those that it refuses."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import orjson

from reconciler.analysis.forecast import forecast
from reconciler.cluster.api import Api
from reconciler.cluster.execute.creates import RETRY_REFUSED_AFTER
from reconciler.cluster.execute.dry_run import DryRun
from reconciler.commands.shared.schedule_ids import templates_of
from reconciler.model.clusters import qualified
from reconciler.model.diagnostics import error
from reconciler.model.jobs import Job, RenderedJob
from reconciler.model.phases import Action, Phase, Reason
from reconciler.model.plan import Plan, Start
from reconciler.model.schedules import job_name_at
from reconciler.model.snapshot import Refusal
from reconciler.model.stamps import Stamp
from reconciler.planning.decide import Decision, decide
from reconciler.planning.lifecycle.runtimes import lacks_its_runtime
from reconciler.planning.schedules.jobs_of_times import Maker, Terms
from reconciler.reports.text import count

log = logging.getLogger(__name__)

MAX_DRY_RUNS = 500
_FREE_TEXT = ("value", "command", "args")


def plan_with_dry_run(decision: Decision, apis: Mapping[str, Api]) -> Plan:
    """`apis` has the clusters that answer, by key."""
    context = decision.context
    samples = {job.id: job for job in _next_times(decision)}
    refusals = _refusals(decision, samples.values(), apis)
    if not refusals:
        return forecast(decision)
    snapshot = replace(context.given, refusals={**context.given.refusals, **refusals})
    plan = forecast(decide(context.specs, snapshot, context.records, context.now))
    errors = {
        error(
            job.file, job.line, f"{job.time_of or job.parent or job.id}: the cluster refuses {refusals[job.id].message}"
        )
        for job in (samples.get(job_id) or context.specs.jobs[job_id] for job_id in refusals)
    }
    return replace(plan, diagnostics=sorted({*plan.diagnostics, *errors}))


def _next_times(decision: Decision) -> Iterator[Job]:
    """A job of each schedule's next time, so that a refusal shows before that time comes."""
    for row in decision.plan.schedules:
        if row.next is not None:
            template = templates_of(row.id, decision.context.specs)[0]
            job_id = job_name_at(row.id, row.next, template.id if template.trial else "")
            yield Maker({}).job(job_id, row.id, row.next, template, Terms(template.after))


def _refusals(decision: Decision, samples: Iterable[Job], apis: Mapping[str, Api]) -> dict[str, Refusal]:
    context = decision.context
    alike: dict[tuple[str, str, bytes], list[tuple[Job, RenderedJob]]] = {}
    unchecked: Counter[str] = Counter()
    new = sorted(_new_jobs(decision), key=lambda job: decision.plan.jobs[job.id].action is not Action.START)
    for job in (*new, *samples):
        for rendered in job.renderings:
            cluster = context.policy.queues[rendered.queue].cluster
            if cluster not in apis:
                unchecked["the cluster is out of reach"] += 1
            elif lacks_its_runtime(rendered):
                unchecked["a TrainJob's runtime is not known"] += 1
            elif context.snapshot.unserved.isdisjoint(qualified(cluster, str(kind)) for kind in rendered.needs):
                alike.setdefault((cluster, job.parent or job.id, _likeness(job, rendered)), []).append((job, rendered))
    groups = [(key[0], group) for key, group in alike.items()]
    unchecked[f"a plan tries at most {MAX_DRY_RUNS}"] = sum(len(group) for _, group in groups[MAX_DRY_RUNS:])
    refusals = {}
    for cluster, api in sorted(apis.items()):
        sent = [group for key, group in groups[:MAX_DRY_RUNS] if key == cluster]
        verdicts = DryRun(api, context.snapshot.owner).verdicts([_start(*group[0], context.now) for group in sent])
        for group, verdict in zip(sent, verdicts, strict=True):
            for job, rendered in group:
                if verdict.refusal:
                    until = context.now + RETRY_REFUSED_AFTER
                    refusals[job.id] = Refusal(Reason.REFUSED, verdict.refusal, rendered.fingerprint(), until)
                elif verdict.unchecked:
                    unchecked[verdict.unchecked] += 1
    for why, number in (+unchecked).items():
        log.info("No full dry run for %s: %s", count(number, "job"), why)
    return refusals


def _new_jobs(decision: Decision) -> Iterator[Job]:
    """Those that are to start, now or later, with a spec that the records do not know or know as refused."""
    for job in decision.context.specs.jobs.values():
        row, record = decision.plan.jobs.get(job.id), decision.context.records.find(job.id)
        if row is None or job.state == "stopped" or row.reason == Reason.INVALID_SPEC:
            continue
        if job.id in decision.context.adoptions or row.reason == Reason.AWAITING_ADOPTION:
            continue
        if row.reason == Reason.AWAITING_DRY_RUN or (
            row.reason == Reason.REFUSED and _is_surely_refused(job, decision)
        ):
            continue
        is_untried = record and (record.digest != job.digest or record.reason == Reason.REFUSED)
        if record is None or job.run > record.run or (row.phase is Phase.QUEUED and is_untried):
            yield job


def _is_surely_refused(job: Job, decision: Decision) -> bool:
    """Whether the decision itself has found the job's pods to be refused, and so has the error already."""
    policy = decision.context.policy
    return all(policy.verdict(job, each).is_certain for each in job.renderings)


def _likeness(job: Job, rendered: RenderedJob) -> bytes:
    """Equal for the trials of a matrix that differ only in their name, env values and arguments."""
    if not job.parent:
        return rendered.queue.encode()
    return orjson.dumps(_without_free_text(orjson.loads(rendered.objects.replace(job.name.encode(), b""))))


def _without_free_text(value: Any) -> Any:
    if isinstance(value, dict):
        # A toleration has a `value` too, but no `name`.
        free = _FREE_TEXT if "name" in value else ()
        return {key: _without_free_text(item) for key, item in value.items() if key not in free}
    return [_without_free_text(item) for item in value] if isinstance(value, list) else value


def _start(job: Job, rendered: RenderedJob, now: int) -> Start:
    return Start(rendered, Stamp(job.id, job.run, 1, rendered.queue, now, job.priority, rendered.name))
