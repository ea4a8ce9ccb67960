"""Refuses the files whose jobs are over a limit once podDefaults, Sizes, Volumes and `files` are copied into each."""

from collections.abc import Callable, Mapping

import orjson

from reconciler.compiler.declarations import Declarations, Files, JobDeclaration
from reconciler.compiler.limits.footprint import FILE_LIMITS, too_much
from reconciler.compiler.limits.teams import Teams
from reconciler.model.diagnostics import error
from reconciler.model.queues import Queue
from reconciler.model.specs import SharedSpecs

_COUNTING = "podDefaults, Sizes and Volumes in each job"
_WITH_FILES = "files, podDefaults, Sizes and Volumes in each job"


def within_limits(
    files: Files,
    queues: Mapping[str, Queue],
    shared: SharedSpecs,
    teams: Teams,
    size_of_files: Callable[[JobDeclaration], int] | None,
) -> Files:
    """The files, with an error in each that those additions take over its own or its team's limit.

    `size_of_files` gives the bytes that a job's `files` add. It is None if no job lists any.
    """
    additions = _Additions(queues, shared)
    if additions.are_none() and size_of_files is None:
        return files
    counting = _WITH_FILES if size_of_files else _COUNTING
    footprints, messages = {}, {}
    for file, declared in files.items():
        if declared.is_refused:
            continue
        footprint = declared.footprint
        added = additions.to(declared)
        if size_of_files and declared.listed:
            added += sum(map(size_of_files, declared.jobs))
        if added:
            footprint = footprint._replace(size=footprint.size + added)
        if footprint.size > FILE_LIMITS.size:
            messages[file] = too_much(footprint, "size", counting)
        else:
            footprints[file] = footprint
    messages |= teams.refusals(footprints, f"with {counting}, ")
    refused = {file: files[file].refused(error(file, files[file].line, text)) for file, text in messages.items()}
    return {**files, **refused} if refused else files


class _Additions:
    """The bytes that each queue, Size and Volume adds to a job."""

    def __init__(self, queues: Mapping[str, Queue], shared: SharedSpecs) -> None:
        self._per_pod = {name: len(each.pod_defaults) + _bytes(each.node_selector) for name, each in queues.items()}
        # A Size becomes both requests and limits.
        self._named = {("Size", name): 2 * _bytes(size) for name, size in shared.sizes.items()}
        self._named |= {("Volume", name): _bytes(each and each.source) for name, each in shared.volumes.items()}
        self._claimed = {each.claim: _bytes(each.source) for each in shared.volumes.values() if each}

    def are_none(self) -> bool:
        return not (any(self._per_pod.values()) or any(self._named.values()))

    def to(self, declared: Declarations) -> int:
        """The bytes that are added to all the jobs of a file."""
        added = 0
        for job in declared.jobs:
            if template := job.job_template:
                named = sum(self._named.get(each[:2], 0) for each in template.references)
                named += sum(self._claimed.get(claim, 0) for claim in template.claims)
                for queue in job.queues:
                    added += named + template.pod_templates * self._per_pod.get(queue, 0)
        return added


def _bytes(value: object) -> int:
    return len(orjson.dumps(value)) if value else 0
