"""`nodes`: what the cluster has, and what no pod has asked for."""

import logging
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from reconciler.cluster.execute.executor import ClusterExecutor
from reconciler.cluster.leader.installations import quarantined_nodes
from reconciler.commands.validate import check_specs
from reconciler.model.clusters import DeclaredCluster
from reconciler.model.devices import ClusterDevices
from reconciler.model.errors import ReconcilerError
from reconciler.model.flavors import Flavor
from reconciler.model.quantities import UNIT, is_accelerator, total
from reconciler.model.snapshot import Node, Snapshot
from reconciler.model.specs import SETTINGS_FILE, Specs
from reconciler.model.topology import Domain, domain_at, named_level
from reconciler.planning.accounts.devices.claims import with_counted_devices
from reconciler.planning.accounts.devices.names import DeviceNames
from reconciler.reports.status.nodes import Inventory, NodeUse
from reconciler.service.wiring import choose_target

log = logging.getLogger(__name__)

_OF_CLASS = "deviceclass.resource.kubernetes.io/"


def read_inventory(repo: str | None, state: Path | None, kubeconfig: Path | None, context: str | None) -> Inventory:
    """What each node has and has idle, the sums of that, and the largest pods that would still fit."""
    specs = _specs(repo)
    flavors = [flavor for _, flavor in sorted(specs.shared.flavors.items()) if flavor]
    target = choose_target(state, kubeconfig, context)
    # With no owner every pod is foreign, so each counts whichever repository it came from.
    with closing(target), closing(ClusterExecutor(target.home(), "", target.clock, None, 1)) as cluster:
        snapshot = cluster.snapshot()
        known = quarantined_nodes(cluster.api, snapshot.identities[""])
    snapshot = with_counted_devices(snapshot, {"": _with_every_class(_declared(specs, context), snapshot)})
    quarantined = {name: each for name, each in (known or {}).items() if each.until > target.clock()}
    now, own_cluster = target.clock(), _declared(specs, context).name
    declared = (each for each in specs.shared.reservations.values() if each and not each.is_over(now))
    reservations = [each for each in declared if not each.cluster or own_cluster in ("", each.cluster)]
    reservations.sort(key=lambda each: (each.start, each.name))
    uses = []
    for node in snapshot.nodes:
        used = snapshot.foreign.get(node.name, {})
        free = {name: max(0, has - used.get(name, 0)) for name, has in node.allocatable.items()}
        own = [flavor for flavor in flavors if flavor.selects(node.labels)]
        names = tuple(flavor.name for flavor in own)
        taken_by = [each for each in reservations if each.takes(node.name, node.labels)]
        use = NodeUse(node, free, quarantined.get(node.name), names, domain_of(node, own))
        uses.append(use._replace(reservations=taken_by, reserved_now=[each for each in taken_by if each.start <= now]))
    usable = [use for use in uses if use.takes_jobs]
    with_slot = [use for use in usable if use.idle.get("pods", 0) >= UNIT]
    idle = total(use.idle for use in usable)
    largest = {}
    for name in (*sorted(filter(is_accelerator, idle)), "cpu", "memory"):
        if candidates := [use for use in with_slot if use.idle.get(name)]:
            largest[name] = max(candidates, key=lambda use: [use.idle.get(each, 0) for each in (name, "cpu", "memory")])
    offered = total(use.node.allocatable for use in usable)
    return Inventory(
        uses,
        offered,
        idle,
        largest,
        simulated=target.simulated,
        knows_quarantine=known is not None,
        flavors=[flavor.name for flavor in flavors],
        reservations=reservations,
    )


def _declared(specs: Specs, context: str | None) -> DeclaredCluster:
    """The Cluster that stands for this context, or the only one."""
    clusters = [each for each in specs.shared.clusters.values() if each]
    return next((each for each in clusters if len(clusters) == 1 or each.context == context), DeclaredCluster())


def _with_every_class(cluster: DeclaredCluster, snapshot: Snapshot) -> DeclaredCluster:
    """The Cluster, with Kubernetes' own name for each DeviceClass whose devices would otherwise not be shown."""
    devices = snapshot.devices.get("", ClusterDevices())
    names = DeviceNames(devices, cluster.device_classes)
    counted = {name for key in names.of_profiles for name in devices.profiles[key].classes}
    unnamed = {name: _OF_CLASS + name for name in devices.classes if name not in counted and not names.of_class(name)}
    return replace(cluster, device_classes={**unnamed, **cluster.device_classes})


def domain_of(node: Node, flavors: Sequence[Flavor]) -> Domain | None:
    """The node's rack or the like, going by the first of its flavors that has topology levels."""
    levels = next((flavor.topology_levels for flavor in flavors if flavor.topology_levels), ())
    return domain_at(named_level([levels[start:] for start in range(len(levels))]), node.labels) if levels else None


def _specs(repo: str | None) -> Specs:
    """The specs of the repository that is named, or that the current folder is part of. Empty if there is none.

    The command needs none, so one that was only found and cannot be read does not fail it.
    """
    if repo:
        return check_specs(repo, None)[0]
    if any((folder / SETTINGS_FILE).is_file() for folder in (Path.cwd(), *Path.cwd().parents)):
        try:
            return check_specs(".", None)[0]
        except ReconcilerError as error:
            log.warning("Flavors are not shown: %s", error)
    return Specs()
