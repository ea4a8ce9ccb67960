"""`deploy/pages` leaves the pages no way out of the pod but the proxy."""

import yaml

from reconciler.model.objects import POD, SYSTEM_NAMESPACE
from reconciler.ui.server import is_loopback
from tests.support.client import path_of
from tests.support.control_plane import BASE
from tests.support.deployment import pod_environment
from tests.support.doc_pages import PROGRAM


def test_the_overlay_makes_a_valid_pod_in_which_only_the_proxy_has_a_port(kube):
    built = {each["kind"]: each for each in yaml.safe_load_all(kube.kubectl("kustomize", BASE.with_name("pages")))}
    kube.kubectl("apply", "--filename", BASE / "namespace.yaml")
    pod = built["Deployment"]["spec"]["template"] | {"metadata": {"name": "replica"}}
    ours, proxy = kube.request("POST", path_of(POD, SYSTEM_NAMESPACE) + "?dryRun=All", pod)["spec"]["containers"]
    variables = pod_environment(ours, {"repo": "url"})
    listen = variables["RECONCILER_LISTEN"]
    assert {"RECONCILER_UI", "RECONCILER_ALLOW_HOST"} <= variables.keys() & {
        each.envvar for each in PROGRAM.commands["run"].params
    }
    assert is_loopback(listen) and "ports" not in ours
    assert all(listen in ours[probe]["exec"]["command"][-1] for probe in ("livenessProbe", "readinessProbe"))
    assert f"--upstream=http://{listen}/" in proxy["args"]
    assert built["Service"]["spec"]["ports"][0]["targetPort"] == proxy["ports"][0]["name"]
