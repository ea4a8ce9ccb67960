"""The things that a job may not bring by default, each with the entry of `permissions.allow` that grants it.

No text here repeats a free value from a spec, because that may be a secret or a matrix value, and errors are recorded.
"""

from typing import NamedTuple

import orjson

from reconciler.model.objects import dig
from reconciler.model.queues import Queue
from reconciler.specs.documents.queue import Privilege
from reconciler.specs.validation import shown_key

_INCLUDED_IN: dict[Privilege, tuple[Privilege, ...]] = {
    "capabilities": ("privileged",),
    "hostPorts": ("hostNamespaces", "privileged"),
}
"""The wider grants that already let a job do all that a narrower one does."""

_NAMED_CAPABILITIES = (
    "ALL AUDIT_CONTROL AUDIT_READ BLOCK_SUSPEND BPF CHECKPOINT_RESTORE DAC_READ_SEARCH IPC_OWNER LEASE LINUX_IMMUTABLE "
    "MAC_ADMIN MAC_OVERRIDE NET_ADMIN NET_BROADCAST NET_RAW PERFMON SYSLOG SYS_ADMIN SYS_BOOT SYS_MODULE SYS_NICE "
    "SYS_PACCT SYS_PTRACE SYS_RAWIO SYS_RESOURCE SYS_TIME SYS_TTY_CONFIG WAKE_ALARM"
)
"""The capabilities that an error may name. Any other text could be a secret."""
_NAMED_SERVICE_TYPES = ("NodePort", "LoadBalancer", "ExternalName")


class Restriction(NamedTuple):
    """One thing that a job may not bring by default."""

    grant: Privilege | None
    """The entry of `permissions.allow` that grants it. None if no queue can allow it."""
    what: str
    """Its name in an error."""
    remedy: str = "Remove it"
    takes_gpus: bool = False
    """Whether it gives a pod GPUs that are not among its resources, so that no quota counts them."""

    def is_allowed_in(self, queue: Queue) -> bool:
        """Whether a queue grants this, by its own entry or by a wider one."""
        if self.grant is None:
            return False
        if any(grant in queue.permissions.allow for grant in (self.grant, *_INCLUDED_IN.get(self.grant, ()))):
            return True
        return self.grant == "hostPorts" and _is_on_host_network(queue)

    def refusal(self, queue: str) -> str:
        """The error for a job that brings this to a queue that does not allow it."""
        if self.grant is None:
            return f"no queue allows {self.what}. {self.remedy}"
        return (
            f'queue "{queue}" does not allow {self.what}. '
            f"{self.remedy}, or have {self.grant} added to the queue's permissions.allow"
        )


def _is_on_host_network(queue: Queue) -> bool:
    """Whether its podDefaults put its pods on the node's network, where they can open any port."""
    return bool(queue.pod_defaults) and dig(orjson.loads(queue.pod_defaults), "spec", "hostNetwork") is True


PRIVILEGED = Restriction("privileged", "privileged containers", "Remove the setting")
HOST_PROCESS = Restriction("privileged", "hostProcess")
UNCONFINED_SECCOMP = Restriction("privileged", "an unconfined seccomp profile")
UNCONFINED_APP_ARMOR = Restriction("privileged", "an unconfined AppArmor profile")
SELINUX_OPTIONS = Restriction("privileged", "an SELinux user, role or type of the job's own")
UNMASKED_PROC = Restriction("privileged", "an unmasked procMount")
UNSAFE_SYSCTL = Restriction("privileged", "a sysctl outside Pod Security's baseline")
HOST_PATH = Restriction("hostPath", "hostPath")
HOST_PORT = Restriction("hostPorts", "a hostPort that the node itself may use", "Choose another port")
PROBED_HOST = Restriction("hostPorts", "a probe or a lifecycle hook that names a host", "Remove the host")
INGRESS = Restriction("externalServices", "an Ingress of the job's own")
EXTERNAL_IPS = Restriction(None, "externalIPs, which could take over traffic that is not the job's")
PRIORITY_CLASS = Restriction("priorityClassName", "priorityClassName")


def capability(name: str) -> Restriction:
    if name in _NAMED_CAPABILITIES.split():
        return Restriction("capabilities", f"the capability {name}")
    return Restriction("capabilities", "a capability other than IPC_LOCK and those of Pod Security's baseline")


def inline_storage(field: str) -> Restriction:
    """The restriction on a volume whose source, such as `nfs` or `csi`, names its own storage."""
    what = f"a volume of type {shown_key(field)}, which names its own storage"
    return Restriction("inlineStorage", what, "Mount a Volume instead")


def existing_data(field: str) -> Restriction:
    """The restriction on a field by which a new claim is cloned from, or bound to, a volume that exists."""
    return Restriction(
        "inlineStorage", f"a claim with a {field}, which reaches existing data", "Mount a Volume instead"
    )


def external_service(service_type: object) -> Restriction:
    named = service_type if service_type in _NAMED_SERVICE_TYPES else "other than ClusterIP"
    return Restriction("externalServices", f"a Service of type {named}", "Use ClusterIP")


def uncounted_gpus(means: str) -> Restriction:
    """The restriction on an annotation or a label that asks for GPUs.

    It may ask for GPU memory or compute, which is no number of GPUs to count.
    """
    what = f"{means}, which asks for GPUs that no quota counts"
    return Restriction(None, what, "Remove it, and ask for the GPUs under resources", takes_gpus=True)
