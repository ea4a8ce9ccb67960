"""A simulated cluster's starting state, from what `kubectl get ... -o yaml` or `-o json` prints.

Every field that the simulation reads is checked here, where the file and the place can still be named.
"""

import codecs
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import orjson
import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from reconciler.model.errors import UsageError
from reconciler.model.objects import LIMIT_RANGE, NODE, POD, RUNTIME_CLASS, Manifest, dig
from reconciler.model.quantities import Resources
from reconciler.model.specs import MAX_FILE_BYTES
from reconciler.specs.yaml.reading import read
from reconciler.workloads.shapes import rules_of

_ADVICE = "Make it with: kubectl get nodes,pods,limitranges,runtimeclasses -A -o json"
_Name = Annotated[str, Field(min_length=1)]


class _Part(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, defer_build=True)


class _Metadata(_Part):
    name: _Name
    namespace: str = ""
    uid: str = ""
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None
    finalizers: list[str] | None = None
    owner_references: list[dict[str, Any]] | None = None


class _Object(_Part):
    api_version: _Name
    kind: _Name
    metadata: _Metadata


class _Taint(_Part):
    key: str
    effect: str
    value: str | None = None


class _Condition(_Part):
    type: str
    status: str


class _NodeSpec(_Part):
    taints: list[_Taint] | None = None


class _Status(_Part):
    phase: str | None = None
    allocatable: Resources | None = None
    conditions: list[_Condition] | None = None


class _Node(_Object):
    spec: _NodeSpec | None = None
    status: _Status | None = None


class _Requirements(_Part):
    requests: Resources | None = None
    limits: Resources | None = None


class _Container(_Part):
    resources: _Requirements | None = None


class _Scheduling(_Part):
    node_selector: dict[str, str] | None = None
    tolerations: list[dict[str, str | int | None]] | None = None


class _PodSpec(_Scheduling):
    containers: list[_Container]
    init_containers: list[_Container] | None = None
    resources: _Requirements | None = None
    overhead: Resources | None = None
    node_name: str | None = None
    runtime_class_name: str | None = None


class _Pod(_Object):
    spec: _PodSpec
    status: _Status | None = None


class _Limit(_Part):
    min: Resources | None = None
    max: Resources | None = None
    default: Resources | None = None
    default_request: Resources | None = None


class _Limits(_Part):
    limits: list[_Limit] | None = None


class _LimitRange(_Object):
    spec: _Limits | None = None


class _Overhead(_Part):
    pod_fixed: Resources | None = None


class _RuntimeClass(_Object):
    overhead: _Overhead | None = None
    scheduling: _Scheduling | None = None


_MODELS: dict[str, type[_Object]] = {
    NODE.kind: _Node,
    POD.kind: _Pod,
    LIMIT_RANGE.kind: _LimitRange,
    RUNTIME_CLASS.kind: _RuntimeClass,
}


def load_state(path: Path) -> list[Manifest]:
    documents = [document for document in _documents(path) if document is not None]
    if not documents:
        raise UsageError(f"{path}: the state file holds no Kubernetes object. {_ADVICE}")
    items = (item for document in documents for item in _items(document))
    return [_checked(item, f"{path}: object {number}") for number, item in enumerate(items, 1)]


def _documents(path: Path) -> list[Any]:
    try:
        data = path.read_bytes()
        # Windows PowerShell saves a redirect as UTF-16.
        text = data.decode("utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
    except OSError as error:
        raise UsageError(f"{path}: cannot read the state file: {error.strerror}. {_ADVICE}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path}: the state file is not UTF-8 or UTF-16 text. {_ADVICE}") from None
    try:
        return [orjson.loads(text)]
    except orjson.JSONDecodeError as error:
        if path.suffix.lower() == ".json":
            raise UsageError(f"{path}:{error.lineno}: not valid JSON: {error.msg}. {_ADVICE}") from None
    if len(data) > MAX_FILE_BYTES:
        return _large_yaml(path, text)
    reading = read(str(path), data)
    if reading.errors:
        first = reading.errors[0]
        raise UsageError(f"{path}:{first.line}: {first.message}")
    return [document.value for document in reading.documents]


def _large_yaml(path: Path, text: str) -> list[Any]:
    """A big cluster's state is beyond the limits of the reader of specs."""
    try:
        documents = list(yaml.load_all(text, yaml.CSafeLoader))
        # Passing through JSON turns unquoted timestamps back into text.
        plain: list[Any] = orjson.loads(
            orjson.dumps(documents, option=orjson.OPT_NON_STR_KEYS | orjson.OPT_NAIVE_UTC | orjson.OPT_UTC_Z)
        )
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise UsageError(f"{path}:{line}: not valid YAML: {error.problem}. {_ADVICE}") from None
    except (yaml.YAMLError, ValueError, TypeError, RecursionError):
        raise UsageError(f"{path}: the state file holds YAML that is not plain data. {_ADVICE}") from None
    return plain


def _items(document: Any) -> Iterator[Any]:
    kind = str(dig(document, "kind"))
    items = dig(document, "items") or [] if kind.endswith("List") else document
    for item in items if isinstance(items, list) else [items]:
        # The API's own NodeList and PodList leave the kind off their items.
        typed = kind.endswith("List") and kind != "List" and isinstance(item, dict)
        yield {"apiVersion": document.get("apiVersion"), "kind": kind.removesuffix("List")} | item if typed else item


def _checked(item: Any, place: str) -> Manifest:
    if not isinstance(item, dict):
        raise UsageError(f"{place} is not a Kubernetes object. {_ADVICE}")
    kind = str(item.get("kind", "no kind"))
    place += f" ({kind} {name})" if (name := dig(item, "metadata", "name")) else f" ({kind})"
    try:
        _MODELS.get(kind, _Object).model_validate(item)
    except ValidationError as error:
        first = error.errors()[0]
        cause = "it must be a map" if first["type"] == "model_type" else first["msg"].removeprefix("Value error, ")
        raise UsageError(f"{place}: {'.'.join(map(str, first['loc']))}: {cause}") from None
    if kind == POD.kind:
        try:
            hash(rules_of(item["spec"]))
        except (AttributeError, KeyError, TypeError):
            raise UsageError(f"{place}: spec.affinity: each requirement needs a key and an operator") from None
    if kind in (POD.kind, LIMIT_RANGE.kind) and not item["metadata"].get("namespace"):
        return item | {"metadata": item["metadata"] | {"namespace": "default"}}
    return item
