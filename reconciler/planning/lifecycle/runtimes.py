"""What is said of a TrainJob that is to start, at the line that names its runtime."""

from collections.abc import Iterable

from reconciler.model.diagnostics import warning
from reconciler.model.jobs import Job, RenderedJob
from reconciler.planning.lifecycle.types import JobDecision


def lacks_its_runtime(rendered: RenderedJob) -> bool:
    """Whether the job is a TrainJob whose pods are only presumed."""
    return rendered.runtime is not None and not rendered.runtime.is_applied


def with_problems(decision: JobDecision, spec: Job, problems: Iterable[str]) -> JobDecision:
    """With an error for each reason why a job could never start, at its runtime's line if it comes from that."""
    lines = {error: each.runtime.line for each in spec.renderings if each.runtime for error in each.runtime.errors}
    for problem in problems:
        decision = decision.with_error(problem, lines.get(problem))
    return decision


def with_runtime_warnings(decision: JobDecision, spec: Job) -> JobDecision:
    for use in (each.runtime for each in spec.renderings):
        if use and use.warning:
            decision = decision.with_diagnostic(warning(spec.file, use.line, f"{spec.id}: {use.warning}"))
    return decision
