"""Money in reports. Each figure is rounded once, from an exact sum. Prices name no currency, so neither does this."""

from fractions import Fraction
from typing import Annotated

from pydantic import Field
from typing_extensions import TypedDict

from reconciler.model.money import Cost


class CostJson(TypedDict):
    """An amount of money."""

    amount: Annotated[float, Field(ge=0)] | None
    """Null if nothing has a price."""
    complete: bool
    """False if an attempt, or its accelerators, have no price. The amount then leaves those out."""


def cost_json(cost: Cost | None) -> CostJson | None:
    return None if cost is None else {"amount": money_number(cost.amount), "complete": cost.is_whole}


def money_number(amount: Fraction | None) -> float | None:
    """An amount to four decimals, as resource-hours are."""
    return None if amount is None else _rounded(amount, 10_000) / 10_000


def money_text(amount: Fraction) -> str:
    """An amount to two decimals. One that is too small for those does not read as free."""
    cents = _rounded(amount, 100)
    return "<0.01" if amount and not cents else f"{cents // 100:,}.{cents % 100:02}"


def cost_text(cost: Cost) -> str:
    """A cost for a sentence: `40.00`, `40.00 and more that has no price`, or `no price`."""
    if cost.amount is None:
        return "no price"
    return money_text(cost.amount) + ("" if cost.is_whole else " and more that has no price")


def priced_at(cost: Cost | None) -> str:
    """What follows resource-hours in a sentence. It is empty where there are no prices at all."""
    if cost is None:
        return ""
    return " (no price)" if cost.amount is None else f" (priced at {cost_text(cost)})"


def _rounded(amount: Fraction, parts: int) -> int:
    """The nearest number of such parts of one. A half goes up, as on a bill."""
    return int(amount * parts + Fraction(1, 2))
