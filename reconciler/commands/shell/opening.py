"""`shell`: submits a session outside Git, waits for it, enters it, and ends it when its user leaves."""

import getpass
from contextlib import ExitStack, closing, suppress
from dataclasses import replace

from reconciler.cluster.api import Rejected
from reconciler.cluster.observe.released import limit_ends
from reconciler.commands.logs import Where
from reconciler.commands.shared.cluster_identity import is_another_cluster
from reconciler.commands.shared.polling import Polling
from reconciler.commands.shell.access import TO_OPEN, Access, open_access
from reconciler.commands.shell.kubectl import reserved
from reconciler.commands.shell.manifest import Request, session_job, session_manifest
from reconciler.commands.shell.presence import Heartbeat, Lookout
from reconciler.commands.shell.signals import interruptible, uninterrupted
from reconciler.commands.shell.visit import Terminal, Visit, stay
from reconciler.commands.shell.waiting import Waiter
from reconciler.commands.submit.command_line import checked_name
from reconciler.commands.submit.folders import queue_in
from reconciler.git.editing.commits import author_name
from reconciler.model.clusters import by_key
from reconciler.model.errors import ReconcilerError, Unreachable, UsageError
from reconciler.model.jobs import Job
from reconciler.model.objects import BATCH_JOB, Manifest, Ref, ref_of
from reconciler.model.sessions import ABANDONED_AFTER, END_PROPAGATION, HEARTBEAT_ANNOTATION
from reconciler.model.times import format_duration
from reconciler.model.users import user_name
from reconciler.reports.text import minute
from reconciler.service.specs.source import Source


def run_session(request: Request, visit: Visit, where: Where, terminal: Terminal) -> int:
    """Run a session from its checks to its end, and return the command's exit status. Raises Interrupted."""
    with interruptible(), ExitStack() as stack:
        source = stack.enter_context(closing(_specs(where)))
        polling = Polling(source, simulated=False)
        specs, summary = polling.specs(), polling.store.pushed().records.summary
        queue = queue_in(specs, request.queue)
        job = session_job(request, checked_name(None, ["shell"], ()), _user(source), specs)
        cluster = by_key(specs.shared.clusters).get(queue.cluster)
        access = stack.enter_context(open_access(where.kubeconfig, where.context, cluster.context if cluster else None))
        if is_another_cluster(access.api, summary.clusters.get(queue.cluster)):
            raise UsageError(f"Queue {queue.name} is not in {access.name}. Name its cluster with --context.")
        access.require([*TO_OPEN, *visit.rights], queue.namespace)
        waiter, manifest = Waiter(access, polling, job, terminal.say), session_manifest(job)
        session = stack.enter_context(closing(_Session(access, job, terminal)))
        with reserved(visit.ports):
            waiter.tell(manifest)
            session.create(manifest)
            pod = waiter.running_pod(session.ref)
        session.begin(keep=request.keep)
        return _attend(session, access, pod, visit, terminal)


def _specs(where: Where) -> Source:
    try:
        return Source(where.repo or ".", where.ref, commits_only=True)
    except UsageError:
        if where.repo:
            raise
        raise UsageError("The queue is read from Git. Go to your clone of the specs, or name it with --repo.") from None


def _user(source: Source) -> str:
    """Whose session it is: the name that the user's commits get, so that it shares the limits of their other jobs."""
    assert source.repository is not None
    with suppress(UsageError):
        return user_name(author_name(source.repository.clone))
    with suppress(KeyError, OSError):
        return user_name(getpass.getuser())
    return ""


def _attend(session: "_Session", access: Access, pod: Manifest, visit: Visit, terminal: Terminal) -> int:
    """Run the user's command in the session. If only the connection is lost, the session is left for `exec`."""
    lookout = Lookout(session.id, terminal.alert)
    # Through the shell, a command that does not exist has the status 127, and is not taken for a lost connection.
    command = ("sh", "-c", 'exec "$@"', "sh", *visit.command) if visit.command else ()
    status = stay(access, session.ref, pod, replace(visit, command=command), lookout, terminal.say)
    session.is_over = lookout.is_over
    if status is None and not lookout.is_over:
        session.is_lost = True
        raise Unreachable(f"The connection to {session.id} has failed.")
    return 1 if status is None else status


class _Session:
    """A session's Job, from its creation until this client is done with it."""

    def __init__(self, access: Access, job: Job, terminal: Terminal) -> None:
        self._api, self._say, self._alert = access.api, terminal.say, terminal.alert
        self.id, self.ref = job.id, Ref(BATCH_JOB, job.namespace, job.name)
        self._may_exist = False
        self._heartbeat = ExitStack()
        self._is_kept = self.is_lost = self.is_over = False

    def create(self, manifest: Manifest) -> None:
        """Create the Job. Even one that is to be kept has a heartbeat at first, so a dead client starts nothing."""
        with uninterrupted():
            self._may_exist = True
            try:
                self.ref = replace(ref_of(BATCH_JOB, self._api.create(BATCH_JOB, manifest)), version="")
            except Rejected as rejection:
                self._may_exist = False
                raise ReconcilerError(f"The cluster refuses the session: {rejection}.") from None
            self._heartbeat.enter_context(Heartbeat(self._api, self.ref, 0, self._alert).running())
        self._say(f"{self.id} is submitted. Ctrl-C withdraws it.")

    def begin(self, *, keep: bool) -> None:
        """Say until when the session runs. With `keep`, it no longer depends on this client."""
        if keep:
            self._heartbeat.close()
            self._api.patch(self.ref, {"metadata": {"annotations": {HEARTBEAT_ANNOTATION: None}}})
            self._is_kept = True
        ends = limit_ends(self._api.get(self.ref) or {})
        self._say(f"{self.id} is running" + (f", until {minute(ends)} UTC at the latest." if ends else "."))

    def close(self) -> None:
        """End the session, unless it is kept or only its connection was lost, and say which."""
        with uninterrupted():
            self._heartbeat.close()
            ways = f"`reconciler exec {self.id}` returns to it, and `reconciler shell --end {self.id}` ends it."
            if self._is_kept:
                if not self.is_over:
                    self._say(f"{self.id} is kept until its time limit. {ways}")
            elif self.is_lost:
                self._say(f"{self.id} stays for {format_duration(ABANDONED_AFTER)}. {ways}")
            elif self._may_exist:
                self._say(self._end())

    def _end(self) -> str:
        try:
            self._api.delete(self.ref, END_PROPAGATION)
        except ReconcilerError as error:
            return (
                f"warning: {self.id} could not be ended: {str(error).rstrip('.')}. The reconciler ends it after "
                f"{format_duration(ABANDONED_AFTER)}, and `reconciler shell --end {self.id}` does so at once."
            )
        return f"{self.id} has ended."
