"""A task's environment: a map of names to values, or Kubernetes' own list.

The models have Kubernetes' field names. A docstring on one of them would be published in the JSON Schema.
"""

import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Discriminator, Field, Tag, model_validator

from reconciler.model.objects import Manifest
from reconciler.specs.fields import Text
from reconciler.specs.problems import Problem, refuse
from reconciler.specs.validation import LIST, MAP, TEXT, Model

_NAME_RULE = 'is not the name of a variable. Write "NAME: value", with a space after the colon and no "="'


def _is_name(name: str) -> bool:
    return bool(re.fullmatch(r"[!-9;<>-~]+", name))


def _name(name: str) -> str:
    if not _is_name(name):
        raise ValueError(_NAME_RULE)
    return name


class Reference(Model):
    name: Text
    # Not strict: all of `env` arrives as the text that was typed.
    optional: bool | None = Field(None, strict=False)


class KeyReference(Reference):
    key: Text


class FieldReference(Model):
    field_path: str
    api_version: str | None = None


class ResourceReference(Model):
    resource: str
    container_name: str | None = None
    divisor: Text | None = None


class Source(Model):
    secret_key_ref: KeyReference | None = None
    config_map_key_ref: KeyReference | None = None
    field_ref: FieldReference | None = None
    resource_field_ref: ResourceReference | None = None

    @model_validator(mode="after")
    def _has_one(self) -> Self:
        if len(self.model_fields_set) != 1:
            raise ValueError("needs exactly one of secretKeyRef, configMapKeyRef, fieldRef and resourceFieldRef")
        return self


class Variable(Model):
    name: Annotated[Text, AfterValidator(_name)]
    value: Text | None = None
    value_from: Source | None = None

    @model_validator(mode="after")
    def _has_one(self) -> Self:
        if self.value and self.value_from:
            raise ValueError("has both value and valueFrom. Remove one")
        return self


class EnvFrom(Model):
    prefix: str | None = None
    secret_ref: Reference | None = None
    config_map_ref: Reference | None = None

    @model_validator(mode="after")
    def _has_one(self) -> Self:
        if (self.secret_ref is None) == (self.config_map_ref is None):
            raise ValueError("needs exactly one of secretRef and configMapRef")
        return self


def _names(env: dict[str, Any]) -> dict[str, Any]:
    refuse(Problem((name,), f"this key of env {_NAME_RULE}") for name in env if not _is_name(name))
    return env


_Value = Annotated[
    Annotated[Text, Tag(TEXT)] | Annotated[Source, Tag(MAP)],
    Discriminator(lambda value: MAP if isinstance(value, dict) else TEXT),
]
Env = Annotated[
    Annotated[dict[str, _Value], AfterValidator(_names), Tag(MAP)] | Annotated[list[Variable], Tag(LIST)],
    Discriminator(lambda value: LIST if isinstance(value, list) else MAP),
]


def as_manifest(part: Model) -> Manifest:
    """A model as Kubernetes spells it, without the fields that were left out."""
    return part.model_dump(by_alias=True, exclude_none=True)


def env_list(env: Env) -> list[Manifest]:
    """Either form of `env` as Kubernetes' list."""
    if isinstance(env, list):
        return [as_manifest(variable) for variable in env]
    return [
        {"name": name, "value": value} if isinstance(value, str) else {"name": name, "valueFrom": as_manifest(value)}
        for name, value in env.items()
    ]
