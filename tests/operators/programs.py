"""How each operator is started beside a control plane. Each listens on loopback wherever it has a setting for that."""

import base64
import json
from pathlib import Path

from tests.operators.plane import SYSTEM, WEBHOOK_KINDS
from tests.support.control_plane import SECRET, free_ports

_NO_ENDPOINTS = ("--metrics-bind-address=0", "--health-probe-bind-address=0")


def training_operator(plane):
    # It starts nothing before it has filled in this Secret and this configuration, and found a file at this path.
    plane.create(SECRET, {"metadata": {"name": "training-operator-webhook-cert", "namespace": SYSTEM}})
    validator = {"metadata": {"name": "validator.training-operator.kubeflow.org"}}
    plane.create(WEBHOOK_KINDS["ValidatingWebhookConfiguration"], validator)
    mounted = Path("/tmp/k8s-webhook-server/serving-certs/tls.crt")
    mounted.parent.mkdir(parents=True, exist_ok=True)
    mounted.touch()
    port = f"--webhook-server-port={plane.webhook_port}"
    plane.launch("training-operator", *_NO_ENDPOINTS, port, "--kube-api-qps=200", MY_POD_NAMESPACE=SYSTEM)
    plane.wait_for_webhook()


def jobset(plane):
    _start_with_configuration(plane, "jobset", "config.jobset.x-k8s.io/v1alpha1")


def trainer(plane):
    # It makes JobSets, so that operator runs too, and has the plane's port for webhooks.
    jobset(plane)
    (port,) = free_ports(1)
    for kind in WEBHOOK_KINDS.values():
        for configuration in plane.list(kind):
            webhooks = configuration["webhooks"]
            for target in (each["clientConfig"] for each in webhooks if "trainer" in each["name"]):
                target["url"] = target["url"].replace(str(plane.webhook_port), str(port))
            plane.patch(kind, "", configuration["metadata"]["name"], {"webhooks": webhooks})
    plane.webhook_port = port
    configuration = {
        "apiVersion": "config.trainer.kubeflow.org/v1alpha1",
        "kind": "Configuration",
        "health": {"healthProbeBindAddress": "0"},
        "metrics": {"bindAddress": "0"},
        "webhook": {"host": "127.0.0.1", "port": port},
        "certManagement": {"enable": False},
    }
    path = plane.folder / "trainer.json"
    path.write_text(json.dumps(configuration))
    plane.launch("trainer-controller-manager", f"--config={path}")
    plane.wait_for_webhook()


def kueue(plane):
    _start_with_configuration(
        plane,
        "kueue",
        "config.kueue.x-k8s.io/v1beta2",
        namespace=SYSTEM,
        integrations={"frameworks": ["batch/job", "pod"]},
        featureGates={"VisibilityOnDemand": False},
    )


def kuberay(plane):
    # It asks each Ray cluster's dashboard by a name that resolves only in a cluster, so a proxy has to answer.
    flags = ("--metrics-addr=0", "--health-probe-bind-address=0", "--enable-leader-election=false")
    plane.launch("kuberay", *flags, HTTP_PROXY=plane.ray_dashboard.url)


def volcano(plane):
    shared = (f"--kubeconfig={plane.kubeconfig}",)
    paths = ",".join(plane.webhook_paths)
    certificate, key = plane.certificates / "tls.crt", plane.certificates / "tls.key"
    plane.launch(
        "vc-webhook-manager",
        *shared,
        "--listen-address=127.0.0.1",
        f"--port={plane.webhook_port}",
        f"--webhook-url={plane.webhook_url}",
        f"--enabled-admission={paths}",
        f"--ca-cert-file={certificate}",
        f"--tls-cert-file={certificate}",
        f"--tls-private-key-file={key}",
    )
    plane.wait_for_webhook()
    plane.launch("vc-controller-manager", *shared, "--leader-elect=false")
    plane.launch("vc-scheduler", *shared, "--leader-elect=false", DEBUG_SOCKET_DIR=str(plane.folder))
    plane.kept |= {("Queue", "root"), ("Queue", "default")}


def mpi_operator(plane):
    plane.launch("mpi-operator", f"--kubeConfig={plane.kubeconfig}", f"--lock-namespace={SYSTEM}", "--kube-api-qps=200")


def spark_operator(plane):
    files = {"ca.crt": "tls.crt", "tls.crt": "tls.crt", "tls.key": "tls.key"}
    data = {key: base64.b64encode((plane.certificates / name).read_bytes()).decode() for key, name in files.items()}
    plane.create(SECRET, {"metadata": {"name": "spark-operator-webhook-certs", "namespace": SYSTEM}, "data": data})
    plane.launch(
        "spark-operator",
        "webhook",
        "start",
        *_NO_ENDPOINTS,
        "--enable-cert-manager",
        f"--webhook-secret-namespace={SYSTEM}",
        f"--webhook-cert-dir={plane.folder / 'spark-certificates'}",
        f"--webhook-port={plane.webhook_port}",
    )
    plane.wait_for_webhook()
    host, port = plane.url.removeprefix("https://").split(":")
    server = {"KUBERNETES_SERVICE_HOST": host, "KUBERNETES_SERVICE_PORT": port, "SPARK_LOCAL_IP": host}
    plane.launch("spark-operator", "controller", "start", *_NO_ENDPOINTS, **server)


def _start_with_configuration(plane, program, api_version, **settings):
    """Start an operator that takes its addresses from a file."""
    configuration = {
        "apiVersion": api_version,
        "kind": "Configuration",
        "health": {"healthProbeBindAddress": "0"},
        "metrics": {"bindAddress": "0"},
        "webhook": {"host": "127.0.0.1", "port": plane.webhook_port, "certDir": str(plane.certificates)},
        "leaderElection": {"leaderElect": False},
        "internalCertManagement": {"enable": False},
    }
    path = plane.folder / "configuration.json"
    path.write_text(json.dumps(configuration | settings))
    plane.launch(program, f"--config={path}")
    plane.wait_for_webhook()


STARTERS = {
    each.__name__: each
    for each in (training_operator, trainer, mpi_operator, jobset, kuberay, volcano, spark_operator, kueue)
}
"""The function that starts each operator. Its name, as in `KUBERAY_DIR`, gives the variable with its folder."""
