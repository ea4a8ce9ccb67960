"""Finds what a queue must allow in a pod, a PersistentVolumeClaim or a Service.

The rules for a pod are those of Pod Security's baseline profile, with more for storage and GPUs, except that a job may
use host ports that the node does not. Most rules list what is harmless and restrict the rest, so a new kind of volume
or an Argo variable is restricted too. Every function takes any value, since live objects and Argo's patches have passed
no schema.
"""

from collections.abc import Iterator
from fnmatch import fnmatchcase

from reconciler.model.objects import Manifest, dig
from reconciler.specs.documents.pods import CONTAINER_LISTS
from reconciler.specs.problems import Path
from reconciler.workloads.live import mapping, maps, text
from reconciler.workloads.permissions import restrictions

Found = Iterator[tuple[restrictions.Restriction, Path]]
"""Each restricted thing, with the place that asks for it."""

_CONTAINER_LISTS = (*CONTAINER_LISTS, "ephemeralContainers")
_FREE_CAPABILITIES = (
    "AUDIT_WRITE",
    "CHOWN",
    "DAC_OVERRIDE",
    "FOWNER",
    "FSETID",
    "KILL",
    "MKNOD",
    "NET_BIND_SERVICE",
    "SETFCAP",
    "SETGID",
    "SETPCAP",
    "SETUID",
    "SYS_CHROOT",
    # This one is not in the baseline. RDMA needs it to pin memory, and it reaches nothing outside the container.
    "IPC_LOCK",
)
_SAFE_SYSCTLS = (
    "kernel.shm_rmid_forced",
    "net.ipv4.ip_local_port_range",
    "net.ipv4.ip_local_reserved_ports",
    "net.ipv4.ip_unprivileged_port_start",
    "net.ipv4.ping_group_range",
    "net.ipv4.tcp_fin_timeout",
    "net.ipv4.tcp_keepalive_intvl",
    "net.ipv4.tcp_keepalive_probes",
    "net.ipv4.tcp_keepalive_time",
    "net.ipv4.tcp_notsent_lowat",
    "net.ipv4.tcp_rmem",
    "net.ipv4.tcp_slow_start_after_idle",
    "net.ipv4.tcp_syncookies",
    "net.ipv4.tcp_wmem",
)
_CONFINING_PROFILES = (None, "RuntimeDefault", "Localhost")
_CONTAINER_SELINUX_TYPES = (None, "", "container_t", "container_init_t", "container_kvm_t", "container_engine_t")
_HANDLERS = (
    ("livenessProbe",),
    ("readinessProbe",),
    ("startupProbe",),
    ("lifecycle", "postStart"),
    ("lifecycle", "preStop"),
)
_PORTS_OF_THE_NODE = (range(1, 1024), range(2379, 2381), range(6443, 6444), range(10248, 10260), range(30000, 32768))
"""System services, etcd, the API server, the kubelet and the other components, and Services of type NodePort."""
_FREE_VOLUME_FIELDS = (
    "name",
    "configMap",
    "downwardAPI",
    "emptyDir",
    "image",
    "persistentVolumeClaim",
    "projected",
    "secret",
)
_EXISTING_DATA_FIELDS = ("dataSource", "dataSourceRef", "volumeName", "selector")

_APP_ARMOR_PREFIX = "container.apparmor.security.beta.kubernetes.io/"
_GPU_ANNOTATIONS = (
    # KAI Scheduler and Run:ai
    "gpu-fraction",
    "gpu-fraction-num-devices",
    "gpu-memory",
    "nvidia.com/container.*.gpu*",
    "nvidia.com/mig-*",
    # HiveD, KubeShare and TensorFusion
    "hivedscheduler.microsoft.com/pod-scheduling-spec",
    "sharedgpu/gpu_*",
    "tensor-fusion.ai/*-request",
    "tensor-fusion.ai/*-limit",
    "tensor-fusion.ai/*-profile",
    "tensor-fusion.ai/gpu-count",
    # Container runtimes, through the Container Device Interface
    "cdi.k8s.io/*",
)
"""Patterns for the annotations that get a pod GPUs beside those in its resources."""
_GPU_LABELS = ("sharedgpu/gpu_*",)
"""Patterns for the labels that get a pod GPUs, which only KubeShare reads."""


def under(path: Path, found: Found) -> Found:
    """The same restrictions, with `path` put before each of their paths."""
    return ((restriction, (*path, *place)) for restriction, place in found)


def pod_privileges(pod: object) -> Found:
    """What is restricted in a pod template."""
    yield from under(("metadata",), metadata_privileges(dig(pod, "metadata")))
    yield from under(("spec",), pod_spec_privileges(dig(pod, "spec")))


def pod_spec_privileges(value: object) -> Found:
    spec = mapping(value)
    yield from under(("volumes",), volume_privileges(spec.get("volumes")))
    for field in ("hostNetwork", "hostPID", "hostIPC"):
        if spec.get(field):
            yield restrictions.Restriction("hostNamespaces", field), (field,)
    if spec.get("priorityClassName"):
        yield restrictions.PRIORITY_CLASS, ("priorityClassName",)
    yield from under(("securityContext",), _context_privileges(mapping(spec.get("securityContext"))))
    for field in _CONTAINER_LISTS:
        for index, container in enumerate(maps(spec.get(field))):
            for restriction, path in container_privileges(container):
                # In a user namespace of the pod's own, /proc gives nothing of the node away.
                if not (restriction is restrictions.UNMASKED_PROC and spec.get("hostUsers") is False):
                    yield restriction, (field, index, *path)


def container_privileges(container: Manifest) -> Found:
    yield from under(("securityContext",), _context_privileges(mapping(container.get("securityContext"))))
    for index, port in enumerate(maps(container.get("ports"))):
        if _is_port_of_the_node(port.get("hostPort") or 0):
            yield restrictions.HOST_PORT, ("ports", index, "hostPort")
    for handler in _HANDLERS:
        # The kubelet makes these requests from the node's network.
        for action in ("httpGet", "tcpSocket"):
            if dig(container, *handler, action, "host"):
                yield restrictions.PROBED_HOST, (*handler, action, "host")


def _is_port_of_the_node(port: object) -> bool:
    """Whether a `hostPort` could take the traffic of one of the node's own services. A variable could be any port."""
    return not isinstance(port, int) or any(port in ports for ports in _PORTS_OF_THE_NODE)


def _context_privileges(context: Manifest) -> Found:
    """What is restricted in the security context of a pod or of a container."""
    if not context:
        return
    if context.get("privileged"):
        yield restrictions.PRIVILEGED, ("privileged",)
    if dig(context, "windowsOptions", "hostProcess"):
        yield restrictions.HOST_PROCESS, ("windowsOptions", "hostProcess")
    for name in _added_capabilities(context):
        if name not in _FREE_CAPABILITIES:
            yield restrictions.capability(name), ("capabilities", "add")
    if dig(context, "seccompProfile", "type") not in _CONFINING_PROFILES:
        yield restrictions.UNCONFINED_SECCOMP, ("seccompProfile", "type")
    if dig(context, "appArmorProfile", "type") not in _CONFINING_PROFILES:
        yield restrictions.UNCONFINED_APP_ARMOR, ("appArmorProfile", "type")
    selinux = mapping(context.get("seLinuxOptions"))
    if selinux.get("user") or selinux.get("role") or selinux.get("type") not in _CONTAINER_SELINUX_TYPES:
        yield restrictions.SELINUX_OPTIONS, ("seLinuxOptions",)
    if context.get("procMount") not in (None, "", "Default"):
        yield restrictions.UNMASKED_PROC, ("procMount",)
    for index, sysctl in enumerate(maps(context.get("sysctls"))):
        # The kubelet takes slashes for dots.
        if text(sysctl.get("name")).replace("/", ".") not in _SAFE_SYSCTLS:
            yield restrictions.UNSAFE_SYSCTL, ("sysctls", index, "name")


def _added_capabilities(context: Manifest) -> list[str]:
    """The capabilities that a security context adds, as Kubernetes spells them.

    Runtimes read any letter case, and some also the kernel's prefix.
    """
    added = dig(context, "capabilities", "add") or []
    names = added if isinstance(added, list) else [added]
    return [text(name).upper().removeprefix("CAP_") for name in names]


def metadata_privileges(metadata: object) -> Found:
    """What is restricted in the annotations and the labels of a pod."""
    for part, noun, patterns in (("annotations", "annotation", _GPU_ANNOTATIONS), ("labels", "label", _GPU_LABELS)):
        for key in mapping(dig(metadata, part)):
            for pattern in patterns:
                if fnmatchcase(text(key), pattern):
                    yield restrictions.uncounted_gpus(f"the {noun} {pattern}"), (part, key)
    for key, value in mapping(dig(metadata, "annotations")).items():
        if text(key).startswith(_APP_ARMOR_PREFIX) and not _confines(text(value)):
            yield restrictions.UNCONFINED_APP_ARMOR, ("annotations", key)


def _confines(app_armor_profile: str) -> bool:
    return app_armor_profile in ("", "runtime/default") or app_armor_profile.startswith("localhost/")


def volume_privileges(volumes: object) -> Found:
    """What is restricted in a pod's volumes. Storage that a job names itself would escape the Volumes' rules."""
    for index, volume in enumerate(maps(volumes)):
        for field, source in volume.items():
            if source is None or field in _FREE_VOLUME_FIELDS:
                continue
            if field == "hostPath":
                yield restrictions.HOST_PATH, (index, field)
            elif field == "ephemeral":
                claim = dig(source, "volumeClaimTemplate", "spec")
                yield from under((index, field, "volumeClaimTemplate", "spec"), claim_privileges(claim))
            else:
                yield restrictions.inline_storage(field), (index, field)


def claim_privileges(spec: object) -> Found:
    """What is restricted in the spec of a PersistentVolumeClaim that is made for a job.

    A claim for a new, empty volume needs no grant.
    """
    for field in _EXISTING_DATA_FIELDS:
        if dig(spec, field):
            yield restrictions.existing_data(field), (field,)


def service_type_privileges(holder: object, field: str) -> Found:
    """A restriction if a field of `holder` names a type of Service that is reachable from outside."""
    service_type = dig(holder, field)
    if service_type not in (None, "", "ClusterIP"):
        yield restrictions.external_service(service_type), (field,)


def service_privileges(service: object) -> Found:
    yield from under(("spec",), service_type_privileges(dig(service, "spec"), "type"))
    if dig(service, "spec", "externalIPs"):
        yield restrictions.EXTERNAL_IPS, ("spec", "externalIPs")
