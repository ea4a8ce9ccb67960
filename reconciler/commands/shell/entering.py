"""`exec` and `shell --end`: the commands that act on a job that exists already."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from reconciler.cluster.logs.finding import latest_attempt
from reconciler.commands.logs import Where
from reconciler.commands.logs.choice import Choice
from reconciler.commands.logs.standing import open_standings
from reconciler.commands.shell.access import TO_END, TO_ENTER, Access, open_access
from reconciler.commands.shell.kubectl import require_free
from reconciler.commands.shell.pods import chosen_pod
from reconciler.commands.shell.presence import Heartbeat, Lookout
from reconciler.commands.shell.signals import interruptible
from reconciler.commands.shell.visit import Terminal, Visit, stay
from reconciler.model.diagnostics import first_few
from reconciler.model.errors import ReconcilerError, Unreachable, UsageError
from reconciler.model.jobs import name_of, namespace_of
from reconciler.model.objects import BATCH_JOB, Manifest, Ref, ref_of
from reconciler.model.sessions import ABANDONED_AFTER, END_PROPAGATION, is_session, last_heartbeat
from reconciler.model.times import format_duration, parse_instant


class _Target(NamedTuple):
    """The job that an ID stands for, and its cluster."""

    id: str
    access: Access
    standing: str
    """What Git says of it, if anything."""


def enter_job(wanted: str, task: str | None, index: int | None, visit: Visit, where: Where, terminal: Terminal) -> int:
    """Run a command in a pod of a running job, and return its exit status. Raises Interrupted."""
    with interruptible(), _located(wanted, where) as target, ExitStack() as stack:
        access = target.access
        access.require([*TO_ENTER, *visit.rights], namespace_of(target.id))
        attempt = latest_attempt(access.api, namespace_of(target.id), name_of(target.id))
        if not attempt.pods:
            hint = target.standing or "Check the ID with `reconciler status`, or name another cluster with --context."
            raise ReconcilerError(f"{target.id} has no pod in {access.name}. {hint}")
        pod, ref = chosen_pod(target.id, attempt.pods, task, index), attempt.ref
        require_free(visit.ports)
        if ref is None or attempt.workload is None:
            terminal.say(f"You may not read the workload of {target.id}, so no warning comes before its time limit.")
        elif (age := _age_if_not_kept(ref, attempt.workload)) is not None:
            stack.enter_context(Heartbeat(access.api, ref, age, terminal.alert).running())
            terminal.say(
                f"{target.id} is not kept: it ends with its `shell`, or {format_duration(ABANDONED_AFTER)} after its "
                f"last client has gone. `reconciler shell --end {target.id}` ends it at once."
            )
        status = stay(access, ref, pod, visit, Lookout(target.id, terminal.alert), terminal.say)
    if status is None:
        raise Unreachable(f"kubectl could not run the command in {target.id}, or has lost the connection to it.")
    return status


def end_session(wanted: str, where: Where) -> str:
    """End a session, whether it runs or waits, and return a line that says so. No other job is ever deleted."""
    with _located(wanted, where) as target:
        api, namespace = target.access.api, namespace_of(target.id)
        target.access.require(TO_END, namespace)
        found = api.get(Ref(BATCH_JOB, namespace, name_of(target.id)))
        if found is None:
            raise ReconcilerError(f"There is no session {target.id} in {target.access.name}. {target.standing}".strip())
        if not is_session(BATCH_JOB, found):
            raise UsageError(f"{target.id} is no session. `reconciler stop` ends a job that is in Git.")
        api.delete(ref_of(BATCH_JOB, found), END_PROPAGATION)
        return f"{target.id} has ended."


@contextmanager
def _located(wanted: str, where: Where) -> Iterator[_Target]:
    """Find a job's namespace and cluster in Git. A whole ID needs no repository."""
    name, is_whole = Choice(wanted).name, "/" in wanted
    try:
        with open_standings(where.repo or (None if is_whole else "."), where.ref, name, None) as standings:
            standing, unknown = (standings.last, standings.unknown) if standings else (None, None)
    except UsageError:
        if where.repo or where.ref:
            raise
        standing = unknown = None
    if standing and standing.runs and standing.id not in standing.runs:
        raise UsageError(f"{standing.id} stands for several jobs. Give one of: {first_few(sorted(standing.runs), 5)}.")
    if standing is None and not is_whole:
        raise unknown or UsageError(f"Give NAMESPACE/{wanted}, or name the repository with --repo.")
    with open_access(where.kubeconfig, where.context, standing.context if standing else None) as access:
        yield _Target(standing.id, access, standing.text) if standing else _Target(wanted, access, "")


def _age_if_not_kept(ref: Ref, workload: Manifest) -> float | None:
    """The age of a session that lives by its heartbeat. A clock that is behind must not move the heartbeat back."""
    beat = last_heartbeat(workload) if is_session(ref.kind, workload) else None
    return None if beat is None else max(time.time(), beat) - parse_instant(workload["metadata"]["creationTimestamp"])
