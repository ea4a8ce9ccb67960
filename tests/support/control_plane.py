"""A real etcd, API server, controller manager and scheduler on loopback, with a stand-in for the kubelet.

Starting one takes seconds, so tests share it and `clean` empties it between them.
"""

import atexit
import contextlib
import secrets
import socket
import subprocess

import urllib3

from reconciler.cluster.leader import fence
from reconciler.cluster.logs.kept import KEPT_LOG
from reconciler.model.claims import CLAIM_TEMPLATE, RESOURCE_CLAIM
from reconciler.model.devices import DEVICE_CLASS, RESOURCE_SLICE
from reconciler.model.objects import (
    BATCH_JOB,
    CLAIM,
    CONFIG_MAP,
    DISRUPTION_BUDGET,
    EVENT,
    LEASE,
    LIMIT_RANGE,
    NAMESPACE,
    NODE,
    PERSISTENT_VOLUME,
    POD,
    RUNTIME_CLASS,
    SYSTEM_NAMESPACE,
    Kind,
)
from tests.support import ROOT, eventually
from tests.support.client import ApiError, Client, path_of, write_kubeconfig
from tests.support.kubelet import Kubelet

BASE = ROOT / "deploy/base"
SERVICE_ACCOUNT = Kind("v1", "ServiceAccount", "serviceaccounts")
SECRET = Kind("v1", "Secret", "secrets")
RESOURCE_QUOTA = Kind("v1", "ResourceQuota", "resourcequotas")
CRD = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", namespaced=False)
_ADMISSION = "admissionregistration.k8s.io/v1"
POLICY = Kind(_ADMISSION, "ValidatingAdmissionPolicy", "validatingadmissionpolicies", namespaced=False)
POLICY_BINDING = Kind(
    _ADMISSION, "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings", namespaced=False
)

# Owners come before what they make.
_CLEANED = (
    POLICY_BINDING,
    POLICY,
    BATCH_JOB,
    POD,
    DISRUPTION_BUDGET,
    RESOURCE_CLAIM,
    CLAIM_TEMPLATE,
    RESOURCE_SLICE,
    DEVICE_CLASS,
    NODE,
    CONFIG_MAP,
    KEPT_LOG,
    LEASE,
    LIMIT_RANGE,
    RESOURCE_QUOTA,
    RUNTIME_CLASS,
    SERVICE_ACCOUNT,
    SECRET,
    Kind("v1", "Service", "services"),
    CLAIM,
    PERSISTENT_VOLUME,
    Kind("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", namespaced=False),
)
_BUILT_IN = {
    ("ServiceAccount", "default"),
    ("ServiceAccount", "reconciler"),
    ("ServiceAccount", "reconciler-plan"),
    (POLICY.kind, fence.POLICY),
    (POLICY_BINDING.kind, fence.POLICY),
    (DISRUPTION_BUDGET.kind, "reconciler"),
    ("Service", "kubernetes"),
    ("PriorityClass", "system-cluster-critical"),
    ("PriorityClass", "system-node-critical"),
}
_FEATURE_GATES = "--feature-gates=DRAExtendedResource=true"
_CONTROLLERS = (
    "job,garbagecollector,ttl-after-finished,namespace,serviceaccount,podgc,resourcequota,disruption,"
    "persistentvolume-binder,pvc-protection,pv-protection,resourceclaim-controller"
)


def free_ports(count):
    """Distinct loopback ports that are unused at this moment."""
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


class ControlPlane(Client):
    """The processes of one control plane, and an administrator's client for it. Use it as a context manager.

    `token` is the administrator's, and `guest_token` is that of the user `guest`, who has no rights. `deploy/base` is
    installed, and `product_token` and `product_kubeconfig` have the rights of its ServiceAccount alone.
    """

    def __init__(self, binaries, folder, controllers=True):
        self._controllers = controllers
        self.binaries = binaries
        self.folder = folder
        self._port, self._etcd_port, self._peer_port = free_ports(3)
        super().__init__(f"https://127.0.0.1:{self._port}", folder / "apiserver.crt", secrets.token_hex(16))
        self.guest_token = secrets.token_hex(16)
        self.kubeconfig = folder / "kubeconfig"
        self.kubelet = Kubelet(self)
        self.kept = set(_BUILT_IN)
        """The kind and the name of each object that `clean` leaves."""
        self._processes = {}
        self._kinds_by_crd = {}

    def __enter__(self):
        atexit.register(self._stop)
        try:
            self._start()
        except BaseException:
            self._stop()
            raise
        return self

    def __exit__(self, *_):
        self._stop()

    def restart_apiserver(self):
        self._end("kube-apiserver")
        self._start_apiserver()

    def compact(self, version):
        """Make etcd forget its history before a resourceVersion, as the API server does every five minutes."""
        url = f"http://127.0.0.1:{self._etcd_port}/v3/kv/compaction"
        assert urllib3.request("POST", url, json={"revision": version}).status == 200

    def kubectl_command(self, *args):
        return [self.binaries / "kubectl", "--kubeconfig", self.kubeconfig, "--cache-dir", self.folder / "cache", *args]

    def kubectl(self, *args, stdin=None):
        """Run kubectl as the administrator, and return what it prints. It must succeed."""
        done = subprocess.run(self.kubectl_command(*args), input=stdin, capture_output=True, text=True, timeout=60)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def token_of(self, account):
        """A token for a ServiceAccount of `deploy/base`."""
        path = path_of(SERVICE_ACCOUNT, SYSTEM_NAMESPACE, account) + "/token"
        return self.request("POST", path, {"spec": {"expirationSeconds": 86400}})["status"]["token"]

    def add_node(self, name, gpus=8, cpu=64, memory="512Gi", labels=None, taints=(), pods=110):
        resources = {"cpu": str(cpu), "memory": memory, "ephemeral-storage": "1Ti", "pods": str(pods)}
        resources |= {"nvidia.com/gpu": str(gpus)} if gpus else {}
        labels = {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", **(labels or {})}
        status = {"capacity": resources, "allocatable": resources, "conditions": [{"type": "Ready", "status": "True"}]}
        node = {"metadata": {"name": name, "labels": labels}, "spec": {"taints": list(taints)}, "status": status}
        return self.create(NODE, node)

    def add_namespace(self, name):
        """Create a namespace if it is missing, and wait until it can take pods."""
        if not self.get(NAMESPACE, "", name):
            self.create(NAMESPACE, {"metadata": {"name": name}})
        eventually(lambda: self.get(SERVICE_ACCOUNT, name, "default"))

    def restrict_jobs(self, **validation):
        """Install a policy on the creation of batch Jobs. It takes effect a moment later."""
        rule = {"apiGroups": ["batch"], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["jobs"]}
        policy = {"matchConstraints": {"resourceRules": [rule]}, "validations": [validation]}
        binding = {"policyName": "jobs", "validationActions": ["Deny"]}
        for kind, spec in ((POLICY, policy), (POLICY_BINDING, binding)):
            self.create(kind, {"metadata": {"name": "jobs"}, "spec": spec})

    def clean(self):
        """Remove what tests made. Namespaces and CRDs stay, because deleting them takes seconds."""
        self.kubelet.reset()
        kinds = [*self._custom_kinds(), *_CLEANED]
        eventually(lambda: not sum(self._sweep(kind) for kind in kinds), timeout=60)
        eventually(lambda: all(each["status"]["phase"] == "Active" for each in self.list(NAMESPACE)), timeout=60)
        for namespace in {event["metadata"]["namespace"] for event in self.list(EVENT)}:
            self.request("DELETE", path_of(EVENT, namespace))
        for meta in (each["metadata"] for each in self.list(NAMESPACE)):
            if added := meta["labels"].keys() - {"kubernetes.io/metadata.name"}:
                self.patch(NAMESPACE, "", meta["name"], {"metadata": {"labels": dict.fromkeys(added)}})
        self.kubelet.reset()

    def _custom_kinds(self):
        """The kind that each CRD defines. An operator's CRD can be a megabyte, so each version of one is read once."""
        kinds = []
        for meta in self.list_metadata(CRD):
            key = meta["uid"], meta["generation"]
            if key not in self._kinds_by_crd:
                self._kinds_by_crd[key] = _kind_defined_by(self.request("GET", path_of(CRD, name=meta["name"])))
            kinds.append(self._kinds_by_crd[key])
        return kinds

    def _sweep(self, kind):
        """Delete the objects of one kind that tests made, and return how many there were."""
        found = 0
        for meta in (each["metadata"] for each in self.list(kind)):
            namespace, name = meta.get("namespace", ""), meta["name"]
            if namespace.startswith("kube-") or (kind.kind, name) in self.kept:
                continue
            found += 1
            # A conflict with a controller is settled by the next sweep.
            with contextlib.suppress(ApiError):
                self.delete(kind, namespace, name, grace=0)
                if meta.get("finalizers"):
                    self.patch(kind, namespace, name, {"metadata": {"finalizers": None}})
        return found

    def _start(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        tokens = f"{self.token},admin,admin,system:masters\n{self.guest_token},guest,guest\n"
        (self.folder / "tokens.csv").write_text(tokens)
        write_kubeconfig(self.kubeconfig, self.url, {"token": self.token}, self.authority)
        clients, peers = f"http://127.0.0.1:{self._etcd_port}", f"http://127.0.0.1:{self._peer_port}"
        self._run(
            "etcd",
            f"--data-dir={self.folder / 'etcd'}",
            f"--listen-client-urls={clients}",
            f"--advertise-client-urls={clients}",
            f"--listen-peer-urls={peers}",
            f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}",
            "--unsafe-no-fsync",
        )
        self._start_apiserver()
        if not self._controllers:
            return
        shared = (f"--kubeconfig={self.kubeconfig}", "--leader-elect=false", "--secure-port=0")
        rate = ("--kube-api-qps=2000", "--kube-api-burst=4000")
        self._run("kube-controller-manager", *shared, *rate, f"--controllers={_CONTROLLERS}")
        self._run("kube-scheduler", *shared, *rate, _FEATURE_GATES)
        self._wait_for(lambda: self.get(SERVICE_ACCOUNT, "default", "default"))
        self.kubelet.start()
        self.kubectl("apply", "--kustomize", BASE, "--validate=strict", "--warnings-as-errors")
        self.product_token = self.token_of("reconciler")
        user = {"token": self.product_token}
        self.product_kubeconfig = write_kubeconfig(self.folder / "product-kubeconfig", self.url, user, self.authority)

    def _start_apiserver(self):
        # The server makes this key for TLS before it reads the one for tokens, so no other tool is needed.
        key = self.folder / "apiserver.key"
        self._run(
            "kube-apiserver",
            f"--etcd-servers=http://127.0.0.1:{self._etcd_port}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--secure-port={self._port}",
            f"--cert-dir={self.folder}",
            f"--token-auth-file={self.folder / 'tokens.csv'}",
            "--authorization-mode=RBAC",
            f"--service-account-issuer={self.url}",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--disable-admission-plugins=TaintNodesByCondition",
            "--enable-admission-plugins=OwnerReferencesPermissionEnforcement,ExtendedResourceToleration",
            "--allow-privileged",
            _FEATURE_GATES,
        )
        self._wait_for(lambda: self.request("GET", "/readyz"))

    def _wait_for(self, check):
        """Wait until a check succeeds. Raises at once, with the end of its log, if a process has ended."""

        def ready():
            for program, process in self._processes.items():
                if process.poll() is not None:
                    raise RuntimeError(f"{program} ended:\n{(self.folder / f'{program}.log').read_text()[-2000:]}")
            with contextlib.suppress(ApiError, urllib3.exceptions.HTTPError):
                return check()

        eventually(ready, timeout=120)

    def _run(self, program, *args):
        with (self.folder / f"{program}.log").open("ab") as log:
            command = [self.binaries / program, *args]
            self._processes[program] = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def _end(self, program):
        process = self._processes.pop(program)
        process.kill()
        process.wait()

    def _stop(self):
        self.kubelet.stop()
        for program in reversed([*self._processes]):
            self._end(program)


def _kind_defined_by(crd):
    spec = crd["spec"]
    version = next(each["name"] for each in spec["versions"] if each["served"])
    names = spec["names"]
    return Kind(f"{spec['group']}/{version}", names["kind"], names["plural"], spec["scope"] == "Namespaced")
