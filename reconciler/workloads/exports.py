"""Reads a native manifest that stands for a live object, as one from `kubectl get -o yaml` does.

The object's later attempts are created from the manifest, so what held only for the live object is taken out.
"""

from contextlib import suppress

import orjson

from reconciler.model import objects
from reconciler.model.adoption import ADOPT_ANNOTATION, TRACKING_KEYS, Handover
from reconciler.model.objects import POD, Manifest, dig
from reconciler.model.phases import FINAL
from reconciler.model.runtimes import RUNTIME_ANNOTATION
from reconciler.specs.documents.native import PREEMPTIBLE_ANNOTATION
from reconciler.specs.names import as_text
from reconciler.workloads.adapter import Adapter
from reconciler.workloads.live import mapping, text

_STAMPED = {
    "labels": (
        objects.OWNER_LABEL,
        objects.JOB_LABEL,
        objects.RUN_LABEL,
        objects.ATTEMPT_LABEL,
        objects.BARE_POD_LABEL,
        objects.USER_LABEL,
    ),
    "annotations": (objects.STAMP_ANNOTATION, objects.MARK_ANNOTATION, objects.HALTED_ANNOTATION, RUNTIME_ANNOTATION),
}
"""What the reconciler writes on a workload that was submitted outside Git."""
_OF_A_BOUND_POD = ("nodeName", "ephemeralContainers")


def handover_of(value: Manifest, adapter: Adapter) -> Handover | None:
    """What a manifest says of the live object that it stands for, or None if it stands for none.

    The annotation's value `false` keeps a manifest with a UID from standing for one.
    """
    metadata = mapping(value.get("metadata"))
    annotations, uid = mapping(metadata.get("annotations")), text(metadata.get("uid"))
    stated = as_text(annotations.get(ADOPT_ANNOTATION, ""))
    if stated == "false" or not (uid or stated):
        return None
    return Handover(
        uid=uid,
        required=stated == "true",
        evictable=as_text(annotations.get(PREEMPTIBLE_ANNOTATION, "")) == "true",
        idle=adapter.is_suspended(value) or adapter.progress(value).phase in FINAL,
    )


def without_live_state(value: Manifest, adapter: Adapter) -> Manifest:
    """The manifest without another tool's tracking keys, a submission's stamp, or the node of a bare Pod."""
    metadata, is_submission = dict(value["metadata"]), _is_stamped_submission(value)
    for part, stamped in _STAMPED.items():
        dropped = {*TRACKING_KEYS, objects.KUBE_QUEUE_SUSPEND, *(stamped if is_submission else ())}
        if isinstance(metadata.get(part), dict):
            metadata[part] = {key: entry for key, entry in metadata[part].items() if key not in dropped}
    result = value | {"metadata": metadata}
    if adapter.kind == POD and isinstance(value.get("spec"), dict):
        result["spec"] = {key: entry for key, entry in value["spec"].items() if key not in _OF_A_BOUND_POD}
    return result


def _is_stamped_submission(value: Manifest) -> bool:
    """Whether the manifest has the stamp of a workload that the reconciler did not create.

    One that it did create is pinned to nodes and has its variables, so an export of that stays an error.
    """
    with suppress(orjson.JSONDecodeError):
        stamp = orjson.loads(text(dig(value, "metadata", "annotations", objects.STAMP_ANNOTATION)))
        return bool(dig(stamp, "uid"))
    return False
