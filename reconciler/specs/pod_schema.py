"""Checks field names and types against Kubernetes' own schema as the `kubernetes-validate` package ships it.

jsonschema is slow to import and to run. So it sees only an outline: the fields that this product's models do not check,
with a blank of the same type for each value. Most pods have no outline, a backlog has few different ones, and no value
can reach a message. Fields may be left out, since patches and operators' templates rely on that.
"""

import json
from collections.abc import Iterator
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reconciler.model.objects import Manifest
from reconciler.specs.problems import Problem
from reconciler.specs.validation import must_be_text, subject_of, unknown_field

if TYPE_CHECKING:
    from jsonschema import Draft202012Validator, ValidationError

_CONTAINER = dict.fromkeys(("name", "image", "command", "args", "resources"), True) | {
    "env": {"name": True, "value": True},
    "volumeMounts": {"name": True, "mountPath": True},
}
_POD = {
    "metadata": {"labels": True, "annotations": True},
    "spec": dict.fromkeys(("restartPolicy", "nodeSelector", "tolerations", "terminationGracePeriodSeconds"), True)
    | {"containers": _CONTAINER, "initContainers": _CONTAINER, "affinity": {"nodeAffinity": True}},
}
"""The fields of a pod template that this product's models check, in the form that `_outline` takes."""
_JOB_SPEC = dict.fromkeys(("template", "parallelism", "completions", "completionMode", "backoffLimit"), True)
_TYPES = {
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "array": "a list, like [a, b]",
    "object": "a map, like {key: value}",
}


def pod_schema_problems(pod: object) -> list[Problem]:
    """The unknown fields and wrong types in a pod template, whole or in part, that `PodTemplate` has passed."""
    return _problems("io.k8s.api.core.v1.PodTemplateSpec", _outline(pod, _POD))


def job_schema_problems(spec: object) -> list[Problem]:
    """The unknown fields and wrong types in the spec of a batch Job, less its template and its counts."""
    return _problems("io.k8s.api.batch.v1.JobSpec", _outline(spec, _JOB_SPEC))


def claim_schema_problems(kind: str, spec: object) -> list[Problem]:
    """The unknown fields and wrong types in the spec of a ResourceClaim or of a ResourceClaimTemplate."""
    return _problems(f"io.k8s.api.resource.v1.{kind}Spec", _outline(spec, {}))


def _outline(value: Any, checked: Any) -> Any:
    """The value without its checked fields and with a blank for each scalar, or None if nothing is left.

    `checked` is a tree of field names, with True for what a model checks in full.
    """
    if isinstance(value, dict):
        fields = {}
        for key, item in value.items():
            below = checked.get(key, {})
            if below is not True and ((outline := _outline(item, below)) is not None or not below):
                fields[str(key)] = outline
        return fields or (None if checked else {})
    if isinstance(value, list):
        items = [_outline(item, checked) for item in value]
        return items if any(items) or not checked else None
    if isinstance(value, float):
        return 0 if value.is_integer() else 0.5
    if isinstance(value, int):
        return type(value)()
    return None if value is None else ""


def _problems(definition: str, outline: object) -> list[Problem]:
    return [] if outline is None else list(_judge(definition, json.dumps(outline)))


@lru_cache(maxsize=1024)
def _judge(definition: str, outline: str) -> tuple[Problem, ...]:
    """The problems of an outline, which is given as JSON so that the result can be cached."""
    errors = _validator(definition).iter_errors(json.loads(outline))
    # As in Kubernetes, a field with no value counts as left out.
    return tuple(problem for error in errors if error.instance is not None for problem in _explain(error))


def _explain(error: "ValidationError") -> Iterator[Problem]:
    path = tuple(error.absolute_path)
    schema: Any = error.schema
    instance: Any = error.instance
    if error.validator == "additionalProperties":
        known = schema["properties"]
        for key in instance:
            if key not in known:
                yield unknown_field((*path, key), known)
    else:
        expected = " or ".join(_TYPES[name] for name in schema["type"] if name != "null")
        fault = must_be_text(instance, path) if expected == "text" else f"must be {expected}"
        yield Problem(path, f"{subject_of(path)} {fault}")


@cache
def _validator(definition: str) -> "Draft202012Validator":
    from jsonschema import Draft202012Validator

    definitions = _newest_definitions()
    return Draft202012Validator(_names_and_types(definitions[definition], definitions))


def _newest_definitions() -> Manifest:
    """The schemas of the newest Kubernetes release, so that no field is refused that some cluster knows.

    They are read as files, because the package itself is slow to import.
    """
    package = find_spec("kubernetes_validate")
    assert package and package.origin
    releases = (Path(package.origin).parent / "kubernetes-json-schema").glob("v*-local")
    newest = max(releases, key=lambda folder: [int(part) for part in folder.name[1:].partition("-")[0].split(".")])
    definitions: Manifest = json.loads((newest / "_definitions.json").read_bytes())["$defs"]
    return definitions


def _names_and_types(schema: Manifest, definitions: Manifest) -> Manifest:
    """A schema with its references resolved, closed to unknown fields, and with no rule that needs a value."""
    if "$ref" in schema:
        return _names_and_types(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    stated = [form["type"] for form in schema.get("oneOf", [schema]) if "type" in form]
    types = [name for each in stated for name in ([each] if isinstance(each, str) else each)]
    kept: Manifest = {"type": list(dict.fromkeys(types))} if types else {}
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            kept[key] = _names_and_types(schema[key], definitions)
    if "properties" in schema:
        kept["properties"] = {name: _names_and_types(each, definitions) for name, each in schema["properties"].items()}
        kept["additionalProperties"] = False
    return kept
