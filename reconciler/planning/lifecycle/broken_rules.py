"""What becomes of a waiting job whose manifest states a rule of topology that cannot be kept.

These are not the compiler's errors. An earlier release ran such jobs, and a run that has begun must be able to finish.
"""

from reconciler.model.jobs import Job
from reconciler.model.records import Record
from reconciler.model.topology import BrokenRule
from reconciler.planning.lifecycle.attempts.runs import has_run
from reconciler.planning.lifecycle.types import JobDecision


def broken_rules(spec: Job) -> list[BrokenRule]:
    """The rules that cannot be kept in any one of the job's queues."""
    return list({(rule, rule.line): rule for each in spec.renderings for rule in each.broken_rules}.values())


def barring_rules(spec: Job, record: Record) -> list[BrokenRule]:
    """Those that keep the job from starting: the required ones, unless its run has begun without them."""
    required = [rule for rule in broken_rules(spec) if rule.is_required]
    return [] if required and has_run(record) else required


def with_broken_rules(decision: JobDecision, spec: Job, record: Record) -> JobDecision:
    """With an error for each rule that keeps the job from starting, and a warning for each that is dropped."""
    barring = barring_rules(spec, record)
    for rule in broken_rules(spec):
        if rule in barring:
            decision = decision.with_error(rule.message, rule.line)
        else:
            lead = "its run has begun, and goes on although " if rule.is_required else ""
            decision = decision.with_warning(lead + rule.message, rule.line)
    return decision
