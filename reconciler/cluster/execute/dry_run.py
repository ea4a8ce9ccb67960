"""Asks the API server whether it would accept jobs, for `plan`. It creates nothing, not even their namespace.

Only a refusal that is about the job counts against it. If the credentials lack a right, or something that the job needs
does not exist yet, the job is reported as unchecked.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import orjson

from reconciler.cluster.api import Api, Rejected
from reconciler.model.containment import contain
from reconciler.model.errors import Unreachable
from reconciler.model.objects import POD, Kind, Manifest
from reconciler.model.plan import Start
from reconciler.workloads.launch import dry_run_objects, launch
from reconciler.workloads.registry import adapter_for, kind_of

_SENDERS = 8


class Verdict(NamedTuple):
    """What a dry run found of one job. With both fields empty, the cluster would accept it."""

    refusal: str = ""
    unchecked: str = ""
    """Why some of the job's objects could not be checked."""


class DryRun:
    """Sends the dry runs of one plan to one cluster."""

    def __init__(self, api: Api, owner: str) -> None:
        self._api, self._owner = api, owner
        self._unreachable = ""
        """Why the cluster gave no answer. Once this is set nothing more is sent, since each request would time out."""

    def verdicts(self, starts: Sequence[Start]) -> list[Verdict]:
        """Returns a verdict for each start, in order."""
        with ThreadPoolExecutor(_SENDERS) as pool:
            return list(pool.map(self._contained_verdict, starts))

    def _contained_verdict(self, start: Start) -> Verdict:
        try:
            return self._verdict(start)
        except Exception as error:
            return Verdict(unchecked=contain(error, start.stamp.id))

    def _verdict(self, start: Start) -> Verdict:
        unchecked = ""
        for kind, manifest, is_sample in self._objects(start):
            if self._unreachable:
                return Verdict(unchecked=self._unreachable)
            try:
                self._send(kind, manifest)
            except Unreachable as error:
                self._unreachable = str(error)
                return Verdict(unchecked=self._unreachable)
            except Rejected as rejection:
                # The name is looked up last, so an object that finds it taken has passed every check.
                if rejection.status == 409:
                    continue
                why = _why_unchecked(rejection, is_sample)
                if not why:
                    return Verdict(refusal=f"{'its pods' if is_sample else kind.kind}: {rejection}")
                unchecked = unchecked or why
        return Verdict(unchecked=unchecked)

    def _objects(self, start: Start) -> Iterator[tuple[Kind, Manifest, bool]]:
        """Yields each object of a job, with whether it is a sample of the pods that a controller will make."""
        manifests = launch(start.rendered, start.stamp, self._owner)
        for kind, manifest in dry_run_objects(manifests):
            yield kind, manifest, kind == POD and manifest is not manifests[0]
        for manifest in (*manifests, *orjson.loads(start.rendered.storage)):
            if not adapter_for(manifest):
                yield kind_of(manifest), manifest, False

    def _send(self, kind: Kind, manifest: Manifest) -> None:
        """Sends one dry run, and once more if it gets no answer. It changes nothing, so a repeat is safe."""
        try:
            self._api.create(kind, manifest, dry_run=True)
        except Unreachable:
            self._api.create(kind, manifest, dry_run=True)


def _why_unchecked(rejection: Rejected, is_sample: bool) -> str:
    """Returns why a refusal is not the spec's fault, or an empty string if it is."""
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
