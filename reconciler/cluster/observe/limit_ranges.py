"""Reads LimitRanges, and joins those of each namespace."""

from collections.abc import Mapping
from functools import reduce

from reconciler.model.limit_ranges import Bounds, LimitRange
from reconciler.model.objects import Manifest, dig
from reconciler.model.pods import Amounts, amounts
from reconciler.model.quantities import parse_resources


def limit_range_view(manifest: Manifest) -> LimitRange:
    return reduce(LimitRange.joined, map(_item, dig(manifest, "spec", "limits") or ()), LimitRange())


def by_namespace(limit_ranges: Mapping[tuple[str, str], LimitRange]) -> dict[str, LimitRange]:
    """Returns the LimitRanges of each namespace as one, given each by its namespace and name."""
    joined: dict[str, LimitRange] = {}
    for (namespace, _), each in limit_ranges.items():
        joined[namespace] = joined.get(namespace, LimitRange()).joined(each)
    return joined


def _item(item: Manifest) -> LimitRange:
    """Returns one entry of a LimitRange, with the defaults that the API server derives from its bounds."""

    def last_of(*fields: str) -> Amounts:
        return amounts({name: n for field in fields for name, n in parse_resources(item.get(field)).items()})

    bounds = Bounds(last_of("min"), last_of("max"), last_of("maxLimitRequestRatio"))
    if item.get("type") == "Container":
        return LimitRange(last_of("min", "max", "default", "defaultRequest"), last_of("max", "default"), bounds)
    return LimitRange(pod=bounds) if item.get("type") == "Pod" else LimitRange()
