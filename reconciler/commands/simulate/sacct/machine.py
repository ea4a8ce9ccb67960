"""The nodes on which Slurm's jobs are played, and the pods that a job becomes on them."""

from collections.abc import Sequence
from typing import NamedTuple

from reconciler.commands.simulate.sacct.fields import Size
from reconciler.commands.simulate.sacct.jobs import Export
from reconciler.commands.simulate.trace import one_pod, one_pool
from reconciler.model.clusters import by_key
from reconciler.model.diagnostics import Diagnostic, warning
from reconciler.model.errors import UsageError
from reconciler.model.objects import Manifest
from reconciler.model.pods import NodeRules, PodSet, PodShape, amounts, toleration_for
from reconciler.model.quantities import UNIT, Resources, add_into, describe, is_card, larger, total
from reconciler.model.snapshot import Snapshot
from reconciler.model.specs import Specs
from reconciler.planning.accounts.devices.claims import with_counted_devices
from reconciler.service.target import Simulation

OWNER = "simulation"
_GPU = "nvidia.com/gpu"


class Machine(NamedTuple):
    """The nodes of a state file, or one pool."""

    snapshot: Snapshot
    gpu: str
    """The resource that stands for Slurm's `gres/gpu`."""
    is_pool: bool
    diagnostics: Sequence[Diagnostic] = ()

    def pod_sets(self, size: Size) -> tuple[PodSet, ...]:
        """One pod for each of the job's nodes. Slurm records only totals, so those are spread evenly."""
        if self.is_pool:
            return one_pod(_requests(size))
        each = {"cpu": size.cpus * UNIT // size.nodes, "memory": size.memory // size.nodes * UNIT}
        gpus, larger_pods = divmod(size.gpus, size.nodes)
        rules = NodeRules(tolerations=(toleration_for(self.gpu),) if size.gpus else ())
        roles = (("larger", larger_pods, gpus + 1), ("task", size.nodes - larger_pods, gpus))
        return tuple(
            PodSet(role, pods, PodShape(pod_requests=amounts(_stated({**each, self.gpu: own * UNIT})), rules=rules))
            for role, pods, own in roles
            if pods
        )


def machine_of_state(objects: list[Manifest], left_out: list[Manifest], specs: Specs, now: int) -> Machine:
    """The nodes of a state file, as a pass would see them. Its GPUs are the kind of which it has most."""
    target, clusters = Simulation(objects, lambda: now), by_key(specs.shared.clusters)
    target.left_out = left_out
    snapshot, _ = target.fleet(OWNER).observe(clusters, {})
    offered = total(node.allocatable for node in with_counted_devices(snapshot, clusters).nodes)
    gpu = max(sorted(filter(is_card, offered)), key=offered.__getitem__, default=_GPU)
    return Machine(snapshot, gpu, is_pool=False)


def machine_of_export(export: Export, specs: Specs) -> Machine:
    """One pool that is as large as the most that the jobs really held at once, since `sacct` does not list nodes."""
    for queue in specs.queues.values():
        if queue.flavors or queue.node_selector or queue.cluster:
            raise UsageError(f"Queue {queue.name} picks its nodes, and the output of sacct lists none. Add --state.")
    size = _peak(export)
    has = ", ".join(describe(name, size[name]) for name in sorted(size))
    message = f"with no --state, the machine is one pool of the most that the jobs held at once: {has}"
    if specs.shared.reservations:
        message += ". It has no nodes to reserve, so Reservations are left out"
    return Machine(one_pool(size, len(export.jobs)), _GPU, True, [warning(str(export.path), 1, message)])


def _peak(export: Export) -> Resources:
    changes = []
    for row in (row for job in export.jobs for row in job.rows):
        if row.start is None:
            raise UsageError(f"{export.path} does not tell the size of the machine. Add --state, or export Start too.")
        changes += [(row.start, 1, row.size), (row.start + row.seconds, -1, row.size)]
    held: dict[str, int] = {}
    peak: Resources = {}
    for _, sign, size in sorted(changes):
        add_into(held, _requests(size), sign)
        if sign > 0:
            peak = larger(peak, held)
    return peak


def _requests(size: Size) -> Resources:
    return _stated({"cpu": size.cpus * UNIT, "memory": size.memory * UNIT, _GPU: size.gpus * UNIT})


def _stated(requests: Resources) -> Resources:
    return {name: amount for name, amount in requests.items() if amount}
