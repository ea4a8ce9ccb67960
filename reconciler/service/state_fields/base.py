"""What the models of all kinds in a state file are built on."""

from difflib import get_close_matches
from functools import lru_cache
from typing import Annotated, Any

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    model_validator,
)
from pydantic.alias_generators import to_camel

from reconciler.specs.problems import quoted

Name = Annotated[str, Field(min_length=1)]


class Part(BaseModel):
    """The base of all models, which let through every field that they do not name."""

    model_config = ConfigDict(alias_generator=to_camel, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _has_no_misspelling(cls, value: Any) -> Any:
        """Refuse a field that is nearly one which is left out, since the simulation would go on without it."""
        if isinstance(value, dict):
            for key, meant in _near_misses(cls, tuple(value)):
                raise ValueError(f'{quoted(key)} is no field. Did you mean "{meant}"?')
        return value


@lru_cache(maxsize=1024)
def _near_misses(model: type[Part], keys: tuple[str, ...]) -> list[tuple[str, str]]:
    """Each key that the model does not name, with the missing field that it is a misspelling of."""
    known = [field.alias or name for name, field in model.model_fields.items()]
    missing = {name.lower(): name for name in known if name not in keys}
    others = (key for key in keys if key not in known)
    return [(key, missing[near]) for key in others for near in get_close_matches(key[:99].lower(), missing, 1, 0.88)]


class _Owner(Part):
    uid: str


class _Metadata(Part):
    name: Name
    namespace: str = ""
    uid: str = ""
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None
    finalizers: list[str] | None = None
    owner_references: list[_Owner] | None = None


class StateObject(Part):
    """The fields that an object of any kind must have."""

    api_version: Name
    kind: Name
    metadata: _Metadata
