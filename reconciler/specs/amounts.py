"""Checks the resource quantities in specs. They are kept as typed, so that a rendered object reads like its spec."""

from collections.abc import Iterator
from typing import Annotated, Any

import orjson
from pydantic import BeforeValidator, Field, WithJsonSchema

from reconciler.model.money import MAX_PRICE
from reconciler.model.quantities import UNIT, is_bytes, is_extended, parse_quantity
from reconciler.specs.names import is_key
from reconciler.specs.problems import Problem, hint, quoted, refuse

_STANDARD = ("cpu", "memory", "ephemeral-storage")
_LARGEST = (2**63 - 1) * UNIT


def _quantity(resource: str, value: object, divisible: bool = False) -> str:
    """The amount as text. Raises ValueError if it is no quantity, or is surely not what was meant."""
    text = str(value).strip() if isinstance(value, str | int | float) else ""
    try:
        amount = parse_quantity(text)
    except ValueError:
        count = "2" if is_extended(resource) else "2 or 500m"
        example = "512Mi or 64Gi" if is_bytes(resource) else count
        raise ValueError(f"{quoted(text) if text else 'value'} is not a quantity. Write it like {example}") from None
    if text.startswith("-"):
        raise ValueError(f'"{text}" is negative. Write 0 or more')
    if amount > _LARGEST:
        raise ValueError(f'"{text}" is more than Kubernetes can count. Write a smaller amount')
    # The API server itself prints 0.1Gi as 107374182400m, so only a small amount is taken for the slip.
    if is_bytes(resource) and text.endswith("m") and 0 < amount < 2**20 * UNIT:
        raise ValueError(f'"{text}" is {amount / UNIT:g} bytes. Did you mean "{text[:-1]}Mi"?')
    if is_bytes(resource) and text[-1].isdigit() and 0 < amount < 2**20 * UNIT:
        raise ValueError(f'"{text}" is in bytes. Did you mean "{text}{"Gi" if amount < 1024 * UNIT else "Mi"}"?')
    if is_extended(resource) and amount % UNIT and not divisible:
        raise ValueError(f'"{text}" is not a whole number. A device cannot be split')
    return text


def _name_fault(resource: str) -> str | None:
    """What is wrong with the name of a resource, or None."""
    if is_key(resource) and (resource in _STANDARD or is_extended(resource) or resource.startswith("hugepages-")):
        return None
    if resource in ("requests", "limits"):
        return f"{resource} has no place here. Give the amounts directly, like {{cpu: 2, memory: 8Gi}}"
    word = "nvidia.com/gpu" if "gpu" in resource.lower() else resource
    return f"unknown resource {quoted(resource)}. {hint(word, (*_STANDARD, 'nvidia.com/gpu'))}"


def _problems(amounts: dict[str, Any], divisible: bool = False) -> Iterator[Problem]:
    for resource, value in amounts.items():
        if fault := _name_fault(resource):
            yield Problem((resource,), fault)
            continue
        try:
            _quantity(resource, value, divisible)
        except ValueError as cause:
            yield Problem((resource,), f"{resource} {cause}")


def _amounts(amounts: Any, divisible: bool = False) -> Any:
    """A map of amounts with each as text. What is no map is left for pydantic to refuse."""
    if not isinstance(amounts, dict):
        return amounts
    refuse(_problems({str(resource): value for resource, value in amounts.items()}, divisible))
    return {resource: str(value).strip() for resource, value in amounts.items()}


def parse_total(text: object) -> dict[str, str]:
    """The amounts in a JSON map, as an annotation holds them. Raises ValueError."""
    try:
        amounts = orjson.loads(str(text))
    except ValueError:
        amounts = None
    if not isinstance(amounts, dict) or not amounts:
        raise ValueError("""must be a JSON map in quotes, like '{"cpu": 8, "memory": "32Gi"}'""")
    if problem := next(_problems(amounts), None):
        raise ValueError(f"is not valid: {problem.message}")
    return {resource: str(value) for resource, value in amounts.items()}


def _prices(prices: Any) -> Any:
    """A map of prices whose resources are known. What is no map is left for pydantic to refuse."""
    if isinstance(prices, dict):
        refuse(Problem((str(name),), fault) for name in prices if (fault := _name_fault(str(name))))
    return prices


def _without_nulls(amounts: Any) -> Any:
    return {key: value for key, value in amounts.items() if value is not None} if isinstance(amounts, dict) else amounts


_SCHEMA = WithJsonSchema({"type": ["string", "number"]})

Amounts = Annotated[dict[str, Annotated[str, _SCHEMA]], BeforeValidator(lambda value: _amounts(value))]
"""An amount of each resource, by name."""
Hours = Annotated[dict[str, Annotated[str, _SCHEMA]], BeforeValidator(lambda value: _amounts(value, divisible=True))]
"""Resource-hours, in which a device may be split."""
Prices = Annotated[dict[str, Annotated[float, Field(ge=0, le=MAX_PRICE)]], BeforeValidator(_prices)]
"""What one unit of each resource costs for an hour. Bytes count in GiB."""
PatchAmounts = Annotated[Amounts, BeforeValidator(_without_nulls)]
"""In a patch, null takes an amount away."""
Bytes = Annotated[str, BeforeValidator(lambda value: _quantity("memory", value)), _SCHEMA]
