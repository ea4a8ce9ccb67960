"""Creates each attempt's workload exactly once, and the objects that go with it.

A create that gets no answer may still commit, and a read soon after it may still say 404. That could do two kinds of
harm:

- Its quota goes to another job, and then both run. So a job is charged from the moment its create is sent, and the same
  name is sent again until the API server says yes or a definite no.
- A resend succeeds, the job ends, its workload is deleted, and then the first create lands and runs it again. So the
  workload keeps its finalizer, and with it its name, for as long as the lost create may land.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import orjson

from reconciler.cluster.api import IN_FLIGHT_FOR, Api, Rejected, ignoring, read_object
from reconciler.cluster.execute.replacing import NameInUse, free_name
from reconciler.cluster.execute.sample_pods import send_sample
from reconciler.cluster.execute.submitted_templates import SubmittedTemplates
from reconciler.cluster.execute.volcano_queues import VolcanoQueues
from reconciler.cluster.messages import NO_DRY_RUNS
from reconciler.cluster.namespaces import create_namespace
from reconciler.cluster.observe.cache import ClusterCache
from reconciler.cluster.observe.pods.pod_views import attempt_key
from reconciler.model.adoption import HOW_TO_ADOPT
from reconciler.model.errors import Unreachable
from reconciler.model.jobs import namespace_of
from reconciler.model.objects import (
    INCOMPLETE_ANNOTATION,
    NAMESPACE,
    OWNER_LABEL,
    PERSISTENT_VOLUME,
    Manifest,
    Ref,
    dig,
    ref_of,
)
from reconciler.model.phases import Reason
from reconciler.model.plan import Start
from reconciler.model.resource_quotas import plain_name
from reconciler.model.snapshot import Refusal, Workload
from reconciler.model.specs import SOURCES
from reconciler.workloads.launch import launch
from reconciler.workloads.registry import adapter_for, kind_of, workloads_in
from reconciler.workloads.samples import samples

RETRY_REFUSED_AFTER = 60
"""For how many seconds a job that the API server refused is not sent again, unless its objects change."""


class Creates:
    """Sends the creates of one cluster, and remembers those that were refused or got no answer."""

    def __init__(self, api: Api, cache: ClusterCache, owner: str, clock: Callable[[], int]) -> None:
        self._api, self._cache, self._owner, self._clock = api, cache, owner, clock
        self._parts = Parts(api, cache, owner)
        self.submitted = SubmittedTemplates(api, owner, clock)
        self.volcano_queues = VolcanoQueues(clock)
        self.pods_are_tried = False
        """Whether the pods of each start have been through a dry run already."""
        self._unanswered: dict[str, Start] = {}
        """The starts that were sent and have had neither a yes nor a definite no, by job id."""
        self._refusals: dict[str, Refusal] = {}
        self._unconfirmed_creates: dict[str, int] = {}
        """Until when each job's lost create may land. This stays even after a resend has been answered."""

    def unanswered(self) -> list[Start]:
        """Returns the starts to send again, after dropping those whose workload has shown up in the cache."""
        for job_id, start in list(self._unanswered.items()):
            view = self._cache.workloads[start.rendered.kind].get(namespace_of(job_id), start.rendered.name)
            seen = view.workload.stamp if view and view.workload else None
            if seen and (seen.id, seen.run, seen.attempt) == (job_id, start.stamp.run, start.stamp.attempt):
                del self._unanswered[job_id]
        return list(self._unanswered.values())

    def unconfirmed_creates(self) -> dict[str, int]:
        """Returns until when a lost create of each job may land. Its workload must keep the name taken until then."""
        return {job_id: until for job_id, until in list(self._unconfirmed_creates.items()) if until > self._clock()}

    def placeholders(self) -> list[Workload]:
        """Returns a workload to stand in the snapshot for each unanswered start, so that its job stays charged."""
        return [placeholder(start, self._clock()) for start in self.unanswered()]

    def refusals(self) -> dict[str, Refusal]:
        """Returns the refusals that still hold, by job id. It runs once per snapshot, and drops what has run out."""
        self._unconfirmed_creates = self.unconfirmed_creates()
        self._refusals = {job_id: r for job_id, r in self._refusals.items() if r.until > self._clock()}
        return dict(self._refusals)

    def start(self, start: Start) -> None:
        """Starts one attempt, or sends its unanswered create again.

        Raises Rejected if the job did not start or its parts were refused, and Unreachable if the result is unknown.
        """
        if start.submission:
            self._admit_submission(start, start.submission)
            return
        ref, resent = _ref(start), start.stamp.id in self._unanswered
        workload, *parts = launch(start.rendered, start.stamp, self._owner)
        try:
            if not resent:
                self._prepare(start, parts)
            # From here on the job is charged, whether or not an answer comes.
            self._unanswered[start.stamp.id] = start
            created = self._create(ref, workload, resent)
        except NameInUse:
            raise
        except Rejected as rejection:
            self._unanswered.pop(start.stamp.id, None)
            self._refuse(start, rejection)
            raise
        except Exception:
            # A failure while preparing sent no create, so it leaves nothing that could land.
            if start.stamp.id in self._unanswered:
                self._unconfirmed_creates[start.stamp.id] = self._clock() + IN_FLIGHT_FOR
            raise
        self._cache.note(ref, created)
        del self._unanswered[start.stamp.id]
        if dig(created, "metadata", "annotations", INCOMPLETE_ANNOTATION):
            self.complete(start, replace(ref, uid=created["metadata"]["uid"]))

    def _admit_submission(self, start: Start, ref: Ref) -> None:
        """Stamps and resumes a suspended workload from outside Git.

        The patch goes with the version that the decision saw, so a resend cannot resume it a second time.
        """
        self._unanswered[start.stamp.id] = start
        try:
            found = read_object(self._api, ref)
            if found and ref_of(ref.kind, found) == ref:
                found = self.submitted.release(start, self._cache.runtimes.attached(found))
        except Rejected as rejection:
            if rejection.status in (404, 409):
                raise Unreachable(f"{ref.kind.kind} {ref.name} changed while it was being released") from None
            del self._unanswered[start.stamp.id]
            self._refuse(start, rejection)
            raise
        self._cache.note(ref, found)
        del self._unanswered[start.stamp.id]

    def complete(self, start: Start, workload: Ref) -> None:
        """Creates the objects that a workload owns, and then removes the annotation that says some are missing.

        If the process dies in between, that annotation makes a later pass finish the work.
        """
        try:
            for part in launch(start.rendered, start.stamp, self._owner)[1:]:
                if not (start.stamp.follows_adoption and self._parts.is_provided(part, workload)):
                    self._parts.attach(part, workload)
            done = {"metadata": {"annotations": {INCOMPLETE_ANNOTATION: None}}}
            self._cache.note(workload, self._api.patch(replace(workload, version=""), done))
        except Rejected as rejection:
            self._refuse(start, rejection)
            raise

    def dry_run(self, start: Start, victims: Sequence[Workload]) -> None:
        """Raises Rejected if the job or one of its pods would be refused, so that none is preempted for it in vain."""
        if start.submission:
            return
        try:
            self.volcano_queues.check(start.stamp.queue)
            self.make_namespace(_ref(start).namespace)
            manifests = launch(start.rendered, start.stamp, self._owner)
            self._dry_run_parts(start, [each for each in manifests if not adapter_for(each)])
            workloads = workloads_in(manifests)
            requests = [partial(self._api.create, adapter.kind, each, dry_run=True) for adapter, each in workloads]
            for request in (*requests, *(partial(send_sample, self._api, each) for each in samples(workloads))):
                try:
                    request()
                except Rejected as rejection:
                    if not _is_temporary(start, victims, rejection):
                        raise
        except Rejected as rejection:
            self._refuse(start, rejection)
            raise

    def _refuse(self, start: Start, rejection: Rejected) -> None:
        """Remembers a refusal for the next snapshots, so that the job waits with its reason and frees its quota.

        Raises Unreachable instead if the same objects are likely to be taken in a moment.
        """
        self.volcano_queues.raise_if_settling(rejection)
        reason = Reason.NAME_CONFLICT if rejection.status == 409 else Reason.REFUSED
        until = self._clock() + RETRY_REFUSED_AFTER
        self._refusals[start.stamp.id] = Refusal(reason, str(rejection), start.rendered.fingerprint(), until)

    def make_namespace(self, name: str) -> None:
        """Creates a namespace, unless the cache shows that it exists."""
        if self._cache.namespaces.get("", name) is None and (made := create_namespace(self._api, name)):
            self._cache.note(Ref(NAMESPACE, "", name), made)

    def _dry_run_parts(self, start: Start, parts: list[Manifest]) -> None:
        """Raises Rejected if one of the job's parts, or its storage, would be refused.

        Storage is tried before any is made, or a new PersistentVolume could bind to a claim that is another's.
        """
        for part in parts:
            if not (start.stamp.follows_adoption and self._parts.came_with_adopted(part, _ref(start))):
                self._parts.dry_run(part)
        for manifest in orjson.loads(start.rendered.storage):
            self._parts.provide(manifest, dry_run=True)

    def _require_stated_amounts(self, start: Start) -> None:
        """Raises Rejected if a ResourceQuota would refuse a role's pods for leaving out a request or a limit.

        The other roles would start without it. Only the server can tell, as a webhook may fill in what is left out.
        """
        limits = map(plain_name, self._cache.quotas.limits(_ref(start).namespace))
        if {"cpu", "memory"}.isdisjoint(limits) or any(each.pooled for each in start.rendered.pod_sets):
            return
        for sample in samples(workloads_in(launch(start.rendered, start.stamp, self._owner))):
            try:
                send_sample(self._api, sample)
            except Rejected as rejection:
                if str(rejection).startswith("failed quota"):
                    raise

    def _prepare(self, start: Start, parts: list[Manifest]) -> None:
        """Makes the job's namespace and storage, and deletes the finished workload that still has its name."""
        self.volcano_queues.check(start.stamp.queue)
        self.make_namespace(_ref(start).namespace)
        self._dry_run_parts(start, parts)
        if not self.pods_are_tried:
            self._require_stated_amounts(start)
        for manifest in orjson.loads(start.rendered.storage):
            self._parts.provide(manifest)
        if start.replaces:
            free_name(self._api, self._cache, start.replaces)

    def _create(self, ref: Ref, manifest: Manifest, resent: bool) -> Manifest:
        """Creates the workload and returns it. If an earlier send of this attempt created it, returns that one."""
        try:
            return self._api.create(ref.kind, manifest)
        except Rejected as rejection:
            # Admission comes before the name is looked up: a ResourceQuota that the first send filled refuses the next.
            if rejection.status != 409 and not resent:
                raise
            existing = read_object(self._api, ref)
            if existing is None:
                if rejection.status != 409:
                    raise
                raise Unreachable(f"the name {ref.namespace}/{ref.name} was taken, and is free again") from None
        ours = dig(existing, "metadata", "labels", OWNER_LABEL) == self._owner
        if ours and attempt_key(existing) == attempt_key(manifest):
            return existing
        self._cache.note(ref, existing)
        whose = "belongs to another attempt or job" if ours else f"is not this repository's. {HOW_TO_ADOPT}"
        raise Rejected(409, f"{ref} exists and {whose}")


def _is_temporary(start: Start, victims: Sequence[Workload], rejection: Rejected) -> bool:
    """True if the cause of a dry run's refusal will be gone by the time the job starts.

    The job's last workload is deleted first, victims in its namespace may be what fills a ResourceQuota, and a new
    namespace gets its default ServiceAccount within moments. A webhook that takes no dry runs will get a real request.
    """
    if str(rejection).endswith(NO_DRY_RUNS):
        return True
    if rejection.status == 409:
        return start.replaces is not None
    if "exceeded quota" in str(rejection):
        return any(victim.ref.namespace == _ref(start).namespace for victim in victims)
    return 'serviceaccount "default" not found' in str(rejection)


def placeholder(start: Start, now: int) -> Workload:
    """Returns the workload, with no UID, that stands for a start from the moment its create is sent."""
    return Workload(start.stamp, _ref(start), now, start.rendered.pod_sets, traits=start.rendered.traits)


def _ref(start: Start) -> Ref:
    return Ref(start.rendered.kind, namespace_of(start.stamp.id), start.rendered.name)


class Parts:
    """Creates a job's other objects: storage before its workload, and after it the parts that the workload owns.

    Kubernetes deletes owned parts with the workload, so they need no finalizer and no clean-up of ours.
    """

    def __init__(self, api: Api, cache: ClusterCache, owner: str) -> None:
        self._api, self._cache, self._owner = api, cache, owner

    def provide(self, manifest: Manifest, *, dry_run: bool = False) -> None:
        """Creates a PersistentVolume or a claim, unless it exists. Raises Rejected if the existing one will not do."""
        ref = ref_of(kind_of(manifest), manifest)
        found = self._api.get(ref)
        if found is None:
            manifest["metadata"]["labels"][OWNER_LABEL] = self._owner
            # Another job that starts in this pass may mount it too, and have created it just now.
            with ignoring(409):
                created = self._api.create(ref.kind, manifest, dry_run=dry_run)
                if not dry_run:
                    self._cache.note(ref, created)
        elif not self._is_ours(found):
            raise Rejected(409, f"{ref} exists and is not this repository's. Use claimName to mount it")
        elif found["metadata"].get("deletionTimestamp"):
            raise Rejected(409, f"{ref} is being deleted")
        elif any(not _matches(found["spec"].get(key), manifest["spec"].get(key)) for key in SOURCES):
            raise Rejected(409, f"{ref} has another source than its Volume. Delete it and its claim")
        elif ref.kind == PERSISTENT_VOLUME and dig(found, "status", "phase") == "Released" and not dry_run:
            # It still names the claim that was deleted, and binds to no other until it forgets that.
            self._api.patch(ref_of(ref.kind, found), {"spec": {"claimRef": {"uid": None, "resourceVersion": None}}})

    def dry_run(self, manifest: Manifest) -> None:
        """Raises Rejected if a part would be refused, so that the workload does not start without it."""
        ref = ref_of(kind_of(manifest), manifest)
        try:
            self._api.create(ref.kind, manifest, dry_run=True)
        except Rejected as rejection:
            if rejection.status != 409:
                raise
            self._leftover(ref, manifest)

    def attach(self, manifest: Manifest, workload: Ref) -> None:
        """Creates a part that the workload owns. One of that name from an earlier attempt is deleted first."""
        ref, kind = ref_of(kind_of(manifest), manifest), workload.kind
        owner = {"apiVersion": kind.api_version, "kind": kind.kind, "name": workload.name, "uid": workload.uid}
        manifest["metadata"]["ownerReferences"] = [owner | {"blockOwnerDeletion": True}]
        for _ in range(2):
            with ignoring(409):
                self._cache.note(ref, self._api.create(ref.kind, manifest))
                return
            found = self._leftover(ref, manifest)
            if found and _is_owned_by(found, workload):
                self._cache.note(ref, found)
                return
            if found:
                old = ref_of(ref.kind, found)
                self._cache.note(old, self._api.delete(old, "Background"))
        raise Unreachable(f"{ref} of the last attempt is not gone yet")

    def came_with_adopted(self, manifest: Manifest, workload: Ref) -> Manifest | None:
        """Returns the object that has a companion's name and is not ours, if there is one.

        It was made for the adopted attempt. Others may use it too, so it is never changed or deleted. Raises Rejected
        if it is not what its manifest says, unless it goes with the adopted workload.
        """
        ref = ref_of(kind_of(manifest), manifest)
        found = self._api.get(ref)
        if found is None or self._is_ours(found):
            return None
        content = {key: value for key, value in manifest.items() if key != "metadata"}
        if not (_goes_with(found, workload) or _matches(found, content)):
            raise Rejected(
                409, f"{ref} is not this job's, and differs from its manifest. Delete it, or make them equal"
            )
        return found

    def is_provided(self, manifest: Manifest, workload: Ref) -> bool:
        """True if an object that came with the adopted attempt stays, and so stands in for a companion."""
        found = self.came_with_adopted(manifest, workload)
        if found and _goes_with(found, workload):
            raise Unreachable(f"{ref_of(kind_of(found), found)} of the adopted attempt is not gone yet")
        return found is not None

    def _leftover(self, ref: Ref, manifest: Manifest) -> Manifest | None:
        """Returns the object that has a part's name, if any. Raises Rejected if it is not of the same job."""
        found = self._api.get(ref)
        if found and not (self._is_ours(found) and attempt_key(found)[0] == attempt_key(manifest)[0]):
            raise Rejected(409, f"{ref} exists and is not this job's")
        return found

    def _is_ours(self, manifest: Manifest) -> bool:
        return bool(dig(manifest, "metadata", "labels", OWNER_LABEL) == self._owner)


def _is_owned_by(manifest: Manifest, workload: Ref) -> bool:
    return any(owner["uid"] == workload.uid for owner in manifest["metadata"].get("ownerReferences") or ())


def _goes_with(manifest: Manifest, workload: Ref) -> bool:
    """True if a workload of that kind and name owns the object, so that it is deleted with that workload."""
    owners = manifest["metadata"].get("ownerReferences") or ()
    return any((owner.get("kind"), owner.get("name")) == (workload.kind.kind, workload.name) for owner in owners)


def _matches(found: object, wanted: object) -> bool:
    """True if a live field has the wanted value, given that the API server adds defaults and drops empty values."""
    if isinstance(wanted, dict) and isinstance(found, dict):
        return all(_matches(found.get(key), value) for key, value in wanted.items())
    if isinstance(wanted, list) and isinstance(found, list):
        return len(found) == len(wanted) and all(map(_matches, found, wanted))
    return (found or None) == (wanted or None)
