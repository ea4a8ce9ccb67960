"""Tells which documents are this product's, and of which kind, and gives each kind's JSON Schema.

A slip in `apiVersion` or `kind` must not make a spec read as someone else's file, for that would remove its job.
"""

import json
from difflib import SequenceMatcher

from reconciler.model.objects import Manifest, dig
from reconciler.specs.documents.flavor import FlavorDocument
from reconciler.specs.documents.job import JobDocument
from reconciler.specs.documents.queue import QueueDocument
from reconciler.specs.documents.reservation import ReservationDocument
from reconciler.specs.documents.settings import SettingsDocument
from reconciler.specs.documents.shared import ClusterDocument, SizeDocument, VolumeDocument
from reconciler.specs.fields import API_VERSION
from reconciler.specs.problems import Problem, closest, hint, quoted
from reconciler.specs.validation import Model

DOCUMENTS: dict[str, type[Model]] = {
    "Job": JobDocument,
    "Queue": QueueDocument,
    "Size": SizeDocument,
    "Volume": VolumeDocument,
    "Cluster": ClusterDocument,
    "Flavor": FlavorDocument,
    "Reservation": ReservationDocument,
}

_GROUP = API_VERSION.partition("/")[0]


def _is_near_group(text: str) -> bool:
    """Whether an API version or a key starts with this product's group, or with a misspelling of it."""
    group = text[:100].partition("/")[0].lower()
    return _GROUP in group or SequenceMatcher(None, group, _GROUP).ratio() >= 0.8


def mentions_product(manifest: Manifest) -> bool:
    """Whether a label or an annotation is one of this product's, or nearly."""
    maps = (dig(manifest, "metadata", part) for part in ("labels", "annotations"))
    return any(_is_near_group(str(key)) for keys in maps if isinstance(keys, dict) for key in keys)


def is_meant_as_spec(value: Manifest) -> bool:
    """Whether a document is one of this product's kinds, even with a wrong or missing `apiVersion`."""
    api_version, kind = value.get("apiVersion"), str(value.get("kind")).capitalize()
    if api_version == API_VERSION or _is_near_group(str(api_version)):
        return True
    if "." in str(api_version).partition("/")[0]:
        # Another project's group: Volcano, for one, has a Job and a Queue too.
        return False
    if dig(value, "spec", "queue") is not None and dig(value, "spec", "tasks") is not None:
        return True
    is_batch = str(api_version).lower().startswith("batch") or dig(value, "spec", "template") is not None
    return kind in DOCUMENTS and not is_batch and ("metadata" in value or "spec" in value)


def meant_kind(value: Manifest) -> str | None:
    """The kind that a spec states or nearly states, or None if it is near none."""
    kind = str(value.get("kind"))
    return kind if kind in DOCUMENTS else closest(kind, DOCUMENTS)


def kind_problem(value: Manifest) -> Problem:
    """The problem to report for a spec that has no `meant_kind`."""
    kind = value.get("kind")
    fault = f"unknown kind {quoted(kind)}" if isinstance(kind, str) else "kind is missing"
    return Problem(("kind",), f"{fault}. {hint(str(kind), DOCUMENTS)}")


def schemas() -> dict[str, str]:
    """The text of each JSON Schema by file name, for editors and linters. The models that check the specs make them."""
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return {
        f"{kind.lower()}.json": json.dumps(dialect | model.model_json_schema() | {"title": kind}, indent=2) + "\n"
        for kind, model in (DOCUMENTS | {"Settings": SettingsDocument}).items()
    }
