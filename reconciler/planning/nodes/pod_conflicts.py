"""Works out which pods of one cluster conflict with which, from their host ports and their anti-affinity.

The scheduler is told only the result. So a pod that no term selects needs no labels there, and its job goes on sharing
one gang with all that have its shape.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, lru_cache
from typing import NamedTuple

from reconciler.model.clusters import qualified
from reconciler.model.diagnostics import first_few
from reconciler.model.jobs import name_of
from reconciler.model.objects import ATTEMPT_LABELS, JOB_LABEL
from reconciler.model.pod_traits import AntiAffinityTerm, HostPort, Labels, PodTraits, hashed, selects
from reconciler.model.pods import Among, Conflict, NodeLimit, Requirement
from reconciler.model.snapshot import Node

MAX_COMPARISONS = 200_000
"""How many labels of pods the terms of one namespace may look at in a pass. Any further terms of it are not seen."""
_MOST_NAMESAKES = 256
"""A label that more roles than this have is not taken for the name of one job."""
_KEYS_NAMED = 3
_NOT_AT_HAND = ATTEMPT_LABELS - {JOB_LABEL}
"""The labels of a job's pods that neither their traits nor the job's id tell."""


@dataclass(eq=False)
class Pods:
    """Pods that are alike: one role of a job in one of its queues, or some that belong to no job."""

    traits: PodTraits
    namespace: str
    job: str = ""
    attempt_labels: Callable[[], Mapping[str, str]] = dict
    """Gives the labels that the reconciler adds to them."""
    is_running: bool = False
    nodes: Sequence[Node] = ()
    """Where they are, if they belong to no job."""
    conflicts: list[Conflict] = field(default_factory=list)
    limits: list[NodeLimit] = field(default_factory=list)
    """These two are what `find_conflicts` has found."""

    @cached_property
    def labels(self) -> dict[str, str]:
        return dict(self.traits.labels) | {key: hashed(value) for key, value in self.attempt_labels().items()}

    @cached_property
    def terms(self) -> list[AntiAffinityTerm]:
        return [term.of_pod(self.namespace, self.labels) for term in self.traits.anti_affinity]


class Reach:
    """Rules out at a glance most of the pods that none of some pods' terms select."""

    def __init__(self, owners: Iterable[Pods], namespace_labels: Callable[[str], Labels]) -> None:
        self._namespace_labels = namespace_labels
        self._labels: set[tuple[str, str]] = set()
        """Each term that asks for a label by its value selects only pods that have one of these."""
        self._scopes: set[AntiAffinityTerm] = set()
        """The other terms, with nothing but their namespaces."""
        for term in (term for each in owners for term in each.terms):
            asked = (each for each in term.selector if each.operator == "In" and each.key not in _NOT_AT_HAND)
            if first := next(asked, None):
                self._labels.update((first.key, value) for value in first.values)
            else:
                self._scopes.add(AntiAffinityTerm("", (), term.namespaces, term.namespace_selector))
        self._is_open: Callable[[str], bool] = cache(self._reaches)

    def may_select(self, traits: PodTraits, namespace: str, job: str = "") -> bool:
        if self._is_open(namespace) or not self._labels.isdisjoint(traits.labels):
            return True
        return bool(job) and (JOB_LABEL, hashed(name_of(job))) in self._labels

    def _reaches(self, namespace: str) -> bool:
        return any(scope.reaches(namespace, self._namespace_labels(namespace)) for scope in self._scopes)


class _Rule(NamedTuple):
    """A term, in a form that the pods of several jobs can have in common."""

    term: AntiAffinityTerm
    spares_its_own: bool = False
    """It selects no pod of its own job, whatever their labels."""


def find_conflicts(pods: Sequence[Pods], cluster: str, namespace_labels: Callable[[str], Labels]) -> None:
    """Fill in the conflicts of the jobs' pods with each other, and the limits that all other pods set them."""
    for each in pods:
        each.conflicts += (conflict for port in each.traits.ports for conflict in _port_conflicts(port))
    index, compared = _LabelIndex(pods, namespace_labels), dict[str, int]()
    for rule, owners in _rules(pods, index).items():
        namespace = owners[0].namespace
        if compared.get(namespace, 0) < MAX_COMPARISONS:
            candidates = index.candidates(rule.term)
            compared[namespace] = compared.get(namespace, 0) + len(candidates) * max(1, len(rule.term.selector))
            _add_sides(rule, cluster, owners, [each for each in candidates if index.is_selected(each, rule.term)])
    _add_limits(pods)


def _port_conflicts(port: HostPort) -> tuple[Conflict, ...]:
    """A port clashes with itself, and the port on all addresses with the same port on any one of them."""
    name, everywhere, somewhere = str(port), f"{port} on all", f"{port} on one"
    if not port.ip:
        return Conflict(name, "", everywhere, everywhere), Conflict(name, "", everywhere, somewhere)
    return Conflict(name, "", f"{port} at {port.ip}", f"{port} at {port.ip}"), Conflict(name, "", somewhere, everywhere)


class _LabelIndex:
    """Finds the pods that a term selects without trying every pod, since each trial of a matrix may have its own."""

    def __init__(self, pods: Sequence[Pods], namespace_labels: Callable[[str], Labels]) -> None:
        self._pods, self._namespace_labels = pods, namespace_labels
        self._by_namespace: dict[str, list[Pods]] = {}
        self.by_job: dict[str, list[Pods]] = {}
        for each in pods:
            self._by_namespace.setdefault(each.namespace, []).append(each)
            self.by_job.setdefault(each.job, []).append(each)

    def with_label(self, key: str, value: str) -> Sequence[Pods]:
        return self._by_label.get((key, value), ())

    @cached_property
    def _by_label(self) -> dict[tuple[str, str], list[Pods]]:
        found: dict[tuple[str, str], list[Pods]] = {}
        for each in self._pods:
            for label in each.labels.items():
                found.setdefault(label, []).append(each)
        return found

    def candidates(self, term: AntiAffinityTerm) -> list[Pods]:
        """The fewest pods that are known to include all that the term selects."""
        namespaces = term.namespaces if term.namespace_selector is None else self._by_namespace
        choices: list[list[Sequence[Pods]]] = [[self._by_namespace.get(name, ()) for name in dict.fromkeys(namespaces)]]
        for each in term.selector:
            if each.operator == "In":
                choices.append([self.with_label(each.key, value) for value in dict.fromkeys(each.values)])
        return [each for part in min(choices, key=lambda parts: sum(map(len, parts))) for each in part]

    def reaches(self, term: AntiAffinityTerm, pods: Pods) -> bool:
        return term.reaches(pods.namespace, self._namespace_labels(pods.namespace))

    def is_selected(self, pods: Pods, term: AntiAffinityTerm) -> bool:
        return selects(term.selector, pods.labels) and self.reaches(term, pods)


def _rules(pods: Sequence[Pods], index: _LabelIndex) -> dict[_Rule, list[Pods]]:
    """The pods that have each rule. The rules of pods that are on nodes come first."""
    owners: dict[_Rule, list[Pods]] = {}
    for each in sorted((each for each in pods if each.traits.anti_affinity), key=lambda each: not each.is_running):
        for term in each.terms:
            owners.setdefault(_as_rule(term, each, index), []).append(each)
    return owners


def _as_rule(term: AntiAffinityTerm, owner: Pods, index: _LabelIndex) -> _Rule:
    """The rule for a term. One that only leaves out its own job's name is then the same for every job that has it."""
    for requirement in term.selector:
        if owner.job and requirement.operator == "NotIn" and len(requirement.values) == 1:
            named, own = index.with_label(requirement.key, requirement.values[0]), index.by_job[owner.job]
            is_only_its_own = len(named) <= _MOST_NAMESAKES and all(
                each.job == owner.job or not index.reaches(term, each) for each in named
            )
            if is_only_its_own and all(each.labels.get(requirement.key) in requirement.values for each in own):
                # With no values it selects every pod, and still names the label for a message.
                selector = tuple(replace(each, values=()) if each is requirement else each for each in term.selector)
                return _Rule(replace(term, selector=selector), spares_its_own=True)
    return _Rule(term)


def _add_sides(rule: _Rule, cluster: str, owners: list[Pods], selected: list[Pods]) -> None:
    """Put the pods that have a rule on one side of a conflict, and those that it selects on the other."""
    jobs = {each.job for each in (*owners, *selected)}
    if not selected or jobs == {""} or (rule.spares_its_own and len(jobs) == 1):
        return
    shared = _conflicts(rule, qualified(cluster, _name(rule)), "others" if rule.spares_its_own else "all")
    own = shared
    if len(jobs) == 1:
        # It concerns no other job, so until the job runs, its name need not tell that job from others like it.
        own = _conflicts(rule, f"{_roles(owners)} {_roles(selected)} {rule.term.topology}", "own")
    for side, group in enumerate((owners, selected)):
        for each in group:
            each.conflicts.append(shared[side] if each.is_running else own[side])


def _conflicts(rule: _Rule, name: str, among: Among) -> tuple[Conflict, Conflict]:
    """The conflict as a pod that has the rule sees it, and as a pod that it selects does."""
    words, label, has, selected = _described(rule.term), rule.term.topology, f"has {name}", f"selected by {name}"
    return Conflict(words, label, has, selected, among), Conflict(words, label, selected, has, among)


def _roles(pods: list[Pods]) -> list[str]:
    return sorted({each.traits.role for each in pods})


@lru_cache(maxsize=8192)
def _name(rule: _Rule) -> str:
    return hashed(repr(rule))


def _described(term: AntiAffinityTerm) -> str:
    """A term in words. It names the keys of labels and not their values, which may be a matrix's."""
    pods = f"by label {first_few(term.keys, _KEYS_NAMED)}" if term.selector else "to all pods"
    return f"anti-affinity {pods} on {term.topology}"


def _add_limits(pods: Sequence[Pods]) -> None:
    """Keep the jobs' pods away from the pods that belong to no job. Those are taken never to end."""
    nodes: dict[tuple[str, bool], list[Node]] = {}
    for each in (each for each in pods if not each.job):
        for conflict in each.conflicts:
            nodes.setdefault((conflict.side, each.traits.of_daemon_set), []).extend(each.nodes)

    @cache
    def limits_of(conflict: Conflict) -> list[NodeLimit]:
        found = ((nodes.get((conflict.avoids, of_daemon_set)), of_daemon_set) for of_daemon_set in (True, False))
        return [_limit(conflict, where, of_daemon_set) for where, of_daemon_set in found if where]

    for each in (each for each in pods if each.job):
        each.limits += (limit for conflict in each.conflicts for limit in limits_of(conflict))


def _limit(conflict: Conflict, nodes: list[Node], of_daemon_set: bool) -> NodeLimit:
    label = conflict.topology
    values = {node.labels[label] for node in nodes if label in node.labels} if label else {node.name for node in nodes}
    away = Requirement(label or "metadata.name", "NotIn", tuple(sorted(values)), on_field=not label)
    whose = "the pods of a DaemonSet" if of_daemon_set else "pods from outside Git"
    return NodeLimit(f"{conflict.rule} conflicts with {whose}", ((away,),), may_lift=not of_daemon_set)
