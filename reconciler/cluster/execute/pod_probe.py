"""Asks one API server what it makes of a job's pods, and knows when the answer may have changed."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from enum import Enum, auto
from functools import partial
from typing import NamedTuple

from reconciler.cluster.api import Api, Query, Rejected, read_object
from reconciler.cluster.execute.sample_pods import Meaning, is_a_webhooks, meaning_of, send_sample, twice_if_lost
from reconciler.cluster.observe.cache import ClusterCache
from reconciler.cluster.observe.informer import Informer
from reconciler.cluster.observe.mutations import mutation_of
from reconciler.model.containment import contain
from reconciler.model.errors import Unreachable
from reconciler.model.features import DisabledFeature, missing_rule
from reconciler.model.jobs import RenderedJob, namespace_of
from reconciler.model.mutations import PodMutation, PodVerdict
from reconciler.model.objects import ASK_AGAIN_AFTER, POD, Kind, Manifest, Ref, dig
from reconciler.model.stamps import Stamp
from reconciler.workloads.launch import launch
from reconciler.workloads.live import maps
from reconciler.workloads.node_rules import bind_submission
from reconciler.workloads.registry import workloads_in
from reconciler.workloads.samples import Sample, samples

_GROUP = "admissionregistration.k8s.io"
MUTATING_WEBHOOKS = Kind(
    f"{_GROUP}/v1", "MutatingWebhookConfiguration", "mutatingwebhookconfigurations", namespaced=False
)
_MUTATORS = (
    MUTATING_WEBHOOKS,
    *(
        Kind(f"{_GROUP}/{version}", kind, plural, namespaced=False)
        for version in ("v1", "v1beta1")
        for kind, plural in (
            ("MutatingAdmissionPolicy", "mutatingadmissionpolicies"),
            ("MutatingAdmissionPolicyBinding", "mutatingadmissionpolicybindings"),
        )
    ),
)
_NOT_TRIED = "what webhooks add to a job's pods counts only once those exist"
_NOT_WATCHED = "a change of the webhooks and policies that mutate pods is noticed up to a minute late"
_TRIES_IN_A_NEW_NAMESPACE = 4
"""The API server itself waits a second or two each time for the default ServiceAccount of a new namespace."""


class Subject(NamedTuple):
    """A job whose pods are to be tried."""

    stamp: Stamp
    rendered: RenderedJob
    submission: Ref | None = None
    """Its live workload, if it was submitted outside Git and so has no rendered objects."""


class Outcome(Enum):
    """How a question ended."""

    ANSWERED = auto()
    """The verdict says what the pods become, that they are refused, or that a webhook is down."""
    LOST = auto()
    """The API server did not answer."""
    NO_NAMESPACE = auto()
    """The namespace does not exist, and was not to be made."""
    NOT_NOW = auto()
    UNTOLD = auto()
    NO_RIGHT = auto()
    """These three are as in `Meaning`."""


class Answer(NamedTuple):
    """What the dry runs for one shape of pods have shown."""

    outcome: Outcome
    basis: object
    """What `PodProbe.basis` gave when they were sent."""
    verdict: PodVerdict = PodVerdict()
    why_untold: str = ""
    denied: Sequence[tuple[Subject, str]] = ()
    """The jobs that were denied before one was accepted, each with the refusal."""


class PodProbe:
    """Sends the dry runs of sample pods to one cluster. `ask` may be called on several threads at once."""

    def __init__(
        self,
        api: Api,
        cache: ClusterCache,
        owner: str,
        clock: Callable[[], int],
        on_change: Callable[[], None] | None,
    ) -> None:
        self._api, self._cache, self._owner, self._clock = api, cache, owner, clock
        self._mutators = [Informer(api, Query(kind), _version, on_change, _NOT_WATCHED) for kind in _MUTATORS]
        """They are not in the cache, because they are listed only once there is something to ask."""
        self._listing = threading.Lock()
        self._is_closed = self._are_listed = False
        self._no_right_until: dict[str, int] = {}
        """Until when nothing is sent to each namespace in which these credentials may not create pods."""

    def basis(self, namespace: str) -> object:
        """Returns a value that differs whenever something that is known to decide a namespace's pods has changed."""
        mutators = [informer.generation for informer in self._mutators]
        return id(self), self._cache.namespaces.get("", namespace), self._cache.pod_defaults(namespace), mutators

    def may_mutate(self) -> bool:
        """False if the cluster is known to have no webhook or policy that mutates pods."""
        return not self._are_listed or any(informer.disabled or informer.values() for informer in self._mutators)

    def disabled(self) -> list[DisabledFeature]:
        """Returns the features that are off for want of a right. One rule covers the webhooks and the policies."""
        off = [DisabledFeature(_NOT_TRIED, missing_rule(POD, "create"))] if self._no_right_until else []
        if any(informer.disabled for informer in self._mutators):
            resources = ", ".join(dict.fromkeys(kind.plural for kind in _MUTATORS))
            rule = f"{{apiGroups: [{_GROUP}], resources: [{resources}], verbs: [list, watch]}}"
            cause = f"these credentials may not list them. Add this rule to their ClusterRole: {rule}"
            off.append(DisabledFeature(_NOT_WATCHED, cause))
        return off

    def ask(
        self,
        namespace: str,
        subjects: Sequence[Subject],
        make_namespace: Callable[[str], None] | None,
        *,
        is_for_a_start: bool,
    ) -> Answer:
        """Tries jobs of one shape in turn, until one gives an answer that holds for all of them.

        With `make_namespace`, a missing namespace is made first: for a start, or else if a webhook may mutate its pods.
        """
        if self._clock() < self._no_right_until.get(namespace, 0):
            return Answer(Outcome.NO_RIGHT, self.basis(namespace))
        self._list_mutators()
        is_new = self._cache.namespaces.get("", namespace) is None
        if is_new and not (make_namespace and (is_for_a_start or self.may_mutate())):
            return Answer(Outcome.NO_NAMESPACE, self.basis(namespace))
        if is_new and make_namespace:
            # If this fails, so does the job's start, which says why.
            with self._listing, suppress(Rejected, Unreachable):
                make_namespace(namespace)
        basis = self.basis(namespace)
        if self._cache.namespaces.get("", namespace) is None:
            return Answer(Outcome.NOT_NOW, basis)
        answer = self._ask(subjects, basis)
        for _ in range(_TRIES_IN_A_NEW_NAMESPACE - 1):
            if is_new and answer.outcome is Outcome.NOT_NOW and self.may_mutate():
                answer = self._ask(subjects, basis)
        if answer.outcome is Outcome.NO_RIGHT:
            self._no_right_until[namespace] = self._clock() + ASK_AGAIN_AFTER
        else:
            self._no_right_until.pop(namespace, None)
        return answer

    def close(self) -> None:
        self._is_closed = True
        for informer in self._mutators:
            informer.close()

    def _list_mutators(self) -> None:
        with self._listing:
            with suppress(Unreachable):
                for informer in self._mutators:
                    if not self._is_closed and informer.is_due(self._clock()):
                        informer.refresh(self._clock())
                self._are_listed = True
            if self._is_closed:
                self.close()

    def _ask(self, subjects: Sequence[Subject], basis: object) -> Answer:
        denied: list[tuple[Subject, str]] = []
        untold = ""
        for subject in subjects:
            try:
                return Answer(Outcome.ANSWERED, basis, self._verdict(subject), denied=denied)
            except Unreachable as error:
                outcome = Outcome.ANSWERED if is_a_webhooks(error) else Outcome.LOST
                return Answer(outcome, basis, PodVerdict(awaited=_why_unanswered(error)))
            except Rejected as rejection:
                match meaning_of(rejection):
                    case Meaning.REFUSED:
                        why = self._by_a_limit_range(subject, rejection) or str(rejection)
                        return Answer(Outcome.ANSWERED, basis, PodVerdict(refusal=why, is_certain=True))
                    case Meaning.DENIED:
                        denied.append((subject, str(rejection)))
                    case Meaning.UNTOLD:
                        untold = str(rejection)
                        if rejection.status != 422:
                            break
                    case Meaning.NOT_NOW:
                        return Answer(Outcome.NOT_NOW, basis, why_untold="the namespace took no pod when it was tried")
                    case Meaning.NO_RIGHT:
                        return Answer(Outcome.NO_RIGHT, basis)
            except Exception as error:
                # A submitted workload may hold anything, and so may what a webhook returns.
                untold = contain(error, f"the dry run of {subject.stamp.id}")
        if untold:
            return Answer(Outcome.UNTOLD, basis, why_untold=untold, denied=denied)
        return Answer(Outcome.ANSWERED, basis, PodVerdict(refusal=denied[0][1]))

    def _verdict(self, subject: Subject) -> PodVerdict:
        """Returns what becomes of a job's pods. Raises Rejected or Unreachable for the first role that fails."""
        defaults = self._cache.pod_defaults(namespace_of(subject.stamp.id))
        made = ((each, twice_if_lost(partial(send_sample, self._api, each))) for each in self._samples(subject))
        mutations = [mutation_of(sample, pod, defaults) for sample, pod in made]
        return PodVerdict(tuple(_for_any_flavor(each, subject) for each in mutations if each))

    def _samples(self, subject: Subject) -> list[Sample]:
        """Returns a pod of each role that is placed. A Workflow's pods are not known ahead."""
        if subject.submission:
            found = read_object(self._api, subject.submission)
            if found is None:
                raise Rejected(404, f"{subject.submission} is gone")
            manifests = [deepcopy(self._cache.runtimes.attached(found))]
            for adapter, manifest in workloads_in(manifests):
                bind_submission(adapter, manifest, subject.stamp, dict(subject.rendered.queue_selector))
        else:
            manifests = launch(subject.rendered, subject.stamp, self._owner)
        placed = {each.role for each in subject.rendered.pod_sets if not each.pooled}
        return [sample for sample in samples(workloads_in(manifests)) if sample.role in placed]

    def _by_a_limit_range(self, subject: Subject, rejection: Rejected) -> str:
        """Returns the cause of invalid resources if that is a LimitRange's default, which the server does not say."""
        limit_range = self._cache.pod_defaults(namespace_of(subject.stamp.id)).limit_range
        shapes = (each.shape for each in subject.rendered.pod_sets)
        return limit_range.refusal(shapes) if rejection.status == 422 else ""


def _for_any_flavor(mutation: PodMutation, subject: Subject) -> PodMutation:
    """Returns the mutation without the selector of the flavor that its sample had, as it stands for every flavor."""
    bound = subject.stamp.flavor_rules
    if not (bound and mutation.replaces_rules):
        return mutation
    own = {
        pair for each in subject.rendered.pod_sets if each.role == mutation.role for pair in each.shape.rules.selector
    }
    selector = tuple(pair for pair in mutation.rules.selector if pair in own or pair not in bound.selector)
    return replace(mutation, rules=replace(mutation.rules, selector=selector))


def _version(manifest: Manifest) -> int | None:
    """Returns the generation of a configuration, a policy or a binding, or None for one that cannot mutate pods."""
    if manifest["kind"] == MUTATING_WEBHOOKS.kind:
        rules = [rule for webhook in maps(manifest.get("webhooks")) for rule in maps(webhook.get("rules"))]
        if all({"pods", "*", "*/*", "pods/*"}.isdisjoint(rule.get("resources") or ()) for rule in rules):
            return None
    return int(dig(manifest, "metadata", "generation") or 1)


def _why_unanswered(error: Unreachable) -> str:
    """Returns the cause in words that stay the same from one try to the next, and do not give the server's address."""
    _, found, name = str(error).partition("failed calling webhook ")
    return f"the API server cannot call the admission webhook {name}" if found else "its dry run got no answer"
