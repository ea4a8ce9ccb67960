"""Replays of the records that a World has made."""

from dataclasses import replace

from reconciler.analysis.history.playing import play
from reconciler.analysis.history.scenario import recorded_jobs
from reconciler.cluster.simulated.api import SimulatedApi
from reconciler.git.status.layout import from_yaml, to_yaml
from reconciler.model.objects import BATCH_JOB
from reconciler.model.recorded_jobs import Readable
from reconciler.model.records import Record
from reconciler.model.specs import Specs
from reconciler.model.stored import dump, load


def on_gpus(gpu_type):
    """The fields of a task that keep it to the nodes of one type."""
    return {"podTemplate": {"spec": {"nodeSelector": {"gpu": gpu_type}}}}


def submit(world, manifest):
    """Create a batch Job outside Git."""
    SimulatedApi.create(world.api, BATCH_JOB, manifest)
    world.submitted = [*getattr(world, "submitted", ()), manifest["metadata"]["name"]]
    return world


def records_of(world):
    """The record of each job that is declared or has had a workload, as it would be read from the branch."""
    declared, names = world.reconciler.decision().plan.jobs, [name for name, _ in world.started]
    ids = {*declared, *(f"ml/{name}" for name in (*names, *getattr(world, "submitted", ())))}
    records = filter(None, map(world.store.records().find, sorted(ids)))
    return [load(Record, from_yaml(to_yaml(dump(each)))) for each in records]


def replayed(world, *, old=False, with_specs=True, **period):
    """The recorded jobs, and their replay under the World's files as they are now, which no pass need have seen.

    `old` takes from the records what an earlier release did not store.
    """
    context = world.reconciler.decision().context
    jobs = [replace(each, runs=()) if old else each for each in records_of(world)]
    readable, specs = Readable(jobs, world.store.records().queues), context.specs
    recorded = recorded_jobs(readable, context.given, specs if with_specs else Specs(), **period)
    return recorded, play(recorded, specs, recorded.snapshot)


def starts_in(history):
    """The starts of each job's attempts by its name, with those of all its runs in one list."""
    starts = {}
    for job in getattr(history, "jobs", history):
        starts.setdefault(job.id.partition("/")[2], []).extend(span.start for span in job.attempts)
    return starts


def assumed(recorded):
    """How many jobs each assumption concerns, by its code."""
    return {each.code: each.jobs for each in recorded.assumptions}
