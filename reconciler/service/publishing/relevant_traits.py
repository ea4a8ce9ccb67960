"""Cuts what a snapshot knows of others' pods, namespaces and claims down to what can decide where a job goes.

A cluster may have tens of thousands of pods, and their labels would be most of what is stored.
"""

from collections.abc import Collection
from dataclasses import replace

from reconciler.model.clusters import cluster_key, qualified
from reconciler.model.jobs import name_of, namespace_of
from reconciler.model.objects import JOB_LABEL
from reconciler.model.pod_traits import AntiAffinityTerm, PodTraits, hashed, selects
from reconciler.model.snapshot import Snapshot
from reconciler.model.specs import Specs


def with_relevant_traits(snapshot: Snapshot, specs: Specs, namespaces: Collection[tuple[str, str]]) -> Snapshot:
    """The snapshot with only the traits that are worth storing. `namespaces` are the queues', with their clusters."""
    ours = {qualified(cluster, namespace) for cluster, namespace in namespaces}
    relevance = _Relevance(snapshot, specs, namespaces)
    foreign_pods, in_use = {}, set(ours)
    for node, pods in snapshot.foreign_pods.items():
        cluster = cluster_key(node)
        if kept := {traits for each in pods if (traits := relevance.part_of(each, cluster))}:
            foreign_pods[node] = tuple(sorted(kept, key=repr))
            in_use |= {qualified(cluster, each.namespace) for each in kept}
    return replace(
        snapshot,
        foreign_pods=foreign_pods,
        namespace_labels={name: labels for name, labels in snapshot.namespace_labels.items() if name in in_use},
        volume_nodes={name: each for name, each in snapshot.volume_nodes.items() if name.rpartition("/")[0] in ours},
    )


class _Relevance:
    """Tells what a job that is declared now, or one that a pull request adds, may need to know of another's pod."""

    def __init__(self, snapshot: Snapshot, specs: Specs, namespaces: Collection[tuple[str, str]]) -> None:
        self._labels, self._ours = snapshot.namespace_labels, namespaces
        own = [(job.id, each.traits) for job in specs.jobs.values() for each in job.renderings]
        own += [(job_id, each.traits) for job_id, each in snapshot.workloads.items()]
        own += [(each.job_id, each.traits) for each in snapshot.submissions.values()]
        self._terms: dict[tuple[str, str] | None, set[AntiAffinityTerm]] = {}
        """The jobs' terms that may select pods of other namespaces, by a label that those must have, or None."""
        for job_id, roles in own:
            for traits in roles:
                for term in traits.anti_affinity:
                    if term.namespaces or term.namespace_selector is not None:
                        self._add(term, traits, job_id)

    def _add(self, term: AntiAffinityTerm, traits: PodTraits, job_id: str) -> None:
        labels = dict(traits.labels) | {JOB_LABEL: hashed(name_of(job_id))}
        # Without these keys it selects more, and is the same for many jobs.
        term = replace(term, mismatch_keys=()).of_pod(namespace_of(job_id), labels)
        asked = next((each for each in term.selector if each.operator == "In"), None)
        for label in [(asked.key, value) for value in asked.values] if asked else [None]:
            self._terms.setdefault(label, set()).add(term)

    def part_of(self, pod: PodTraits, cluster: str) -> PodTraits | None:
        """All of a pod that is in a queue's namespace or that a job's term selects. Of others, what may bar a job."""
        if (cluster, pod.namespace) in self._ours or self._is_selected(pod, cluster):
            return pod
        if not (pod.ports or pod.anti_affinity):
            return None
        stated = (term.of_pod(pod.namespace, dict(pod.labels)) for term in pod.anti_affinity)
        terms = tuple(
            term for term in stated if any(self._reaches(term, *each) for each in self._ours if each[0] == cluster)
        )
        return replace(pod, labels=(), namespace="", anti_affinity=terms) if pod.ports or terms else None

    def _is_selected(self, pod: PodTraits, cluster: str) -> bool:
        return bool(self._terms) and any(
            self._reaches(term, cluster, pod.namespace) and selects(term.selector, dict(pod.labels))
            for label in (None, *pod.labels)
            for term in self._terms.get(label, ())
        )

    def _reaches(self, term: AntiAffinityTerm, cluster: str, namespace: str) -> bool:
        return term.reaches(namespace, self._labels.get(qualified(cluster, namespace), ()))
