"""The names that a change gives to queues and flavors, and the recorded jobs under those names."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from reconciler.model.jobs import name_of
from reconciler.model.recorded_jobs import RecordedJobs
from reconciler.model.records import PastUse
from reconciler.model.replays import ReplayJob, Request
from reconciler.model.specs import Specs


class Renames(NamedTuple):
    """From each name that the change no longer declares to the one that takes its place."""

    queues: Mapping[str, str]
    flavors: Mapping[str, str]

    def queue(self, name: str) -> str:
        return self.queues.get(name, name)

    def flavor(self, name: str) -> str:
        return self.flavors.get(name, name)


def renames_between(base: Specs, head: Specs, known: Mapping[str, str]) -> Renames:
    """`known` has the renames of queues that a pass would find."""
    queues = _moved_to(base, head) | dict(known)
    return Renames({old: new for old, new in sorted(queues.items()) if old not in head.queues}, _flavors(base, head))


def _moved_to(base: Specs, head: Specs) -> dict[str, str]:
    """For each queue that is gone, the one queue to which the change moves the jobs that Git declares in it."""
    gone = base.queues.keys() - head.queues.keys()
    if not gone:
        return {}
    # A job's id has its namespace, which may change with its queue.
    by_place = {(job.file, name_of(job.id)): job for job in head.jobs.values()}
    targets = defaultdict[str, set[str]](set)
    for job in base.jobs.values():
        old = job.renderings[0].queue
        if old in gone and (moved := head.jobs.get(job.id) or by_place.get((job.file, name_of(job.id)))):
            targets[old].add(moved.renderings[0].queue)
    return {old: min(names) for old, names in targets.items() if len(names) == 1}


def _flavors(base: Specs, head: Specs) -> dict[str, str]:
    """For each flavor that is gone, the one new flavor that selects the same nodes."""
    before, after = base.shared.flavors, head.shared.flavors
    new = [each for name, each in after.items() if each and name not in before]
    found = {}
    for name, old in sorted(before.items()):
        if old and name not in after:
            alike = [each.name for each in new if each.node_selector == old.node_selector]
            if len(alike) == 1:
                found[name] = alike[0]
    return found


def renamed(recorded: RecordedJobs, renames: Renames) -> RecordedJobs:
    """The same jobs and past use, as they would have been recorded under the new names."""
    if not (renames.queues or renames.flavors):
        return recorded

    @cache
    def request(old: Request) -> Request:
        queues, flavors = map(renames.queue, old.queues), map(renames.flavor, old.flavors)
        return old._replace(queues=tuple(dict.fromkeys(queues)), flavors=tuple(dict.fromkeys(flavors)))

    def job(old: ReplayJob) -> ReplayJob:
        if underway := old.underway:
            underway = underway._replace(queue=renames.queue(underway.queue), flavor=renames.flavor(underway.flavor))
        return replace(old, request=request(old.request), underway=underway)

    def use(old: PastUse) -> PastUse:
        return replace(old, flavors={renames.flavor(name): each for name, each in old.flavors.items()})

    scenario = recorded.scenario
    # A queue that has a past of its own keeps that, so it comes last.
    names = sorted(scenario.past, key=lambda name: name not in renames.queues)
    past = {renames.queue(name): use(scenario.past[name]) for name in names}
    return replace(recorded, scenario=replace(scenario, jobs=list(map(job, scenario.jobs)), past=past))
