"""Waits until a session's pod runs, and says what it waits for."""

import time
from collections.abc import Callable

from reconciler.cluster.api import Query, list_or_empty
from reconciler.cluster.observe.pods.pod_causes import cause_of
from reconciler.cluster.observe.released import mark_of
from reconciler.cluster.observe.views import event_view
from reconciler.commands.shared.absence import absence_of
from reconciler.commands.shared.polling import Polling
from reconciler.commands.shell.access import Access
from reconciler.commands.shell.outlook import outlook_of
from reconciler.commands.shell.presence import has_ended
from reconciler.commands.shell.visit import is_running
from reconciler.model.absence import Absence
from reconciler.model.diagnostics import with_detail
from reconciler.model.errors import ReconcilerError, Unreachable
from reconciler.model.jobs import Job
from reconciler.model.objects import EVENT, POD, Manifest, Ref, dig
from reconciler.model.phases import FINAL, Phase
from reconciler.model.sessions import NO_IMAGE
from reconciler.model.times import MINUTE, format_duration

LOOK_EVERY = 1.0
UNSEEN_FOR = MINUTE
"""How long a session may be missing from the status branch before its user is warned."""


class Waiter:
    """Follows one session: in Git while it is suspended, and then by its pod and its Events."""

    def __init__(self, access: Access, polling: Polling, job: Job, say: Callable[[str], None]) -> None:
        self._access, self._polling, self._job, self._say = access, polling, job, say
        self._began = self._fetched = time.monotonic()
        self._last_said: dict[str, object] = {}

    def tell(self, manifest: Manifest) -> None:
        """Say why the session waits, if that is news. Raises ReconcilerError if it could never start."""
        outlook = outlook_of(self._job, manifest, self._polling, self._note_absence())
        if outlook.never:
            raise ReconcilerError(f"The session could never start: {outlook.never.rstrip('.')}.")
        if outlook.text:
            self._note("wait", outlook.text, outlook.gist)

    def running_pod(self, session: Ref) -> Manifest:
        """Wait for the session's pod to run, and return it. Raises ReconcilerError once it is clear that none will."""
        while True:
            try:
                if pod := self._look(session):
                    return pod
                self._last_said.pop("outage", None)
            except Unreachable as error:
                self._note("outage", f"warning: {error} It is asked again.", "")
            time.sleep(LOOK_EVERY)

    def _look(self, session: Ref) -> Manifest | None:
        api, found = self._access.api, self._access.api.get(session)
        if found is None:
            gone = with_detail(f"{self._job.id} was deleted before it could be entered", self._recorded_end())
            raise ReconcilerError(f"{gone}.")
        pods = api.list(Query(POD, session.namespace, f"batch.kubernetes.io/controller-uid={session.uid}")).items
        pods = [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]
        for pod in pods:
            self._check_pod(pod)
        self._require_live(found)
        if found["spec"].get("suspend"):
            self._ask_git(found)
            return None
        running = next(filter(is_running, pods), None)
        if running is None:
            self._note("wait", f"{self._job.id} is admitted, and its pod is starting.")
        if not pods:
            self._check_events(session)
        return running

    def _require_live(self, found: Manifest) -> None:
        mark = mark_of(found)
        if mark and mark.phase is not Phase.QUEUED:
            raise ReconcilerError(f"{self._job.id} did not start: {with_detail(mark.reason, mark.message)}.")
        if has_ended(found):
            raise ReconcilerError(f"{self._job.id} was ended before it could be entered.")

    def _check_pod(self, pod: Manifest) -> None:
        """Say what keeps the pod from running. An image that cannot be had ends the wait, since it holds a GPU."""
        cause = cause_of(pod, interrupted=False)
        why = with_detail(cause.reason, cause.detail).rstrip(".")
        if cause.reason in NO_IMAGE:
            raise ReconcilerError(f"The image cannot be pulled: {why}. Check --image, and the queue's pull secrets.")
        if dig(pod, "status", "phase") == "Failed":
            advice = " The image needs `sh` on its PATH." if cause.reason == "StartError" else ""
            raise ReconcilerError(f"The pod of {self._job.id} has failed: {why}.{advice}")
        if why:
            self._note("pod", f"Its pod has not started: {why}.")

    def _check_events(self, session: Ref) -> None:
        """Say why the cluster refuses the pod, which only the Job's Events tell."""
        query = Query(EVENT, session.namespace, fields=f"involvedObject.uid={session.uid},reason=FailedCreate")
        if events := list_or_empty(self._access.api, query, 403):
            _, _, why = max(map(event_view, events))
            if why.startswith("violates PodSecurity"):
                raise ReconcilerError(f"The session's pod {why}. Have the queue's podDefaults made to meet that level.")
            self._note("pod", f"The cluster refuses its pod for now: {why}.")

    def _ask_git(self, found: Manifest) -> None:
        polling = self._polling
        if time.monotonic() < self._fetched + polling.pause():
            return
        if polling.fetch():
            self.tell(found)
        absence = self._note_absence()
        self._fetched = time.monotonic()
        is_seen = polling.store.pushed().records.find(self._job.id) is not None
        if not (is_seen or absence or polling.source.outage) and self._fetched - self._began > UNSEEN_FOR:
            self._note(
                "unseen",
                f"warning: no reconciler has recorded {self._job.id} in {format_duration(UNSEEN_FOR)}. Either none "
                f"is running, or its queue is not in {self._access.name}: then press Ctrl-C, and give --context.",
            )

    def _note_absence(self) -> Absence | None:
        """Warn if Git shows that nothing is reconciling. The wait goes on, since a stop may be part of a restart."""
        store = self._polling.store
        absence = absence_of(self._polling.source, store)
        if absence:
            self._note("absence", f"warning: {absence.message}", absence.state)
        elif store.pushed().commit is None:
            self._note("absence", "warning: No reconciler has run for this repository yet, and a session needs one.")
        return absence

    def _recorded_end(self) -> str:
        """Why the session has ended, as its record says. The reconciler deletes one soon after its end."""
        self._polling.fetch()
        record = self._polling.store.pushed().records.find(self._job.id)
        return with_detail(record.reason, record.message) if record and record.phase in FINAL else ""

    def _note(self, topic: str, text: str, gist: object = None) -> None:
        """Say a line, unless the last one on its topic had the same gist."""
        gist = text if gist is None else gist
        if self._last_said.get(topic) != gist:
            self._last_said[topic] = gist
            self._say(text)
