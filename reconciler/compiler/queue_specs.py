"""A Queue document as a queue, and which of its settings it leaves to its parent."""

from collections.abc import Iterator
from dataclasses import replace

from reconciler.model.objects import Manifest
from reconciler.model.quantities import describe, format_quantity, parse_resources
from reconciler.model.queues import Budget, Permissions, PolicyChoice, Queue
from reconciler.scheduling.policies import build
from reconciler.specs.documents.queue import RESERVED_NAMESPACES, QueueDocument, QueueSpec
from reconciler.specs.problems import Invalid, Problem, refuse
from reconciler.specs.validation import validate
from reconciler.specs.yaml.reading import Document
from reconciler.workloads.blueprints import to_json
from reconciler.workloads.merging import merge
from reconciler.workloads.privileges import pod_privileges

_INHERITED_AS_NAMED = (
    "cluster",
    "node_selector",
    "backfill",
    "reserve_after",
    "preempt_lower_priority",
    "min_runtime",
    "max_grace_period",
    "default_time_limit",
    "max_time_limit",
    "start_timeout",
    "on_remove",
    "backend",
)
_INHERITED = (
    *_INHERITED_AS_NAMED,
    "sort_policies",
    "pod_defaults",
    "has_pod_defaults",
    "keep_succeeded",
    "keep_failed",
)
_PERMISSIONS = ("paths", "max_priority", "allow")


def queue_of(document: Document) -> tuple[Queue, frozenset[str]]:
    """The queue as if it had no parent, and the names of the fields that it states. Raises Invalid."""
    parsed, problems = validate(QueueDocument, document.value)
    if parsed is None:
        raise Invalid(problems)
    spec, permissions = parsed.spec, parsed.spec.permissions
    defaults = merge({}, spec.pod_defaults)
    queue = Queue(
        name=parsed.metadata.name,
        namespace=spec.namespace or parsed.metadata.name,
        file=document.file,
        line=document.line(("metadata", "name")),
        parent=spec.parent,
        min=parse_resources(spec.min),
        max=parse_resources(spec.max),
        budget=Budget(spec.budget.period, parse_resources(spec.budget.hours)) if spec.budget else None,
        weight=spec.weight,
        priority=spec.priority,
        state=spec.state,
        sort_policies=tuple(PolicyChoice(policy.name, policy.arguments) for policy in spec.sort_policies),
        keep_succeeded=spec.keep_finished.succeeded,
        keep_failed=spec.keep_finished.failed,
        permissions=Permissions(
            paths=None if permissions.paths is None else tuple(permissions.paths),
            max_priority=permissions.max_priority,
            allow=tuple(permissions.allow),
        ),
        has_pod_defaults=bool(defaults),
        pod_defaults=to_json(defaults) if defaults else b"",
        **{name: getattr(spec, name) for name in _INHERITED_AS_NAMED},
    )
    refuse((*_problems(queue), *_default_problems(queue, defaults)))
    return queue, _stated(spec)


def inherit(queue: Queue, stated: frozenset[str], parent: Queue) -> Queue:
    permissions = {name: getattr(parent.permissions, name) for name in _PERMISSIONS if name not in stated}
    settings = {name: getattr(parent, name) for name in _INHERITED if name not in stated}
    return replace(queue, permissions=replace(queue.permissions, **permissions), **settings)


def _stated(spec: QueueSpec) -> frozenset[str]:
    keeps = (f"keep_{name}" for name in spec.keep_finished.model_fields_set)
    defaults = ["has_pod_defaults"] if "pod_defaults" in spec.model_fields_set else []
    return frozenset((*spec.model_fields_set, *spec.permissions.model_fields_set, *keeps, *defaults))


def _default_problems(queue: Queue, defaults: Manifest) -> Iterator[Problem]:
    """The podDefaults need no grant, but they cannot bring what no queue allows."""
    for restriction, path in pod_privileges(defaults):
        if restriction.grant is None:
            yield Problem(("spec", "podDefaults", *path), restriction.refusal(queue.name))


def _problems(queue: Queue) -> Iterator[Problem]:
    if queue.namespace in RESERVED_NAMESPACES:
        message = (
            f'jobs in the namespace "{queue.namespace}" could use the Secrets and ServiceAccounts of the reconciler or '
            "the cluster. Give the queue another namespace"
        )
        yield Problem(("spec", "namespace"), message)
    for resource, amount in queue.min.items():
        if amount > queue.max.get(resource, amount):
            most = format_quantity(resource, queue.max[resource])
            yield Problem(("spec", "min", resource), f"min {describe(resource, amount)} is above max {most}. Lower it")
    for index, choice in enumerate(queue.sort_policies):
        try:
            build(choice)
        except ValueError as error:
            yield Problem(("spec", "sortPolicies", index), str(error))
        if choice.name in (earlier.name for earlier in queue.sort_policies[:index]):
            yield Problem(("spec", "sortPolicies", index), "this sort policy is listed twice. Remove one")
