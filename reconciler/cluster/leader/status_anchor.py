"""The status anchor: a ConfigMap in which a cluster remembers the last status commit that was pushed.

It guards against records that are behind, as when the status branch is deleted or rewound, or a clone is old. Once a
finished job's workload is gone, only its record keeps it from running again. So the anchor is moved after each push and
before any finalizer is released, and no pass acts unless its records contain the anchor's commit.

That commit may be lost for good. For that case the anchor also says which repository it belongs to, and which runs had
started. The ConfigMap's name and keys are a stored format.
"""

import base64
import zlib
from dataclasses import replace
from typing import NamedTuple

import orjson

from reconciler.cluster.api import Api, Rejected, read_object
from reconciler.cluster.namespaces import create_in_system_namespace, create_own, own_ref
from reconciler.model import stored
from reconciler.model.clusters import cluster_key, unqualified
from reconciler.model.node_health import Quarantine, quarantines
from reconciler.model.objects import CONFIG_MAP, SYSTEM_NAMESPACE, Ref, dig, ref_of
from reconciler.model.phases import Phase
from reconciler.model.records import LastRun, RememberedRuns, Summary
from reconciler.workloads.live import mapping

INDEX = Ref(CONFIG_MAP, SYSTEM_NAMESPACE, "reconciler.installations")
"""The ConfigMap with a key for each installation that has an anchor, for an account that may not list ConfigMaps."""

MAX_RUNS_BYTES = 200_000
"""The most that the packed runs may take. Every pass reads the anchor, so it stays well below a ConfigMap's limit."""


class StatusAnchor(NamedTuple):
    """One installation's status anchor, as it was read from one cluster."""

    commit: str | None
    """The status commit that the records must contain. None before the first push."""
    ref: Ref
    """The ConfigMap at the version that was read. Its UID is empty while it does not exist."""
    place: str = ""
    """A hash of the repository's address and the name of the status branch."""
    packed_runs: str = ""
    """Each job's latest run, as compressed lines of text."""
    runs_commit: str | None = None
    """The commit that the runs are of. It differs from `commit` if a release that keeps no runs moved the anchor."""
    is_indexed: bool = False
    """Whether the installation has been added to `INDEX`."""
    quarantine: str = ""
    """The nodes in quarantine, as JSON. It is a copy for `nodes`, which reads no repository. Nothing acts on it."""

    def noting_quarantine(self, summary: Summary) -> "StatusAnchor":
        """Returns a copy that tells of the summary's quarantines, by the identity of the cluster and by node."""
        by_cluster: dict[str, dict[str, object]] = {}
        for name, quarantine in quarantines(summary.nodes).items():
            key, node = cluster_key(name), unqualified(name)
            by_cluster.setdefault(summary.clusters.get(key, ""), {})[node] = stored.dump(quarantine)
        return self._replace(quarantine=orjson.dumps(by_cluster).decode() if by_cluster else "")

    def quarantines_in(self, identity: str) -> dict[str, Quarantine]:
        """Returns the quarantines of one cluster, by node. If the copy is damaged, it returns none."""
        try:
            nodes = mapping(dig(orjson.loads(self.quarantine), identity))
            return {name: stored.load(Quarantine, each) for name, each in nodes.items()}
        except ValueError:
            return {}

    def remembered(self) -> RememberedRuns:
        """Returns the runs that the anchor holds. If they are damaged, it returns none and marks that as incomplete."""
        try:
            head, *lines = zlib.decompress(base64.b64decode(self.packed_runs)).decode().split("\n")
            rows = (line.split(" ") for line in lines)
            runs = {key: LastRun(int(run), queue, Phase(phase), digest) for key, run, queue, phase, digest in rows}
        except (ValueError, zlib.error):
            return RememberedRuns()
        return RememberedRuns(self.runs_commit, runs, complete=head == "complete")

    def remembering(self, remembered: RememberedRuns) -> "StatusAnchor":
        """Returns a copy that holds these runs. If they do not all fit, the oldest are dropped and it says so."""
        lines = [" ".join(map(str, (job_id, *last))) for job_id, last in remembered.runs.items()]
        packed = _packed(["complete" if remembered.complete else "incomplete", *lines])
        while len(packed) > MAX_RUNS_BYTES:
            lines = lines[len(lines) // 8 + 1 :]
            packed = _packed(["incomplete", *lines])
        return self._replace(packed_runs=packed, runs_commit=remembered.commit)


def read_anchor(api: Api, owner: str) -> StatusAnchor:
    """Returns an installation's anchor, which is empty if the cluster has none.

    Raises Unreachable if it cannot tell.
    """
    ref = own_ref(CONFIG_MAP, owner)
    found = read_object(api, ref)
    data = dig(found, "data") or {}
    return StatusAnchor(
        commit=data.get("statusCommit"),
        ref=ref_of(CONFIG_MAP, found) if found else ref,
        place=data.get("place", ""),
        packed_runs=data.get("runs", ""),
        runs_commit=data.get("runsCommit"),
        is_indexed="indexed" in data,
        quarantine=data.get("quarantine", ""),
    )


def write_anchor(api: Api, owner: str, anchor: StatusAnchor, commit: str | None) -> None:
    """Stores the anchor with that commit.

    It raises Rejected if the ConfigMap has changed since it was read, so a late write cannot move the anchor back.
    """
    data = {"statusCommit": commit, "quarantine": anchor.quarantine or None}
    if anchor.place:
        data |= {"place": anchor.place, "runs": anchor.packed_runs, "runsCommit": anchor.runs_commit}
        if not anchor.is_indexed and _add_to_index(api, owner):
            data["indexed"] = "true"
    if anchor.ref.uid:
        api.patch(anchor.ref, {"data": data})
    elif commit or anchor.place:
        create_own(api, CONFIG_MAP, owner, {"data": {key: value for key, value in data.items() if value}})


def _add_to_index(api: Api, owner: str) -> bool:
    """Adds the installation to `INDEX`, and returns whether that worked.

    A refusal holds up nothing, and the next write of the anchor tries again.
    """
    body = {"data": {owner: ""}}
    try:
        if found := api.get(INDEX):
            api.patch(replace(ref_of(CONFIG_MAP, found), version=""), body)
        else:
            create_in_system_namespace(api, INDEX, body)
    except Rejected:
        return False
    return True


def _packed(lines: list[str]) -> str:
    return base64.b64encode(zlib.compress("\n".join(lines).encode())).decode()
