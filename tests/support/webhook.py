"""A real mutating admission webhook for pods, on loopback."""

import base64
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from reconciler.model.objects import POD, Kind
from tests.support import eventually
from tests.support.certificates import Authority
from tests.support.client import path_of

WEBHOOKS = Kind(
    "admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "mutatingwebhookconfigurations", namespaced=False
)
_CHECK = "is-it-called"


class Webhook:
    """`answer` takes a request, and returns a JSON patch, or a message to deny it with, or None to fail.

    `requests` has those for the pods of jobs.
    """

    def __init__(self):
        self.answer, self.requests, self.is_called = lambda _: [], [], False

    def review(self, request):
        if request.get("name") == _CHECK:
            self.is_called = True
            return {"allowed": True}
        self.requests.append(request)
        answer = self.answer(request)
        if isinstance(answer, list):
            patch = base64.b64encode(json.dumps(answer).encode()).decode()
            return {"allowed": True, "patchType": "JSONPatch", "patch": patch}
        return answer and {"allowed": False, "status": {"message": answer}}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        response = self.server.webhook.review(request)
        self.send_response(200 if response else 500)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(review | {"response": {"uid": request["uid"], **(response or {})}}).encode())

    def log_message(self, *_):
        pass


@contextmanager
def webhook_for(kube, folder, namespace):
    """Gives a Webhook that the API server calls for each new pod in a namespace."""
    kube.add_namespace(namespace)
    authority, server = Authority(folder, "webhook"), ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
    server.socket = authority.server_context().wrap_socket(server.socket, server_side=True)
    server.webhook = webhook = Webhook()
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    bundle = base64.b64encode(authority.path.read_bytes()).decode()
    entry = {
        "name": "pods.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "timeoutSeconds": 30,
        "clientConfig": {"url": f"https://127.0.0.1:{server.server_port}/", "caBundle": bundle},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
    }
    pod = {"metadata": {"name": _CHECK}, "spec": {"containers": [{"name": "main", "image": "x"}]}}

    def is_called():
        webhook.is_called = False
        kube.open("POST", f"{path_of(POD, namespace)}?dryRun=All", {"apiVersion": "v1", "kind": "Pod", **pod})
        return webhook.is_called

    kube.create(WEBHOOKS, {"metadata": {"name": "pods"}, "webhooks": [entry]})
    try:
        eventually(is_called)
        yield webhook
    finally:
        kube.delete(WEBHOOKS, "", "pods")
        eventually(lambda: not is_called())
        server.shutdown()
        server.server_close()
