"""The `Api` of a real cluster, in plain JSON. The client library's typed models are slower, and refuse `cpu: 4`."""

from collections.abc import Generator

from reconciler.cluster.api import EventHandler, Listing, Propagation, Query, Rejected, Watch, ignoring
from reconciler.cluster.kubernetes.list_watch import Watcher, list_all
from reconciler.cluster.kubernetes.transport import RejectedFields, Transport, path_of, tidy
from reconciler.model.objects import Kind, Manifest, Ref, dig


class KubernetesApi:
    """Implements `Api` and `LogApi`, which document its methods, as requests to an API server."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._watchers: set[Watcher] = set()

    def list(self, query: Query) -> Listing:
        return list_all(self._transport, query)

    def watch(self, query: Query, since: str, handler: EventHandler, /) -> Watch:
        watcher = Watcher(self._transport, query, since, handler, self._watchers.discard)
        self._watchers.add(watcher)
        return watcher

    def get(self, ref: Ref) -> Manifest | None:
        with ignoring(404):
            return tidy(ref.kind, self._transport.call("GET", path_of(ref.kind, ref.namespace, ref.name), {}))
        return None

    def create(self, kind: Kind, manifest: Manifest, *, dry_run: bool = False) -> Manifest:
        path = path_of(kind, dig(manifest, "metadata", "namespace") or "")
        # The admission policy in `deploy/` knows this product's creates by their field manager.
        parameters = {
            "fieldManager": "gitops-reconciler",
            "fieldValidation": "Strict",
            "dryRun": "All" if dry_run else "",
        }
        return tidy(kind, self._transport.call("POST", path, parameters, manifest))

    def patch(self, ref: Ref, patch: Manifest) -> Manifest:
        expected = {key: value for key, value in (("uid", ref.uid), ("resourceVersion", ref.version)) if value}
        body = patch | {"metadata": patch.get("metadata", {}) | expected}
        path = path_of(ref.kind, ref.namespace, ref.name) + ("/status" if patch.keys() == {"status"} else "")
        try:
            return tidy(ref.kind, self._transport.call("PATCH", path, {}, body))
        except RejectedFields as error:
            # The server takes another UID for an attempt to change an immutable field.
            if "metadata.uid" in error.fields:
                raise Rejected(409, f'{ref.kind.kind} "{ref.name}" has been replaced by another of that name') from None
            raise

    def delete(
        self, ref: Ref, propagation: Propagation, *, force: bool = False, if_unchanged: bool = False
    ) -> Manifest | None:
        expected = {"uid": ref.uid, "resourceVersion": ref.version if if_unchanged else ""}
        options = {
            "propagationPolicy": propagation,
            "preconditions": {key: value for key, value in expected.items() if value} or None,
            "gracePeriodSeconds": 0 if force else None,
        }
        with ignoring(404):
            answer = self._transport.call("DELETE", path_of(ref.kind, ref.namespace, ref.name), {}, options)
            if _is_kept(answer):
                return tidy(ref.kind, answer)
        return None

    def log(
        self, pod: Ref, container: str, *, follow: bool, tail: int | None, since: str
    ) -> Generator[bytes, None, None]:
        parameters = {
            "container": container,
            "timestamps": "true",
            "follow": "true" if follow else "",
            "tailLines": "" if tail is None else str(tail),
            "sinceTime": since,
        }
        response = self._transport.stream(path_of(pod.kind, pod.namespace, pod.name) + "/log", parameters)
        try:
            yield b""
            yield from self._transport.chunks(response)
        finally:
            response.close()
            response.release_conn()

    def close(self) -> None:
        for watcher in self._watchers.copy():
            watcher.close()
        self._transport.close()


def _is_kept(answer: Manifest) -> bool:
    """True if the answer to a delete is an object that still exists.

    Some kinds return the object even if it is gone.
    """
    meta = answer.get("metadata") or {}
    held = meta.get("finalizers") or meta.get("deletionGracePeriodSeconds") or dig(answer, "spec", "finalizers")
    return bool(meta.get("deletionTimestamp") and held)
