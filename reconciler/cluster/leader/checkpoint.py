"""The cluster's memory of the last status commit: what shows that the records in hand are not behind.

For the day that this commit cannot be had, it also says which repository it is of, and which runs had started.
"""

import base64
import zlib
from dataclasses import replace
from typing import NamedTuple

from reconciler.cluster.api import Api, Rejected
from reconciler.cluster.execute.namespaces import create_in_system_namespace, create_own, own_ref
from reconciler.model.errors import Unreachable
from reconciler.model.objects import CONFIG_MAP, SYSTEM_NAMESPACE, Ref, dig, ref_of
from reconciler.model.phases import Phase
from reconciler.model.runs import LastRun, RememberedRuns

INDEX = Ref(CONFIG_MAP, SYSTEM_NAMESPACE, "reconciler.installations")
"""Has a key for each installation with a checkpoint, for an account that may not list ConfigMaps."""

MAX_RUNS_BYTES = 200_000
"""Every pass reads the checkpoint, so it is kept well below the size that a ConfigMap may have."""


class Checkpoint(NamedTuple):
    commit: str | None
    ref: Ref
    place: str = ""
    """A hash of the repository's address and the name of the status branch."""
    packed_runs: str = ""
    runs_commit: str | None = None
    """Differs from `commit` if a release that keeps no runs has moved the checkpoint."""
    is_indexed: bool = False

    def remembered(self) -> RememberedRuns:
        """Runs that are damaged read as none, and as incomplete."""
        try:
            head, *lines = zlib.decompress(base64.b64decode(self.packed_runs)).decode().split("\n")
            rows = (line.split(" ") for line in lines)
            runs = {key: LastRun(int(run), queue, Phase(phase), digest) for key, run, queue, phase, digest in rows}
        except (ValueError, zlib.error):
            return RememberedRuns()
        return RememberedRuns(self.runs_commit, runs, complete=head == "complete")

    def remembering(self, remembered: RememberedRuns) -> "Checkpoint":
        """The oldest runs are forgotten if there is no room for all."""
        lines = [" ".join(map(str, (job_id, *last))) for job_id, last in remembered.runs.items()]
        packed = _packed(["complete" if remembered.complete else "incomplete", *lines])
        while len(packed) > MAX_RUNS_BYTES:
            lines = lines[len(lines) // 8 + 1 :]
            packed = _packed(["incomplete", *lines])
        return self._replace(packed_runs=packed, runs_commit=remembered.commit)


def read_checkpoint(api: Api, owner: str) -> Checkpoint:
    ref = own_ref(CONFIG_MAP, owner)
    try:
        found = api.get(ref)
    except Rejected as rejection:
        raise Unreachable(f"cannot read {ref}: {rejection}") from None
    data = dig(found, "data") or {}
    return Checkpoint(
        commit=data.get("statusCommit"),
        ref=ref_of(CONFIG_MAP, found) if found else ref,
        place=data.get("place", ""),
        packed_runs=data.get("runs", ""),
        runs_commit=data.get("runsCommit"),
        is_indexed="indexed" in data,
    )


def write_checkpoint(api: Api, owner: str, checkpoint: Checkpoint, commit: str | None) -> None:
    """Store it with that commit. Rejected if it has changed since it was read."""
    data = {"statusCommit": commit}
    if checkpoint.place:
        data |= {"place": checkpoint.place, "runs": checkpoint.packed_runs, "runsCommit": checkpoint.runs_commit}
        if not checkpoint.is_indexed and _add_to_index(api, owner):
            data["indexed"] = "true"
    if checkpoint.ref.uid:
        api.patch(checkpoint.ref, {"data": data})
    elif commit or checkpoint.place:
        create_own(api, CONFIG_MAP, owner, {"data": {key: value for key, value in data.items() if value}})


def _add_to_index(api: Api, owner: str) -> bool:
    """Whether that worked. A refusal holds up nothing, and the next write of the checkpoint tries again."""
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
