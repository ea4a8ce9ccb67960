"""Makes one function of the product raise whenever it is given one job, pod or node."""

import pkgutil

SECRET = "hunter2-7f3a"


def _named(name, *values):
    return any(name in repr(value) for value in values)


def _first(name, *arguments):
    return _named(name, arguments[0])


def _second(name, *arguments):
    return _named(name, arguments[1])


COMPILING = {
    "compiler.file.scan": _first,
    "compiler.file.template_of_job": _first,
    "compiler.jobs.rendering._assembled": _first,
    "compiler.jobs.in_force.in_order": lambda name, jobs: _named(name, list(jobs)),
}
WATCHING = {
    "cluster.observe.views.workload_view": lambda name, *arguments: _named(name, arguments[2]),
    "cluster.observe.pods.pod_views.cause_of": _first,
    "cluster.observe.cache.pod_view": lambda name, *arguments: _named(name, arguments[2]),
    "cluster.observe.cache.ClusterCache._join": _second,
}
DECIDING = {
    "planning.context.with_lost_nodes": lambda name, snapshot, _: _named(name, list(snapshot.workloads)),
    "planning.observations.observe_job": lambda name, *arguments: _named(name, *arguments[:2]),
    "planning.jobs.decide_job": lambda name, job, *_: name in job.id,
    "planning.accounts.charges._still_reserved": _first,
}
SCHEDULING = {
    "scheduling.findings.Findings.is_eligible": _second,
    "scheduling.ordering.within_queue.Candidate": _first,
    "planning.admit._start_step": lambda name, decision, *_: name in decision.job.id,
}
ACTING = {
    "cluster.execute.creates.launch": _second,
    "cluster.execute.executor.ClusterExecutor._apply_step": _second,
}
SHOWING = {
    "analysis.timeline.Timeline._end": _second,
    "analysis.diff._cost": lambda name, *arguments: _named(name, arguments[2]),
    "reports.review.json_format.row_json": lambda name, row: name in row.id and bool(row.requests),
}
"""Each has the function's place, and what tells from a name and the function's arguments whether it is to raise."""
POINTS = COMPILING | WATCHING | DECIDING | SCHEDULING | ACTING | SHOWING


def inject(patch, place, name, is_hit=None):
    """From now on the function at `place` raises, with a secret in its text, when it handles what has that name."""
    real, is_hit = pkgutil.resolve_name(f"reconciler.{place}"), is_hit or POINTS[place]

    def failing(*arguments, **options):
        if is_hit(name, *arguments):
            raise KeyError(SECRET)
        return real(*arguments, **options)

    patch.setattr(f"reconciler.{place}", failing)
