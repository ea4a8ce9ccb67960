"""Asks the API server whether it would accept jobs, for `plan`. It creates nothing, not even their namespace.

Only a refusal that is about the job counts against it. If the credentials lack a right, or something that the job needs
does not exist yet, the job is reported as unchecked.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import orjson

from reconciler.cluster.api import Api, Rejected
from reconciler.cluster.execute.sample_pods import Meaning, is_a_webhooks, meaning_of, send_sample, twice_if_lost
from reconciler.cluster.messages import NO_DRY_RUNS
from reconciler.model.containment import contain
from reconciler.model.errors import Unreachable
from reconciler.model.jobs import namespace_of
from reconciler.model.objects import POD, Kind, Manifest
from reconciler.model.plan import Start
from reconciler.workloads.launch import launch
from reconciler.workloads.registry import adapter_for, kind_of, workloads_in
from reconciler.workloads.samples import samples

_SENDERS = 8
_JOBS_PER_SHAPE = 8
"""For how many jobs with one shape of pods those pods are tried as well."""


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
        seen: Counter[tuple[str, str]] = Counter()
        with_pods = []
        for start in starts:
            shape = namespace_of(start.stamp.id), start.rendered.pod_key
            seen[shape] += 1
            with_pods.append(seen[shape] <= _JOBS_PER_SHAPE)
        with ThreadPoolExecutor(_SENDERS) as pool:
            return list(pool.map(self._contained_verdict, starts, with_pods))

    def _contained_verdict(self, start: Start, with_pods: bool) -> Verdict:
        try:
            return self._verdict(start, with_pods)
        except Exception as error:
            return Verdict(unchecked=contain(error, start.stamp.id))

    def _verdict(self, start: Start, with_pods: bool) -> Verdict:
        unchecked = ""
        for kind, request, is_sample in self._requests(start, with_pods):
            if self._unreachable:
                return Verdict(unchecked=self._unreachable)
            try:
                twice_if_lost(request)
            except Unreachable as error:
                if is_a_webhooks(error):
                    return Verdict(unchecked=str(error))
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

    def _requests(self, start: Start, with_pods: bool) -> Iterator[tuple[Kind, Callable[[], Manifest], bool]]:
        """Yields the dry run of each object of a job, with whether it is a sample of the pods that it will have."""
        manifests = launch(start.rendered, start.stamp, self._owner)
        workloads = workloads_in(manifests)
        for adapter, manifest in workloads:
            yield adapter.kind, partial(self._api.create, adapter.kind, manifest, dry_run=True), False
        if with_pods:
            yield from ((POD, partial(send_sample, self._api, sample), True) for sample in samples(workloads))
        for manifest in (*manifests, *orjson.loads(start.rendered.storage)):
            if not adapter_for(manifest):
                yield kind_of(manifest), partial(self._api.create, kind_of(manifest), manifest, dry_run=True), False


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
    if message.endswith(NO_DRY_RUNS):
        return message
    if is_sample and rejection.status == 422 and meaning_of(rejection) is not Meaning.REFUSED:
        return f"its pods are not valid unless their operator completes them ({message})"
    return ""
