"""Compiles the queues: each Queue document alone, and then the tree that they form.

A queue's declared spec is in force if it is valid, and otherwise its recorded one. `compile_queues` decides that,
`_resolve_hierarchy` applies inheritance and the rules between parents and children, and `queue_of` reads one document.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from reconciler.compiler.confinement import Confinement
from reconciler.compiler.declarations import Files, QueueDeclaration
from reconciler.compiler.duplicates import choose, unreadable_owner_errors
from reconciler.compiler.flavors import usable_by_flavors
from reconciler.compiler.quotas import Fault, quota_faults, quota_problems, quota_warnings
from reconciler.compiler.record_facts import RecordFacts
from reconciler.model.diagnostics import Diagnostic, error, warning
from reconciler.model.notifications import DEFAULT_EVENTS
from reconciler.model.objects import Manifest
from reconciler.model.quantities import parse_resources
from reconciler.model.queues import Budget, FlavorQuota, Permissions, PerUser, PolicyChoice, Queue
from reconciler.model.specs import SETTINGS_FILE, SharedSpecs
from reconciler.model.times import format_duration
from reconciler.scheduling.policies import build
from reconciler.specs.documents.queue import RESERVED_NAMESPACES, QueueBudget, QueueDocument, QueueSpec
from reconciler.specs.problems import Problem, hint, refuse
from reconciler.specs.validation import validated
from reconciler.specs.yaml.reading import Document
from reconciler.workloads.job_template import to_json
from reconciler.workloads.merging import merge
from reconciler.workloads.permissions.privileges import pod_privileges

_INHERITED_AS_NAMED = (
    "cluster",
    "node_selector",
    "backfill",
    "reserve_after",
    "preempt_lower_priority",
    "block_drains",
    "min_runtime",
    "max_grace_period",
    "default_time_limit",
    "max_time_limit",
    "start_timeout",
    "node_loss_timeout",
    "on_remove",
    "keep_logs",
    "backend",
)
"""The inherited settings that have the same name and value in the document and in `Queue`."""
_INHERITED = (
    *_INHERITED_AS_NAMED,
    "sort_policies",
    "pod_defaults",
    "has_pod_defaults",
    "keep_succeeded",
    "keep_failed",
    "notify_events",
    "notify_to",
)
_PERMISSIONS = ("paths", "max_priority", "allow", "users")


@dataclass(frozen=True, slots=True, kw_only=True)
class Queues:
    """The result of compiling the queues."""

    in_force: dict[str, Queue]
    declared: frozenset[str]
    """The name of every Queue in a file that may declare it, valid or not."""
    hidden: bool
    """A file that cannot be read seems to declare more queues."""
    frozen: frozenset[str]
    """Recorded queues that are not in force and not removed either: a Queue with an error may be their new name."""
    in_doubt: frozenset[str]
    """The queues whose declared spec an error keeps from being in force or from being known."""
    diagnostics: list[Diagnostic]


def compile_queues(
    files: Files,
    confinement: Confinement,
    records: RecordFacts,
    shared: SharedSpecs,
    permissions: Mapping[str, Permissions],
) -> Queues:
    """The queues of all files, each with its inherited settings. `permissions` replace the queues' own."""
    declarations = [each for declared in files.values() for each in declared.queues]
    permitted, diagnostics = confinement.permitted(declarations)
    by_name = {name: namesakes for (_, name), namesakes in permitted.items()}
    recorded = {name: record.spec for name, record in records.queues().items()}
    valid = {}
    for name in by_name:
        declaration, errors = _valid_declaration(name, by_name[name], files, records)
        diagnostics += errors
        if declaration:
            is_usable, found = usable_by_flavors(declaration, recorded.get(name), shared)
            diagnostics += found
            if is_usable:
                valid[name] = declaration

    unreadable = {file: d for file, d in files.items() if d.unreadable and not confinement.refusal("Queue", file)}
    still_wanted = (*by_name, *_possibly_declared(files, unreadable, records))
    fallbacks = {name: as_recorded(name, records) for name in still_wanted if name in recorded}
    in_force, errors = _resolve_hierarchy(valid, fallbacks, recorded, set(by_name), list(shared.clusters))
    as_declared = {name for name, queue in in_force.items() if queue is not fallbacks.get(name)}
    for name in permissions.keys() & in_force.keys():
        in_force[name] = replace(in_force[name], permissions=permissions[name])

    failed = [each for each in declarations if each.name not in in_force]
    gone = {name: recorded[name] for name, each in records.queues().items() if not (name in in_force or each.removed)}
    frozen = {name: queue for name, queue in gone.items() if any(_may_be(queue, each, confinement) for each in failed)}
    diagnostics += [*errors, *_possible_renames(frozen, failed), *_not_inherited(valid)]
    diagnostics += quota_warnings(in_force, valid, shared.flavors)
    if confinement.platform_paths is None and len(in_force) > 1:
        message = "there are several queues and no platformPaths, so any folder can grant itself quota. Set it here"
        diagnostics.append(warning(SETTINGS_FILE, 1, message))
    return Queues(
        in_force=in_force,
        declared=frozenset(by_name),
        hidden=any(declared.hides_queue for declared in unreadable.values()),
        frozen=frozenset(frozen),
        in_doubt=frozenset({*by_name, *in_force, *frozen} - as_declared),
        diagnostics=diagnostics,
    )


def as_recorded(name: str, records: RecordFacts) -> Queue:
    """A queue's recorded spec, without its podDefaults.

    Records in memory may still hold them, though stored ones do not. Dropping them gives the result of a restart.
    """
    return replace(records.queues()[name].spec, pod_defaults=b"")


def _valid_declaration(
    name: str, declarations: list[QueueDeclaration], files: Files, records: RecordFacts
) -> tuple[QueueDeclaration | None, list[Diagnostic]]:
    """The one declaration of a queue that counts, or None if it has errors, and the errors that were found here."""
    subject, record = f'queue "{name}"', records.queues().get(name)
    owning_file = record.spec.file if record else ""
    if errors := unreadable_owner_errors(subject, declarations, owning_file, files):
        return None, errors
    chosen, errors = choose(subject, declarations, owning_file)
    if chosen is None or chosen.queue is None:
        return None, errors
    if record and record.has_run and chosen.queue.namespace != record.spec.namespace:
        fixed = record.spec.namespace
        message = f'jobs of {subject} have run in namespace "{fixed}". Keep that, and add a queue for the new one'
        return None, [*errors, error(chosen.file, chosen.lines.get("namespace", chosen.line), message)]
    return (None if files[chosen.file].bad else chosen), errors


def _possibly_declared(files: Files, unreadable: Files, records: RecordFacts) -> Iterator[str]:
    """The recorded queues that a file with errors may still declare, and that therefore must not count as removed."""
    # A template that never parsed must not keep every removed queue alive for ever.
    may_be_anywhere = any(not d.foreign or not records.was_unreadable(file, d.blob) for file, d in unreadable.items())
    for name, record in records.queues().items():
        owner = files.get(record.spec.file)
        # A Queue that is still in its file is not hidden. It is either declared, or refused there.
        is_visible = owner is not None and any(each.name == name for each in owner.queues)
        if not (record.removed or is_visible) and (may_be_anywhere or (owner and owner.bad)):
            yield name


def _may_be(gone: Queue, failed: QueueDeclaration, confinement: Confinement) -> bool:
    """Whether a Queue with an error may be one that is gone. Another in a file that may not declare it is not."""
    is_alike = failed.name == gone.name or failed.file == gone.file
    return is_alike or not confinement.refusal("Queue", failed.file, failed.name)


def _possible_renames(frozen: Mapping[str, Queue], failed: list[QueueDeclaration]) -> Iterator[Diagnostic]:
    """A warning for each queue that is gone, and frozen because a Queue with an error may be its new name.

    Which of them was renamed is unknown until the error is fixed, since it may be in any field that would show that.
    """
    for name, queue in frozen.items():
        if all(each.name != name for each in failed):
            likely = next((each for each in failed if each.file == queue.file), failed[0])
            message = f'queue "{name}" is gone, and this may be its new name. It is frozen until this one is fixed'
            yield warning(likely.file, likely.line, message)


def _not_inherited(declarations: Mapping[str, QueueDeclaration]) -> Iterator[Diagnostic]:
    """A warning for each queue that differs from a parent which states a namespace or a priority.

    Most settings are inherited, so it is natural to put these two on a parent, where they do nothing.
    """
    for name, child in declarations.items():
        parent = declarations.get(child.queue.parent or "") if child.queue else None
        if parent:
            for key in sorted((parent.stated - child.stated) & {"namespace", "priority"}):
                if getattr(parent.queue, key) != getattr(child.queue, key):
                    message = f'queue "{name}" does not inherit the {key} of "{parent.name}". Set it here'
                    yield warning(child.file, child.lines["parent"], message)


def _resolve_hierarchy(
    valid: Mapping[str, QueueDeclaration],
    fallbacks: Mapping[str, Queue],
    recorded: Mapping[str, Queue],
    names: set[str],
    clusters: list[str],
) -> tuple[dict[str, Queue], list[Diagnostic]]:
    """The queues with their inherited settings, and an error for each one that breaks a rule of the tree.

    Such a queue takes its spec from `fallbacks`, and the tree is built again. If it has none there it is left out, and
    so are the queues below it. `recorded` shows which queues changed. `names` has every declared name, valid or not.
    """
    declarations = dict(valid)
    errors: list[Diagnostic] = []
    while True:
        queues = {name: queue for name, queue in fallbacks.items() if name not in declarations}
        builder = _TreeBuilder(declarations, names, clusters, queues)
        for name in declarations:
            builder.add(name, below=())
        faults = builder.faults or quota_faults(queues, declarations, recorded)
        if not faults:
            return queues, errors
        for name, fault in faults.items():
            declaration = declarations.pop(name)
            if fault.message:
                line = declaration.lines.get(fault.field, declaration.line)
                errors.append(error(declaration.file, line, fault.message))


@dataclass
class _TreeBuilder:
    """One try at building the tree. It adds each declaration either to `queues` or to `faults`."""

    declarations: Mapping[str, QueueDeclaration]
    names: set[str]
    clusters: list[str]
    queues: dict[str, Queue]
    faults: dict[str, Fault] = field(default_factory=dict)

    def add(self, name: str, below: tuple[str, ...]) -> None:
        """Add a queue after its ancestors. `below` has the descendants that wait for it, which shows a cycle."""
        if name in self.queues or name in self.faults or name not in self.declarations:
            return
        declaration, path = self.declarations[name], (*below, name)
        queue = declaration.queue
        assert queue is not None
        if queue.parent in path:
            cycle = path[path.index(queue.parent) :]
            message = f"the parents form a circle: {' > '.join((*cycle, cycle[0]))}. Remove one"
            self.faults.update(dict.fromkeys(cycle, Fault("parent", message)))
            return
        if queue.parent:
            self.add(queue.parent, path)
            if queue.parent not in self.queues:
                if queue.parent not in self.declarations:
                    unknown = f'unknown parent "{queue.parent}". {hint(queue.parent, sorted(self.names - {name}))}'
                    self.faults[name] = Fault("parent", "" if queue.parent in self.names else unknown)
                return
            queue = _inherit(queue, declaration.stated, self.queues[queue.parent])
        if fault := _time_limit_fault(queue, declaration) or self._cluster_fault(queue):
            self.faults[name] = fault
        else:
            # The only cluster has the empty key, whether it is declared or not.
            self.queues[name] = queue if len(self.clusters) > 1 else replace(queue, cluster="")

    def _cluster_fault(self, queue: Queue) -> Fault | None:
        """A queue must name a declared cluster. With several clusters, a queue that takes jobs must name one."""
        clusters = sorted(self.clusters)
        if queue.cluster and queue.cluster not in clusters:
            advice = hint(queue.cluster, clusters) if clusters else "Declare it as a Cluster"
            return Fault("cluster", f'unknown cluster "{queue.cluster}". {advice}')
        is_leaf = all(each.queue is None or each.queue.parent != queue.name for each in self.declarations.values())
        if not queue.cluster and len(clusters) > 1 and is_leaf:
            return Fault("cluster", f"there are several clusters. Add cluster, with one of: {', '.join(clusters)}")
        return None


def _time_limit_fault(queue: Queue, declaration: QueueDeclaration) -> Fault | None:
    """The default time limit must not be above the maximum. Either may be inherited, so it is checked only here."""
    if queue.default_time_limit and queue.max_time_limit and queue.default_time_limit > queue.max_time_limit:
        default, most = format_duration(queue.default_time_limit), format_duration(queue.max_time_limit)
        stated = "defaultTimeLimit" if "defaultTimeLimit" in declaration.lines else "maxTimeLimit"
        return Fault(stated, f"defaultTimeLimit {default} is above maxTimeLimit {most}. Set a lower default")
    return None


def queue_of(document: Document) -> tuple[Queue, frozenset[str]]:
    """The queue as if it had no parent, and the names of the fields that it states. Raises Invalid."""
    parsed = validated(QueueDocument, document.value)
    spec, permissions = parsed.spec, parsed.spec.permissions
    defaults, notify = merge({}, spec.pod_defaults), spec.notify.stated()
    queue = Queue(
        name=parsed.metadata.name,
        namespace=spec.namespace or parsed.metadata.name,
        file=document.file,
        line=document.line(("metadata", "name")),
        parent=spec.parent,
        min=parse_resources(spec.min),
        max=parse_resources(spec.max),
        budget=_budget(spec.budget),
        flavors=tuple(
            FlavorQuota(each.name, parse_resources(each.min), parse_resources(each.max), _budget(each.budget))
            for each in spec.flavors
        ),
        per_user=PerUser(parse_resources(spec.per_user.max), spec.per_user.max_jobs) if spec.per_user else None,
        weight=spec.weight,
        priority=spec.priority,
        state=spec.state,
        sort_policies=tuple(PolicyChoice(policy.name, policy.arguments) for policy in spec.sort_policies),
        keep_succeeded=spec.keep_finished.succeeded,
        keep_failed=spec.keep_finished.failed,
        notify_events=DEFAULT_EVENTS if notify.events is None else notify.events,
        notify_to=notify.to or (),
        permissions=Permissions(
            paths=None if permissions.paths is None else tuple(permissions.paths),
            max_priority=permissions.max_priority,
            allow=tuple(permissions.allow),
            users=None if permissions.users is None else tuple(permissions.users),
        ),
        has_pod_defaults=bool(defaults),
        pod_defaults=to_json(defaults) if defaults else b"",
        **{name: getattr(spec, name) for name in _INHERITED_AS_NAMED},
    )
    refuse(_problems(queue, defaults))
    return queue, _stated(spec)


def _budget(stated: QueueBudget | None) -> Budget | None:
    return Budget(stated.period, parse_resources(stated.hours)) if stated else None


def lines_of(document: Document, queue: Queue) -> dict[str, int]:
    """The lines of a valid Queue document, as `QueueDeclaration.lines` has them."""
    fields = {key: document.line(("spec", key)) for key in document.value.get("spec") or ()}
    return fields | {f"flavors.{n}": document.line(("spec", "flavors", n)) for n in range(len(queue.flavors))}


def _inherit(queue: Queue, stated: frozenset[str], parent: Queue) -> Queue:
    """The queue with its parent's value for each inherited setting that it does not state."""
    permissions = {name: getattr(parent.permissions, name) for name in _PERMISSIONS if name not in stated}
    settings = {name: getattr(parent, name) for name in _INHERITED if name not in stated}
    return replace(queue, permissions=replace(queue.permissions, **permissions), **settings)


def _stated(spec: QueueSpec) -> frozenset[str]:
    """The settings that a document states, under their names in `Queue` and `Permissions`."""
    keeps = (f"keep_{name}" for name in spec.keep_finished.model_fields_set)
    notifies = (f"notify_{name}" for name in spec.notify.model_fields_set)
    defaults = ["has_pod_defaults"] if "pod_defaults" in spec.model_fields_set else []
    return frozenset((*spec.model_fields_set, *spec.permissions.model_fields_set, *keeps, *notifies, *defaults))


def _problems(queue: Queue, defaults: Manifest) -> Iterator[Problem]:
    """The mistakes in a queue that show without its parent, and that the document's model does not catch."""
    if queue.namespace in RESERVED_NAMESPACES:
        message = (
            f'jobs in the namespace "{queue.namespace}" could use the Secrets and ServiceAccounts of the reconciler or '
            "the cluster. Give the queue another namespace"
        )
        yield Problem(("spec", "namespace"), message)
    yield from quota_problems(queue)
    for index, choice in enumerate(queue.sort_policies):
        try:
            build(choice)
        except ValueError as cause:
            yield Problem(("spec", "sortPolicies", index), str(cause))
        if choice.name in (earlier.name for earlier in queue.sort_policies[:index]):
            yield Problem(("spec", "sortPolicies", index), "this sort policy is listed twice. Remove one")
    # The podDefaults need no grant, but they cannot bring what no queue allows.
    for restriction, path in pod_privileges(defaults):
        if restriction.grant is None:
            yield Problem(("spec", "podDefaults", *path), restriction.refusal(queue.name))
