"""Prices, and what resource-hours come to at them. Money is a fraction until it is shown, so that sums are exact."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from reconciler.model.quantities import UNIT, Resources, is_accelerator, is_bytes
from reconciler.model.times import HOUR

Prices = Mapping[str, float]
"""What one unit of each resource costs for an hour. Bytes count in GiB."""
MAX_PRICE = 1_000_000_000


@dataclass(frozen=True, slots=True)
class PriceList:
    """The prices that were in force when an attempt started. It is stored in the attempt's stamp, and in its record."""

    general: Prices = field(default_factory=dict)
    """Those of its cluster, and over them those of the flavor that it was started in."""
    flavors: Mapping[str, Prices] = field(default_factory=dict)
    """If it was started in no flavor, the prices of each one that its nodes may turn out to be of."""

    def of(self, flavor: str) -> Prices:
        """The prices for an attempt that is charged to this flavor."""
        return {**self.general, **self.flavors[flavor]} if flavor in self.flavors else self.general


class Cost(NamedTuple):
    """What some use comes to in money."""

    amount: Fraction | None = None
    """None if none of it has a price, which is not the same as a price of 0."""
    is_whole: bool = False
    """False if accelerators, or all of an attempt, had no price. An accelerator's price may cover its CPUs."""


def cost_of(used: Resources, prices: Prices) -> Cost:
    """The cost of one attempt's use, which is in thousandths times seconds."""
    parts = [amount * _rate(name, prices[name]) for name, amount in used.items() if amount and name in prices]
    return Cost(sum(parts, Fraction()) if parts else None, is_priced(used, prices))


def is_priced(requests: Resources, prices: Prices) -> bool:
    """Whether some of the resources have a price, and every accelerator among them has."""
    held = [name for name, amount in requests.items() if amount]
    return any(name in prices for name in held) and all(name in prices for name in held if is_accelerator(name))


def total_cost(costs: Iterable[Cost]) -> Cost:
    """The sum, which is whole if each part is."""
    parts = list(costs)
    amounts = [each.amount for each in parts if each.amount is not None]
    return Cost(sum(amounts, Fraction()), all(each.is_whole for each in parts)) if amounts else Cost()


@lru_cache(maxsize=1024)
def _rate(resource: str, price: float) -> Fraction:
    """The price of a thousandth for a second. It is read from the decimal that was typed, so 0.1 is a tenth."""
    return Fraction(str(price)) / (UNIT * HOUR * (2**30 if is_bytes(resource) else 1))
