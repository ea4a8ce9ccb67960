"""The prices that an attempt is given as it starts. They go in its stamp, so no later change of price reaches it."""

from collections.abc import Collection

from reconciler.model.money import PriceList, Prices
from reconciler.model.quantities import Resources, is_accelerator
from reconciler.planning.policy import Policy

_OF_ANY_POD = ("cpu", "memory", "ephemeral-storage")
"""What an attempt may come to hold although it starts without, as when a webhook adds a container."""


def prices_in_force(policy: Policy, cluster: str, flavor: str, requests: Resources) -> PriceList | None:
    """The prices for an attempt that starts now, in a flavor or in none. None if nothing has a price."""
    declared, resources = policy.clusters.get(cluster), {*requests, *_OF_ANY_POD}
    general = _only(resources, policy.cluster_prices.get(declared.name, {}) if declared else {})
    flavors = {}
    if flavor in policy.flavors:
        general |= _only(resources, policy.flavors[flavor].prices)
    elif any(map(is_accelerator, requests)):
        found = ((name, _only(resources, each.prices)) for name, each in sorted(policy.flavors.items()))
        flavors = {name: prices for name, prices in found if prices}
    return PriceList(general, flavors) if general or flavors else None


def has_prices(policy: Policy) -> bool:
    """Whether any Flavor or Cluster states a price."""
    return bool(policy.cluster_prices) or any(each.prices for each in policy.flavors.values())


def _only(resources: Collection[str], prices: Prices) -> dict[str, float]:
    return {name: prices[name] for name in sorted(prices) if name in resources}
