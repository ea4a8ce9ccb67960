"""The base of every document, and pydantic's errors as plain sentences.

A sentence is built from the path and the kind of error. It quotes the value only for a fixed set of choices, because
any other value may be a secret.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic.alias_generators import to_camel
from pydantic_core import ErrorDetails

from reconciler.specs.problems import Invalid, Path, Problem, below, closest, hint, quoted

LIST, MAP, TEXT = "<list>", "<map>", "<text>"
"""Tags for the forms of a field that has several. pydantic puts them in paths, where they are not wanted."""

_SENTENCES = {
    "missing": "is missing. Add it",
    "string_too_short": "must not be empty",
    "too_short": "must not be empty",
    "float_type": "must be a number, with no quotes",
    "greater_than": "must be more than {gt}",
    "too_long": "must have at most {max_length} items",
    "int_type": "must be a whole number, with no quotes",
    "bool_type": "must be true or false",
    "bool_parsing": "must be true or false",
    "list_type": "must be a list, like [a, b]",
    "dict_type": "must be a map, like {key: value}",
    "model_type": "must be a map, like {key: value}",
    "greater_than_equal": "must be at least {ge}",
    "less_than_equal": "must be at most {le}",
}


@dataclass(frozen=True, slots=True)
class _Unknown:
    """Stands in for the value of an unknown field, to carry the known names into its error."""

    known: tuple[str, ...]


class Model(BaseModel):
    """The base of every document and of its parts. It is strict, and refuses unknown fields with a suggestion."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, alias_generator=to_camel, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _sort_fields(cls, value: Any) -> Any:
        """Drop the fields that have no value, and mark the unknown ones."""
        if not isinstance(value, dict):
            return value
        known = _field_names(cls)
        # As in Kubernetes, a field with no value counts as left out.
        fields = {key: item for key, item in value.items() if key in known and item is not None}
        return fields | {key: _Unknown(known) for key in value if key not in known and not cls.tolerates(key)}

    @classmethod
    def tolerates(cls, key: str) -> bool:
        """Whether a field that the model does not name is let through."""
        return False


class Partial(Model):
    """The fields that this product reads of a Kubernetes type. The API server judges the others."""

    model_config = ConfigDict(extra="ignore")

    @classmethod
    def tolerates(cls, key: str) -> bool:
        return True


M = TypeVar("M", bound=Model)


@cache
def _field_names(model: type[Model]) -> tuple[str, ...]:
    return tuple(field.alias or name for name, field in model.model_fields.items())


def validate(model: type[M], value: object) -> tuple[M | None, list[Problem]]:
    """The value as an instance of the model, or None and its problems.

    A field that is misspelt is reported as unknown, and not also as missing.
    """
    try:
        return model.model_validate(value), []
    except ValidationError as failure:
        errors = failure.errors(include_url=False)
    misspelt = {
        (*e["loc"][:-1], closest(str(e["loc"][-1]), e["input"].known))
        for e in errors
        if isinstance(e["input"], _Unknown)
    }
    return None, [p for e in errors if e["type"] != "missing" or e["loc"] not in misspelt for p in _explain(e)]


def validated(model: type[M], value: object) -> M:
    """The value as an instance of the model. Raises Invalid."""
    parsed, problems = validate(model, value)
    if parsed is None:
        raise Invalid(problems)
    return parsed


def _explain(error: ErrorDetails) -> Iterator[Problem]:
    """One of pydantic's errors as problems."""
    path = tuple(part for part in error["loc"] if part not in (LIST, MAP, TEXT, "[key]"))
    context, value = error.get("ctx", {}), error["input"]
    if isinstance(value, _Unknown):
        yield unknown_field(path, value.known)
    elif isinstance(cause := context.get("error"), Invalid):
        yield from below(path, cause.problems)
    elif cause is not None:
        yield Problem(path, f"{subject_of(path)} {cause}")
    elif error["type"] == "string_type":
        yield Problem(path, f"{subject_of(path)} {must_be_text(value, path)}")
    elif error["type"] == "literal_error":
        word = value if isinstance(value, str) else ""
        advice = hint(word, re.findall(r"'([^']+)'", context["expected"]))
        yield Problem(path, f"{subject_of(path)} cannot be {quoted(word) if word else 'that'}. {advice}")
    else:
        sentence = _SENTENCES.get(error["type"], "is not valid here")
        for name, bound in context.items():
            sentence = sentence.replace(f"{{{name}}}", str(bound))
        yield Problem(path, f"{subject_of(path)} {sentence}")


def unknown_field(path: Path, known: Collection[str]) -> Problem:
    """The problem of a key that has no place there. Within `env` it is not shown, as `{secret}` reads as a key."""
    key = str(path[-1])
    if "env" not in path[:-1]:
        return Problem(path, f"unknown field {shown_key(key)}. {hint(key, known)}")
    return Problem(path, f"unknown field within env. Put a value with braces or commas in quotes. {hint(key, known)}")


def must_be_text(value: object, path: Path = ()) -> str:
    """The rest of the sentence for a value that is no text. Only a program's own words are likely to lack quotes."""
    if not isinstance(value, dict | list):
        return "must be text. Put a number, yes or no in quotes"
    fault = f"must be text, and this is a {'map' if isinstance(value, dict) else 'list'}"
    if {"command", "args", "env", "annotations", "data"}.isdisjoint(path):
        return f"{fault}. Give one value, or check the indentation"
    return f"{fault}. If it is text that holds ': ' or brackets, put it in quotes"


def shown_key(key: str | int) -> str:
    """A key in quotes, for a message.

    `TOKEN=secret` and `{TOKEN:secret}` read as keys, so only the part that looks like a name is shown.
    """
    return quoted(re.sub(r"(?s)[=:\s].*", "…", str(key)))


def subject_of(path: Path) -> str:
    """What a message calls the value at a path, like `item 2 of tasks`."""
    if not path:
        return "the document"
    if isinstance(path[-1], int):
        return f"item {path[-1] + 1} of {subject_of(path[:-1])}"
    return shown_key(path[-1])[1:-1]
