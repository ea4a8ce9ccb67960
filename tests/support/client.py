"""A plain JSON client for tests. It shares no code with the product's, so that each can check the other."""

import json
from urllib.parse import urlencode

import urllib3

_METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"


class ApiError(Exception):
    """An answer of the API server with a status of 400 or more."""

    def __init__(self, status, body):
        super().__init__(f"{status}: {body}")
        self.status = status
        self.body = body


def path_of(kind, namespace="", name=""):
    """The URL path of one object, or without a name, of the collection."""
    root = "/apis" if "/" in kind.api_version else "/api"
    scope = f"/namespaces/{namespace}" if namespace and kind.namespaced else ""
    return f"{root}/{kind.api_version}{scope}/{kind.plural}" + (f"/{name}" if name else "")


def write_kubeconfig(path, server, user, authority=None):
    """Write a kubeconfig of one context, and return its path."""
    cluster = {"server": server} | ({"certificate-authority": str(authority)} if authority else {})
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "test",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": user}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
    }
    path.write_text(json.dumps(config))
    return path


class Client:
    """Sends requests to one API server with one token."""

    def __init__(self, url, authority, token):
        self.url = url
        self.authority = authority
        self.token = token
        self._pool = urllib3.PoolManager(ca_certs=str(authority), maxsize=16, retries=False, timeout=60)

    def open(self, method, path, body=None, accept="*/*", **options):
        """Send a request, and return the raw response whatever its status."""
        media = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": media, "Accept": accept}
        data = None if body is None else json.dumps(body)
        return self._pool.request(method, self.url + path, body=data, headers=headers, **options)

    def request(self, method, path, body=None):
        """Send a request, and return the decoded answer. Raises ApiError if the server refuses."""
        response = self.open(method, path, body)
        answer = response.json() if "json" in response.headers.get("Content-Type", "") else response.data.decode()
        if response.status >= 400:
            raise ApiError(response.status, answer)
        return answer

    def get(self, kind, namespace, name):
        """The object, or None. The namespace of a kind that has none is ""."""
        return self._unless_missing("GET", path_of(kind, namespace, name))

    def list(self, kind, namespace="", labels=""):
        items = self.request("GET", f"{path_of(kind, namespace)}?{urlencode({'labelSelector': labels})}")["items"]
        return [{"apiVersion": kind.api_version, "kind": kind.kind, **item} for item in items]

    def list_metadata(self, kind):
        """The metadata of every object of a kind, as the server's watch cache has it.

        It is much quicker than `list` where the objects are large, because the server need not decode or send them.
        """
        response = self.open("GET", f"{path_of(kind)}?resourceVersion=0", accept=_METADATA_ONLY)
        if response.status >= 400:
            raise ApiError(response.status, response.data.decode())
        return [item["metadata"] for item in response.json()["items"] or ()]

    def create(self, kind, manifest):
        body = {"apiVersion": kind.api_version, "kind": kind.kind, **manifest}
        return self.request("POST", path_of(kind, manifest["metadata"].get("namespace", "default")), body)

    def patch(self, kind, namespace, name, patch, subresource=""):
        return self.request("PATCH", path_of(kind, namespace, name) + (subresource and f"/{subresource}"), patch)

    def delete(self, kind, namespace, name, propagation="Background", grace=None):
        """Delete an object, and return the server's answer, or None if there was no such object."""
        options = {"propagationPolicy": propagation, "gracePeriodSeconds": grace}
        return self._unless_missing("DELETE", path_of(kind, namespace, name), options)

    def _unless_missing(self, method, path, body=None):
        try:
            return self.request(method, path, body)
        except ApiError as error:
            if error.status != 404:
                raise
            return None
