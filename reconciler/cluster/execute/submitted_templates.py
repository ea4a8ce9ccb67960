"""Changes the pod templates of a workload from outside Git: it is bound to its nodes as it is released.

Its stamp notes what was added. After an eviction that is taken away again, so that the next attempt may have another
flavor. A workload that cannot be changed back keeps its selector, which planning then reads as its own.
"""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace

from reconciler.cluster.api import Api, Rejected, ignoring, read_object
from reconciler.cluster.observe.submissions import admission_patch
from reconciler.model.features import DisabledFeature, missing_rule
from reconciler.model.objects import Manifest, Ref, ref_of
from reconciler.model.phases import Phase
from reconciler.model.plan import Start
from reconciler.model.pods import NodeRules
from reconciler.model.snapshot import Workload
from reconciler.model.stamps import Stamp
from reconciler.model.times import HOUR
from reconciler.workloads.adapter import Adapter, Template
from reconciler.workloads.affinity import add_kept_off, add_preferred_domains, remove_kept_off, remove_preferred_domains
from reconciler.workloads.node_rules import RulesByRole, add_rules, remove_rules, rules_by_role
from reconciler.workloads.registry import adapter_of

_STAYS_BOUND = "a Job from outside Git that is evicted stays bound to the nodes that it had"
_WARN_FOR = HOUR
"""How long a refused right is reported. It is tried only at an eviction, so its return would not be noticed."""


class SubmittedTemplates:
    """Releases the workloads from outside Git of one cluster, and unbinds those that are to wait again."""

    def __init__(self, api: Api, owner: str, clock: Callable[[], int]) -> None:
        self._api, self._owner, self._clock = api, owner, clock
        self._refused: tuple[DisabledFeature, int] | None = None
        """What is off for want of a right, and until when that is reported."""

    def disabled(self) -> tuple[DisabledFeature, ...]:
        return (self._refused[0],) if self._refused and self._clock() < self._refused[1] else ()

    def release(self, start: Start, found: Manifest) -> Manifest:
        """Stamps, binds and resumes a workload, in one patch if its kind allows. That goes with `found`'s version."""
        adapter, stamp = adapter_of(start.rendered.kind), start.stamp
        if adapter.keeps_node_rules:
            # JobSet refuses a change of affinity, and a selector that stays would make a later attempt wait.
            stamp = replace(stamp, preferred_domains={}, kept_off=())
        roles = [template.role for template in adapter.templates(found)]
        change, added = _binding(
            adapter, found, stamp, rules_by_role(stamp, dict(start.rendered.queue_selector), roles)
        )
        if change:
            found = self._unlocked(adapter, found)
            if adapter.has_fixed_templates(found):
                # Its pods may go anywhere, so it is charged to the flavor of the nodes that they get.
                change, stamp = {}, replace(stamp, flavor="", flavor_rules=None, flavor_roles=())
                stamp = replace(stamp, domains={}, preferred_domains={}, kept_off=())
            else:
                stamp = replace(stamp, added_rules=added)
        patch = admission_patch(adapter, found, stamp, self._owner)
        if change and adapter.is_edited_while_suspended:
            found, change = self._api.patch(ref_of(adapter.kind, found), change), {}
        return self._api.patch(ref_of(adapter.kind, found), _joined(change, patch))

    def unbind(self, workload: Workload) -> Ref:
        """Undoes what its release added to a workload that is to wait again. Returns its ref as that leaves it."""
        ref, stamp, adapter = workload.ref, workload.stamp, adapter_of(workload.ref.kind)
        waits_again = workload.suspended and workload.mark is not None and workload.mark.phase is Phase.QUEUED
        is_bound = stamp.added_rules or stamp.preferred_domains or stamp.kept_off
        if not (waits_again and is_bound) or adapter.keeps_node_rules:
            return ref
        found = read_object(self._api, ref)
        if found is None or ref_of(ref.kind, found) != ref:
            return ref
        found = self._unlocked(adapter, found)
        change = _unbinding(adapter, found, stamp)
        if change and not adapter.has_fixed_templates(found):
            # A webhook's refusal must not keep the workload from waiting again.
            with ignoring(400, 403, 422):
                found = self._api.patch(ref_of(ref.kind, found), change)
        return ref_of(ref.kind, found)

    def _unlocked(self, adapter: Adapter, found: Manifest) -> Manifest:
        """Returns the workload with templates that may be changed, if a patch of its status can bring that about."""
        patch = adapter.unlocking(found)
        if not patch:
            return found
        try:
            found = self._api.patch(ref_of(adapter.kind, found), patch)
            self._refused = None
        except Rejected as rejection:
            if rejection.status in (404, 409):
                raise
            status = adapter.kind._replace(plural=f"{adapter.kind.plural}/status")
            cause = missing_rule(status, "patch") if rejection.status == 403 else str(rejection)
            self._refused = DisabledFeature(_STAYS_BOUND, cause), self._clock() + _WARN_FOR
        return found


def _binding(adapter: Adapter, manifest: Manifest, stamp: Stamp, rules: RulesByRole) -> tuple[Manifest, RulesByRole]:
    """Returns the patch that adds the rules to a workload, and those of them that each role did not have."""
    added = {}

    def add(template: Template) -> None:
        add_preferred_domains(template.pod["spec"], stamp, template.role)
        add_kept_off(template.pod["spec"], stamp)
        new = add_rules(template.pod["spec"], rules.get(template.role, NodeRules()))
        if new != NodeRules():
            added[template.role] = new

    return _patch_for(adapter, manifest, add) if rules or stamp.preferred_domains or stamp.kept_off else {}, added


def _unbinding(adapter: Adapter, manifest: Manifest, stamp: Stamp) -> Manifest:
    """Returns the patch that takes from a workload what its stamp says was added."""

    def remove(template: Template) -> None:
        remove_rules(template.pod["spec"], stamp.added_rules.get(template.role, NodeRules()))
        remove_preferred_domains(template.pod["spec"], stamp, template.role)
        remove_kept_off(template.pod["spec"], stamp)

    return _patch_for(adapter, manifest, remove)


def _patch_for(adapter: Adapter, manifest: Manifest, edit: Callable[[Template], None]) -> Manifest:
    """Returns the merge patch that makes an edit to each pod template of a workload, and changes nothing else."""
    untouched, edited = deepcopy(manifest), deepcopy(manifest)
    # Editing alone may spell out a template that the kind's controller would otherwise make up.
    with adapter.editing(untouched), adapter.editing(edited) as templates:
        for template in templates:
            edit(template)
    return _difference(manifest, untouched, edited)


def _difference(live: Manifest, before: Manifest, after: Manifest) -> Manifest:
    """Returns the merge patch for a live object that makes the changes from `before` to `after`."""
    patch: Manifest = dict.fromkeys(before.keys() - after.keys())
    for key, value in after.items():
        if value in ({}, []) and before.get(key):
            patch[key] = None
        elif value != before.get(key):
            are_maps = all(isinstance(each.get(key), dict) for each in (live, before, after))
            patch[key] = _difference(live[key], before[key], value) if are_maps else value
    return patch


def _joined(first: Manifest, second: Manifest) -> Manifest:
    """Returns one merge patch that does what both do."""
    both = (key for key in first.keys() & second.keys() if isinstance(first[key], dict))
    return first | second | {key: _joined(first[key], second[key]) for key in both}
