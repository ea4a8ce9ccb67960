"""One job in its queues: whether each permits it, and what it becomes there."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import orjson

from reconciler.compiler.file import JobClaim
from reconciler.compiler.shared import Companion
from reconciler.model.diagnostics import Diagnostic, error
from reconciler.model.jobs import Job, RenderedJob
from reconciler.model.queues import Queue
from reconciler.model.shared_specs import SharedSpecs, Volume
from reconciler.specs.documents.queue import RESERVED_NAMESPACES
from reconciler.specs.globs import matches
from reconciler.specs.problems import Invalid, hint
from reconciler.workloads.blueprints import Blueprint
from reconciler.workloads.rendering import render_for_queue

Bound = Job | tuple[Diagnostic, ...]
"""The job, or its errors. There are none where the fault was reported with its file or its queue."""


class Scope(NamedTuple):
    """What a job is bound to, beside its queues."""

    shared: SharedSpecs
    ancestors: Mapping[str, tuple[str, ...]]
    """Each queue's name, with those of the queues above it."""


Bind = Callable[[JobClaim, Sequence[Queue], Scope, tuple[Companion, ...]], Bound]


def terms_of(queue: Queue) -> object:
    """All that `bind` reads of a queue. A change of quota or state leaves it equal."""
    pods = queue.has_pod_defaults, queue.pod_defaults, queue.node_selector, queue.max_grace_period, queue.backend
    return queue.name, queue.namespace, queue.permissions, pods


def takes_from(queue: Queue, file: str) -> bool:
    return queue.permissions.paths is None or matches(queue.permissions.paths, file)


def bind(claim: JobClaim, queues: Sequence[Queue], scope: Scope, companions: tuple[Companion, ...]) -> Bound:
    blueprint, first = claim.blueprint, queues[0]
    errors = tuple(_misplaced(claim, queues))
    if blueprint is None:
        return errors
    if other := next((queue for queue in queues if queue.namespace != first.namespace), None):
        message = f'queues "{first.name}" and "{other.name}" have different namespaces. List only queues that share one'
        return (error(claim.file, claim.queue_line, message),)
    errors += tuple(error(claim.file, *refusal) for queue in queues for refusal in _refusals(blueprint, queue))
    errors += tuple(_companion_refusals(companions, queues))
    volumes = _volumes(blueprint, scope.shared)
    errors += (*_bad_references(claim, blueprint, scope.shared), *_forbidden(claim, queues, scope, volumes))
    manifests = [each.manifest for each in companions if each.manifest]
    shelves: Mapping[str, Mapping[str, object]] = {"Size": scope.shared.sizes, "Volume": scope.shared.volumes}
    if len(manifests) < len(companions) or not all(shelves[kind].get(name) for kind, name, _ in blueprint.references):
        return errors
    if errors or (blueprint.claims and scope.shared.in_doubt):
        return errors
    if any(queue.has_pod_defaults and not queue.pod_defaults for queue in queues):
        return errors
    renderings = []
    for queue in queues:
        try:
            renderings.append(render_for_queue(blueprint, queue, scope.shared, volumes, manifests))
        except Invalid as invalid:
            lead = f'with the settings of queue "{queue.name}",'
            return tuple(error(claim.file, claim.queue_line, f"{lead} {each.message}") for each in invalid.problems)
    if clashes := tuple(_clashes(renderings, companions)):
        return clashes
    controls = blueprint.controls
    return Job(
        id=f"{first.namespace}/{claim.name}",
        file=claim.file,
        line=claim.line,
        renderings=tuple(renderings),
        digest=_digest(blueprint.digest, manifests),
        priority=controls.priority,
        run=controls.run,
        matrix_run=controls.matrix_run,
        trial_run=controls.trial_run,
        state=controls.state,
        time_limit=controls.time_limit,
        deadline=controls.deadline,
        preemptible=controls.preemptible,
        retries=controls.retries,
        min_available=controls.min_available,
        after=controls.after,
        topology=controls.topology,
        parent=claim.parent and f"{first.namespace}/{claim.parent}",
        trial=claim.trial,
        max_parallel=controls.max_parallel,
        companion_files=tuple(sorted({each.file for each in companions})),
        labels=blueprint.labels,
        annotations=blueprint.annotations,
    )


def _clashes(renderings: Sequence[RenderedJob], companions: Sequence[Companion]) -> Iterator[Diagnostic]:
    """Of two objects with one name only the first would be made. A variant's companions are its last objects."""
    for rendered in renderings if companions else ():
        names = [f'{each["kind"]} "{each["metadata"]["name"]}"' for each in orjson.loads(rendered.objects)]
        for index, companion in enumerate(companions, len(names) - len(companions)):
            if names[index] in names[:index]:
                yield error(companion.file, companion.line, f"its job already has a {names[index]}. Rename this one")


def _digest(own: str, companions: list[bytes]) -> str:
    if not companions:
        return own
    texts = sorted(orjson.dumps(orjson.loads(each), option=orjson.OPT_SORT_KEYS) for each in companions)
    return hashlib.sha256(b"".join([own.encode(), *texts])).hexdigest()[:32]


def _volumes(blueprint: Blueprint, shared: SharedSpecs) -> list[Volume]:
    """A pod that names a Volume's claim itself mounts that Volume, on the same terms."""
    if not (blueprint.references or blueprint.claims):
        return []
    named = {name for kind, name, _ in blueprint.references if kind == "Volume"}
    return [v for v in shared.volumes.values() if v and (v.name in named or v.claim in blueprint.claims)]


def _bad_references(claim: JobClaim, blueprint: Blueprint, shared: SharedSpecs) -> Iterator[Diagnostic]:
    for kind, name, line in blueprint.references:
        if name not in (known := list(shared.sizes if kind == "Size" else shared.volumes)):
            yield error(
                claim.file, line, f'unknown {kind} "{name}". {hint(name, sorted(known)) if known else "Declare it"}'
            )


def _forbidden(claim: JobClaim, queues: Sequence[Queue], scope: Scope, volumes: list[Volume]) -> Iterator[Diagnostic]:
    for queue in queues:
        for volume in volumes:
            if volume.queues is not None and not set(volume.queues) & set(scope.ancestors[queue.name]):
                message = f'Volume "{volume.name}" is not for queue "{queue.name}". Have the queue added to its queues'
                yield error(claim.file, claim.queue_line, message)


def _misplaced(claim: JobClaim, queues: Sequence[Queue]) -> Iterator[Diagnostic]:
    for queue in queues:
        if not takes_from(queue, claim.file):
            places = ", ".join(queue.permissions.paths or ()) or "no file"
            message = f'queue "{queue.name}" takes jobs only from {places}. Move the file, or use another queue'
            yield error(claim.file, claim.queue_line, message)
        # The Queue has an error of its own, but a spec of it that was recorded earlier may still be in force.
        if queue.namespace in RESERVED_NAMESPACES:
            message = f'queue "{queue.name}" has the reserved namespace "{queue.namespace}". Use another queue'
            yield error(claim.file, claim.queue_line, message)


def _companion_refusals(companions: Sequence[Companion], queues: Sequence[Queue]) -> Iterator[Diagnostic]:
    for companion in companions:
        for restriction, line in companion.privileges:
            for queue in queues:
                if not restriction.is_allowed_in(queue):
                    yield error(companion.file, line, restriction.refusal(queue.name))


def _refusals(blueprint: Blueprint, queue: Queue) -> Iterator[tuple[int, str]]:
    permissions, subject = queue.permissions, f'queue "{queue.name}"'
    priority, most = blueprint.controls.priority, permissions.max_priority
    if most is not None and priority > most:
        yield (
            blueprint.controls.priority_line,
            f"priority {priority} is above the {most} that {subject} allows. Lower it",
        )
    for restriction, line in blueprint.privileges:
        if not restriction.is_allowed_in(queue):
            yield line, restriction.refusal(queue.name)
    if blueprint.namespace and blueprint.namespace[0] != queue.namespace:
        stated, line = blueprint.namespace
        yield line, f'{subject} runs its jobs in namespace "{queue.namespace}", not "{stated}". Remove the namespace'
