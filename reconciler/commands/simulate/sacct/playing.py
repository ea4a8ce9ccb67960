"""The replay of Slurm's jobs in given queues, on a given machine."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from reconciler.analysis.replay import engine
from reconciler.commands.simulate.sacct.fields import Size
from reconciler.commands.simulate.sacct.jobs import Export, SlurmJob
from reconciler.commands.simulate.sacct.machine import Machine
from reconciler.commands.simulate.trace import OnPass, Progress, row_id
from reconciler.model.replays import ReplayJob, Request, Scenario
from reconciler.model.specs import Specs
from reconciler.model.views import History
from reconciler.scheduling.quota import QuotaTree


def play(
    export: Export,
    jobs: Sequence[tuple[SlurmJob, str]],
    specs: Specs,
    machine: Machine,
    progress: Progress,
    on_pass: OnPass,
) -> History:
    """Play these jobs of the export, each in the named queue. Times count from the first submission."""
    tree = QuotaTree(specs.queues)
    if machine.is_pool:
        specs = replace(specs, shared=replace(specs.shared, reservations={}))

    @cache
    def request(queue: str, size: Size, time_limit: int | None, gpu_type: str) -> Request:
        flavors = tuple(name for name in tree.flavors_of(queue) if name == gpu_type.replace("_", "-"))
        return Request((queue,), machine.pod_sets(size), flavors, time_limit=time_limit)

    played = []
    for index, (job, queue) in enumerate(jobs):
        # A job that was resized keeps the size that it started with, and any job the limit that it ended with.
        first, last = job.rows[0], job.rows[-1]
        played.append(
            ReplayJob(
                id=row_id(index),
                submit=job.submit,
                request=request(queue, first.size, last.time_limit, first.gpu_type),
                attempts=job.attempts,
                shown_as=f"{specs.queues[queue].namespace}/{job.name}",
                user=first.user,
                not_before=job.eligible,
            )
        )
    history = engine.replay(Scenario(played, played[0].submit), specs, machine.snapshot, progress, on_pass)
    diagnostics = sorted({*history.diagnostics, *specs.diagnostics, *export.diagnostics, *machine.diagnostics})
    return replace(history, diagnostics=diagnostics, skipped=export.skipped)
