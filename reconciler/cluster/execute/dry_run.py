"""Asks the API server whether it would take jobs, and creates nothing, not even their namespace.

Only a no that is about the job counts. What the asker may not do, or what is not there yet, leaves a job unchecked.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import orjson

from reconciler.cluster.api import Api, Rejected
from reconciler.model.errors import Unreachable
from reconciler.model.objects import POD, Kind, Manifest
from reconciler.model.plan import Start
from reconciler.workloads.launch import launch, rehearsal
from reconciler.workloads.registry import adapter_for, kind_of

_SENDERS = 8


class Verdict(NamedTuple):
    refusal: str = ""
    unchecked: str = ""
    """Why some of its objects could not be judged."""


class DryRun:
    def __init__(self, api: Api, owner: str) -> None:
        self._api, self._owner = api, owner
        self._outage = ""

    def verdicts(self, starts: Sequence[Start]) -> list[Verdict]:
        with ThreadPoolExecutor(_SENDERS) as pool:
            return list(pool.map(self._judge, starts))

    def _judge(self, start: Start) -> Verdict:
        unchecked = ""
        for kind, manifest, is_sample in self._objects(start):
            if self._outage:
                return Verdict(unchecked=self._outage)
            try:
                self._send(kind, manifest)
            except Unreachable as error:
                self._outage = str(error)
                return Verdict(unchecked=self._outage)
            except Rejected as rejection:
                # The name is looked up last, so an object that finds it taken has passed every check.
                if rejection.status == 409:
                    continue
                if not (excuse := _excuse(rejection, is_sample)):
                    return Verdict(refusal=f"{'its pods' if is_sample else kind.kind}: {rejection}")
                unchecked = unchecked or excuse
        return Verdict(unchecked=unchecked)

    def _objects(self, start: Start) -> Iterator[tuple[Kind, Manifest, bool]]:
        """Each with whether it is a sample of the pods that a controller will make."""
        manifests = launch(start.rendered, start.stamp, self._owner)
        for kind, manifest in rehearsal(manifests):
            yield kind, manifest, kind == POD and manifest is not manifests[0]
        for manifest in (*manifests, *orjson.loads(start.rendered.storage)):
            if not adapter_for(manifest):
                yield kind_of(manifest), manifest, False

    def _send(self, kind: Kind, manifest: Manifest) -> None:
        try:
            self._api.create(kind, manifest, dry_run=True)
        except Unreachable:
            self._api.create(kind, manifest, dry_run=True)


def _excuse(rejection: Rejected, is_sample: bool) -> str:
    """Why a no is not the spec's fault, if it is not."""
    message = str(rejection)
    if rejection.status == 404:
        return f"it needs what is not there yet ({message})"
    if rejection.status == 403 and message.startswith('User "'):
        return f"these credentials may not create it ({message})"
    if message.startswith(("exceeded quota", "status unknown for quota")):
        return "a ResourceQuota has no room at present"
    if 'serviceaccount "default" not found' in message or message.endswith("is being terminated"):
        return "its namespace is not ready"
    if is_sample and rejection.status == 422:
        return f"its pods are not valid unless their operator completes them ({message})"
    return ""
