"""Finds the nodes that the user names."""

from collections.abc import Collection, Sequence

from reconciler.model.clusters import called, cluster_key, qualified, unqualified
from reconciler.model.diagnostics import first_few
from reconciler.model.errors import UsageError
from reconciler.model.specs import Specs
from reconciler.reports.text import count
from reconciler.specs.documents.reservation import MAX_NODES
from reconciler.specs.names import is_node_name
from reconciler.specs.problems import closest, quoted

_NAMED = 6


def nodes_named(
    typed: Sequence[str], known: Collection[str] | None, specs: Specs, unreachable: Collection[str] = ()
) -> list[str]:
    """The qualified names of the nodes, each once. Raises UsageError for one that is unknown or in several clusters.

    `known` has the qualified names of all nodes, or is None if there is no snapshot to tell them.
    """
    words = [word for each in typed for word in each.replace(",", " ").split()]
    if not words:
        raise UsageError("No node is named. Give one or more, as `kubectl get nodes` shows them.")
    if len(words) > MAX_NODES:
        raise UsageError(f"That is {len(words):,} nodes, and the limit is {MAX_NODES:,}. Name fewer at a time.")
    by_name: dict[str, list[str]] = {}
    for name in sorted(known or ()):
        by_name.setdefault(unqualified(name), []).append(name)
    found = []
    for word in words:
        cluster, name = _split(word, specs)
        matching = [each for each in by_name.get(name, ()) if cluster in ("", cluster_key(each))]
        if known is None:
            matching = [qualified(cluster, name)] if cluster else _in_every_cluster(name, specs)
        if not matching:
            raise _unknown(word, known or (), unreachable)
        if len(matching) > 1:
            raise UsageError(f"{quoted(word)} may be in several clusters. Write one of: {', '.join(matching)}.")
        found += matching
    return list(dict.fromkeys(found))


def _split(word: str, specs: Specs) -> tuple[str, str]:
    """The cluster's key, if the word gives one, and the node's own name. `kubectl get -o name` writes `node/NAME`."""
    cluster, _, name = word.rpartition("/")
    clusters = specs.shared.clusters
    if cluster in ("node", "nodes") and cluster not in clusters:
        cluster = ""
    if cluster and cluster not in clusters:
        advice = f"Use one of: {', '.join(sorted(clusters))}" if clusters else "Give the node's name alone"
        raise UsageError(f"There is no cluster {quoted(cluster)}. {advice}.")
    if not is_node_name(name.lower()):
        raise UsageError(f"{quoted(word)} is not the name of a node. Give each as `kubectl get nodes` shows it.")
    return cluster if len(clusters) > 1 else "", name.lower()


def _in_every_cluster(name: str, specs: Specs) -> list[str]:
    clusters = specs.shared.clusters
    return [qualified(cluster, name) for cluster in sorted(clusters)] if len(clusters) > 1 else [name]


def _unknown(word: str, known: Collection[str], unreachable: Collection[str]) -> UsageError:
    sentences = [f"There is no node {quoted(word)}."]
    if match := closest(word, known if cluster_key(word) else map(unqualified, known)):
        sentences.append(f'Did you mean "{match}"?')
    listed = f": {first_few(sorted(known), _NAMED)}" if known else ""
    sentences.append(f"The status branch knows {count(len(known), 'node')}{listed}.")
    sentences += (f"It may lack those of {called(key)}, which is out of reach." for key in sorted(unreachable))
    return UsageError(" ".join(sentences))
