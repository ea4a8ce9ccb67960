"""Creating workloads, each exactly once.

A create that gets no answer may still commit, and a read soon after it may still say 404. So the job stays charged from
the moment it is sent, and the same name is sent again until the API server says yes or a definite no.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import orjson

from reconciler.cluster.api import Api, Rejected
from reconciler.cluster.execute.namespaces import create_namespace
from reconciler.cluster.execute.parts import Parts
from reconciler.cluster.observe.cache import ClusterCache
from reconciler.cluster.observe.pod_views import attempt_key
from reconciler.cluster.observe.submissions import admitting
from reconciler.model.errors import Unreachable
from reconciler.model.ids import namespace_of
from reconciler.model.objects import INCOMPLETE_ANNOTATION, NAMESPACE, OWNER_LABEL, Manifest, Ref, dig, ref_of
from reconciler.model.phases import Reason
from reconciler.model.plan import Start
from reconciler.model.snapshot import Refusal, Workload
from reconciler.workloads.launch import launch, rehearsal
from reconciler.workloads.registry import adapter_for

RETRY_REFUSED_AFTER = 60
IN_FLIGHT_FOR = 120
"""How long a create that got no answer may still land: twice the time that the API server gives a request."""


class Starts:
    def __init__(self, api: Api, mirror: ClusterCache, owner: str, clock: Callable[[], int]) -> None:
        self._api, self._mirror, self._owner, self._clock = api, mirror, owner, clock
        self._parts = Parts(api, mirror, owner)
        self._unanswered: dict[str, Start] = {}
        self._refusals: dict[str, Refusal] = {}
        self._unconfirmed_creates: dict[str, int] = {}

    def unanswered(self) -> list[Start]:
        for job_id, start in list(self._unanswered.items()):
            view = self._mirror.workloads[start.rendered.kind].get(namespace_of(job_id), start.rendered.name)
            seen = view.workload.stamp if view and view.workload else None
            if seen and (seen.id, seen.run, seen.attempt) == (job_id, start.stamp.run, start.stamp.attempt):
                del self._unanswered[job_id]
        return list(self._unanswered.values())

    def unconfirmed_creates(self) -> dict[str, int]:
        """Until when a lost create of each job may land. Its workload must keep the name taken until then."""
        return {job_id: until for job_id, until in list(self._unconfirmed_creates.items()) if until > self._clock()}

    def placeholders(self) -> list[Workload]:
        return [placeholder(start, self._clock()) for start in self.unanswered()]

    def refusals(self) -> dict[str, Refusal]:
        self._unconfirmed_creates = self.unconfirmed_creates()
        self._refusals = {job_id: r for job_id, r in self._refusals.items() if r.until > self._clock()}
        return dict(self._refusals)

    def start(self, start: Start) -> None:
        if start.submission:
            self._take_up(start, start.submission)
            return
        ref, resent = _ref(start), start.stamp.id in self._unanswered
        workload, *parts = launch(start.rendered, start.stamp, self._owner)
        try:
            if not resent:
                self._clear_the_way(start, parts)
            self._unanswered[start.stamp.id] = start
            created = self._create(ref, workload, resent)
        except Rejected as rejection:
            self._refuse(start, rejection)
            self._unanswered.pop(start.stamp.id, None)
            raise
        except Unreachable:
            if start.stamp.id in self._unanswered:
                self._unconfirmed_creates[start.stamp.id] = self._clock() + IN_FLIGHT_FOR
            raise
        self._mirror.note(ref, created)
        del self._unanswered[start.stamp.id]
        if dig(created, "metadata", "annotations", INCOMPLETE_ANNOTATION):
            self.complete(start, replace(ref, uid=created["metadata"]["uid"]))

    def _take_up(self, start: Start, ref: Ref) -> None:
        """The patch goes with the version that the decision saw, so a resend cannot release it a second time."""
        self._unanswered[start.stamp.id] = start
        try:
            found = self._holder(ref)
            if found and ref_of(ref.kind, found) == ref and (adapter := adapter_for(found)):
                found = self._api.patch(ref, admitting(adapter, found, start.stamp, self._owner))
        except Rejected as rejection:
            if rejection.status in (404, 409):
                raise Unreachable(f"{ref.kind.kind} {ref.name} changed while it was being released") from None
            self._refuse(start, rejection)
            del self._unanswered[start.stamp.id]
            raise
        self._mirror.note(ref, found)
        del self._unanswered[start.stamp.id]

    def complete(self, start: Start, workload: Ref) -> None:
        """Create the objects that the workload owns, and then say on it that they are all there."""
        try:
            for part in launch(start.rendered, start.stamp, self._owner)[1:]:
                self._parts.attach(part, workload)
            done = {"metadata": {"annotations": {INCOMPLETE_ANNOTATION: None}}}
            self._mirror.note(workload, self._api.patch(replace(workload, version=""), done))
        except Rejected as rejection:
            self._refuse(start, rejection)
            raise

    def rehearse(self, start: Start, victims: Sequence[Workload]) -> None:
        """Raises Rejected if the job or one of its pods would be refused, so that nobody is evicted for it in vain."""
        if start.submission:
            return
        try:
            self.make_namespace(_ref(start).namespace)
            manifests = launch(start.rendered, start.stamp, self._owner)
            self._rehearse_parts(start, [each for each in manifests if not adapter_for(each)])
            for kind, manifest in rehearsal(manifests):
                try:
                    self._api.create(kind, manifest, dry_run=True)
                except Rejected as rejection:
                    if not _will_pass(start, victims, rejection):
                        raise
        except Rejected as rejection:
            self._refuse(start, rejection)
            raise

    def _refuse(self, start: Start, rejection: Rejected) -> None:
        reason = Reason.NAME_CONFLICT if rejection.status == 409 else Reason.REFUSED
        until = self._clock() + RETRY_REFUSED_AFTER
        self._refusals[start.stamp.id] = Refusal(reason, str(rejection), start.rendered.fingerprint(), until)

    def make_namespace(self, name: str) -> None:
        if self._mirror.namespaces.get("", name) is None and (made := create_namespace(self._api, name)):
            self._mirror.note(Ref(NAMESPACE, "", name), made)

    def _rehearse_parts(self, start: Start, parts: list[Manifest]) -> None:
        """Storage too: a PersistentVolume made for a claim that turns out to be another's could bind to it."""
        for part in parts:
            self._parts.rehearse(part)
        for manifest in orjson.loads(start.rendered.storage):
            self._parts.provide(manifest, dry_run=True)

    def _clear_the_way(self, start: Start, parts: list[Manifest]) -> None:
        self.make_namespace(_ref(start).namespace)
        self._rehearse_parts(start, parts)
        for manifest in orjson.loads(start.rendered.storage):
            self._parts.provide(manifest)
        if start.replaces:
            try:
                left = self._api.delete(start.replaces, "Background")
            except Rejected as rejection:
                if rejection.status != 409:
                    raise
                left = None
            self._mirror.note(start.replaces, left)

    def _create(self, ref: Ref, manifest: Manifest, resent: bool) -> Manifest:
        try:
            return self._api.create(ref.kind, manifest)
        except Rejected as rejection:
            # Admission comes before the name is looked up: a ResourceQuota that the first send filled refuses the next.
            if rejection.status != 409 and not resent:
                raise
            if (existing := self._holder(ref)) is None:
                if rejection.status != 409:
                    raise
                raise Unreachable(f"the name {ref.namespace}/{ref.name} was taken, and is free again") from None
        ours = dig(existing, "metadata", "labels", OWNER_LABEL) == self._owner
        if ours and attempt_key(existing) == attempt_key(manifest):
            return existing
        self._mirror.note(ref, existing)
        whose = "belongs to another attempt or job" if ours else "is not this repository's"
        raise Rejected(409, f"{ref} exists and {whose}")

    def _holder(self, ref: Ref) -> Manifest | None:
        """The object that has the name. A read that is refused settles nothing."""
        try:
            return self._api.get(ref)
        except Rejected as rejection:
            raise Unreachable(f"cannot read {ref}: {rejection}") from None


def _will_pass(start: Start, victims: Sequence[Workload], rejection: Rejected) -> bool:
    """Whether the cause of a refusal goes away by the time the job starts.

    Its last workload is deleted first, victims in its namespace may be what fills a ResourceQuota, and a new namespace
    gets its default ServiceAccount within moments.
    """
    if rejection.status == 409:
        return start.replaces is not None
    if "exceeded quota" in str(rejection):
        return any(victim.ref.namespace == _ref(start).namespace for victim in victims)
    return 'serviceaccount "default" not found' in str(rejection)


def placeholder(start: Start, now: int) -> Workload:
    """What stands for a workload from the moment its create is sent."""
    return Workload(start.stamp, _ref(start), now, start.rendered.pod_sets)


def _ref(start: Start) -> Ref:
    return Ref(start.rendered.kind, namespace_of(start.stamp.id), start.rendered.name)
