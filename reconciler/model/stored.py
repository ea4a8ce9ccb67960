"""Model values as JSON data, for the status branch and for annotations.

Keys are the field names in camel case, and defaults are left out. So the name and the default of a stored field are
part of the storage format: add fields freely, and change none without a migration.
"""

from functools import cache
from typing import Any, TypeVar

from pydantic import ConfigDict, TypeAdapter, ValidationError
from pydantic.alias_generators import to_camel

T = TypeVar("T")


@cache
def _adapter(cls: type) -> TypeAdapter[Any]:
    # pydantic takes no configuration for a bare dataclass, but hands a list's down to its items.
    return TypeAdapter(list[cls], config=ConfigDict(alias_generator=to_camel))  # type: ignore[valid-type]


def dump(value: object) -> dict[str, Any]:
    """A model value as JSON data, without the fields that have their default."""
    cls: type = type(value)
    data: dict[str, Any] = _adapter(cls).dump_python([value], mode="json", by_alias=True, exclude_defaults=True)[0]
    return data


def load(cls: type[T], data: object) -> T:
    """The model value for JSON data that `dump` gave. Raises ValueError, naming the first field that is wrong."""
    key: type = cls
    try:
        value: T = _adapter(key).validate_python([data])[0]
    except ValidationError as error:
        first = error.errors()[0]
        raise ValueError(f"{'.'.join(map(str, first['loc'][1:])) or 'the document'}: {first['msg']}") from None
    return value
