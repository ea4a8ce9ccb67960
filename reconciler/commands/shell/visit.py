"""A stay in one container: the ports, the command and the warnings, until the command ends."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import NamedTuple

from reconciler.cluster.observe.pods.pod_causes import main_container
from reconciler.commands.shell.access import TO_FORWARD, Access, Right
from reconciler.commands.shell.kubectl import LOOPBACK, Port
from reconciler.commands.shell.presence import LOOK_EVERY, Lookout, repeating
from reconciler.model.objects import POD, Manifest, Ref, dig, ref_of

_BEST_SHELL = ("sh", "-c", "command -v bash > /dev/null && exec bash; exec sh")


class Terminal(NamedTuple):
    """Where the user is told things. None of it goes to stdout, which is the command's."""

    say: Callable[[str], None]
    alert: Callable[[str], None]
    """Like `say`, for a line that comes in the middle of whatever the command shows."""


@dataclass(frozen=True)
class Visit:
    """What the user wants to do in a pod."""

    command: Sequence[str] = ()
    """With none, it is bash if the image has that, and else sh."""
    ports: Sequence[Port] = ()

    @property
    def rights(self) -> Sequence[Right]:
        """The rights that it takes beyond entering the pod."""
        return TO_FORWARD if self.ports else ()


def is_running(pod: Manifest) -> bool:
    """True if the pod's main container runs, so that it can be entered."""
    statuses = dig(pod, "status", "containerStatuses") or ()
    return any(each["name"] == main_container(pod) and "running" in each.get("state", ()) for each in statuses)


def stay(
    access: Access, workload: Ref | None, pod: Manifest, visit: Visit, lookout: Lookout, say: Callable[[str], None]
) -> int | None:
    """Run the visit's command in the pod. Returns its exit status, or None if the connection to it failed."""
    ref = ref_of(POD, pod)

    def look() -> None:
        if workload:
            lookout.look(access.api, workload, time.time())

    with ExitStack() as stack:
        if visit.ports:
            if stack.enter_context(access.kubectl.forwarding(ref, visit.ports)):
                for port in visit.ports:
                    say(f"{LOOPBACK}:{port.local} leads to port {port.remote} of the pod.")
            else:
                say("warning: no port is forwarded yet, and that is tried again. `kubectl port-forward` shows why.")
        stack.enter_context(repeating(look, LOOK_EVERY))
        status = access.kubectl.execute(ref, main_container(pod), visit.command or _BEST_SHELL)
    if status != 0:
        look()
    return status
