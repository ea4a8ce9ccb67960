"""Kubernetes quantities as whole thousandths, so that sums and comparisons are exact.

The API server rounds every resource amount up to a thousandth, so nothing it would keep is lost.
"""

import math
import re
from collections.abc import Iterable, Mapping
from fractions import Fraction
from functools import lru_cache
from typing import Annotated

from pydantic import BeforeValidator, PlainSerializer

UNIT = 1000
"""The amount that stands for one CPU, one byte or one GPU."""
SELECTION = "#"
"""What marks a resource that only placement counts: the devices that a claim selects. A hash follows it."""

_BINARY = {suffix: 1024**power for power, suffix in enumerate(("Ki", "Mi", "Gi", "Ti", "Pi", "Ei"), 1)}
_DECIMAL = {suffix: 1000**power for power, suffix in enumerate("kMGTPE", 1)}
_SCALES = {"n": Fraction(1, 10**9), "u": Fraction(1, 10**6), "m": Fraction(1, 1000), "": 1, **_BINARY, **_DECIMAL}
_QUANTITY = re.compile(
    r"([+-]?(?:[0-9]{1,999}(?:\.[0-9]{0,999})?|\.[0-9]{1,999}))(?:[eE]([+-]?[0-9]{1,19})|([A-Za-z]*))"
)
_LARGEST_POWER = 2000
_LARGEST = 10**60
"""The API server keeps an amount such as 1e102. It is read as this many thousandths, which no node has either."""

_CARDS = re.compile(
    r"""
      [^/]+/gpu                                     # NVIDIA, AMD, MetaX, Biren and others
    | [^/]+/gpu[-_.][a-z]{0,3}\d\w*(-\d+gb?)?       # renamed for a model: gpu-a100, gpu-a100-80gb
    | [^/]+/[a-z]{0,3}\d\w*[-_.]gpu                 # a100-gpu
    | amd\.com/[sdtqc]px_nps\d+                     # partitions, which ROCm shows as GPUs
    | gpu\.intel\.com/(i915|xe)
    | habana\.ai/gaudi
    | huawei\.com/ascend\d+[a-z]*\d*(-\d)?
    | [^/]+/(npu|xpu)
    | cambricon\.com/mlu\d*
    | hygon\.com/[dh]cu(num)?
    | enflame\.com/gcu
    | volcano\.sh/v?gpu-number
    | aliyun\.com/gpu-count
    """,
    re.VERBOSE,
)
_OTHER_ACCELERATORS = re.compile(
    r"""
      [^/]+/gpu([-_.][a-z]{0,3}\d\w*)?[-_.]shared   # time slices, and MPS
    | nvidia\.com/mig-(\d+c\.)?\d+g\.\d+gb([-+.]\w+)*
    | [^/]+/([\w-]+-)?[vps]gpu                      # virtual GPUs, as HAMi and others offer them
    | [^/]+/(tpu|vnpu|vxpu|vmlu)
    | cloud-tpus\.google\.com/(preemptible-)?v\d+(-pod)?
    | aws\.amazon\.com/neuron(core|device)?
    | huawei\.com/ascend\d+[a-z]*\d*-\d+c(\.\w+)*   # virtual NPUs
    | enflame\.com/(vgcu|drs-gcu)
    | vastaitech\.com/va
    """,
    re.VERBOSE,
)


@lru_cache(maxsize=4096, typed=True)
def parse_quantity(quantity: str | int | float) -> int:
    """The thousandths in `500m`, `64Gi`, `1e3` or a plain number. Raises ValueError for anything else."""
    match = _QUANTITY.fullmatch(str(quantity).strip())
    if not match or (match[3] or "") not in _SCALES:
        raise ValueError(f'"{quantity}" is not a quantity. Write it like 2, 500m or 64Gi')
    scale = Fraction(10) ** _within(int(match[2]), _LARGEST_POWER) if match[2] else _SCALES[match[3]]
    return _within(math.ceil(Fraction(match[1]) * scale * UNIT), _LARGEST)


def _within(number: int, bound: int) -> int:
    return max(-bound, min(number, bound))


def is_bytes(resource: str) -> bool:
    """Whether the resource is counted in bytes."""
    return resource in ("memory", "ephemeral-storage", "storage") or resource.startswith("hugepages-")


def is_extended(resource: str) -> bool:
    """Whether a device plug-in provides the resource, as with GPUs."""
    return "/" in resource


def format_quantity(resource: str, amount: int) -> str:
    """The amount as people write it for that resource. It parses back to the same amount."""
    whole, rest = divmod(amount, UNIT)
    if rest:
        return f"{amount}m"
    if whole and is_bytes(resource):
        for suffix, scale in sorted((_BINARY | _DECIMAL).items(), key=lambda unit: -unit[1]):
            if whole % scale == 0:
                return f"{whole // scale}{suffix}"
    return str(whole)


def parse_resources(quantities: Mapping[str, str | int | float] | None) -> dict[str, int]:
    """Thousandths by resource, from Kubernetes quantities. Raises ValueError for anything else."""
    if not isinstance(quantities, Mapping | None):
        raise ValueError("resources must be a map of names to quantities")
    return {resource: parse_quantity(str(quantity)) for resource, quantity in (quantities or {}).items()}


def format_resources(resources: Mapping[str, int]) -> dict[str, str]:
    """Kubernetes quantities by resource, sorted by name."""
    return {resource: format_quantity(resource, resources[resource]) for resource in sorted(resources)}


Resources = Annotated[Mapping[str, int], BeforeValidator(parse_resources), PlainSerializer(format_resources)]
"""Thousandths by resource name. A name that is absent counts as zero."""


def add_into(target: dict[str, int], resources: Resources, times: int = 1) -> None:
    """Add the resources to `target` in place, `times` over. With -1, subtract them."""
    for resource, amount in resources.items():
        target[resource] = target.get(resource, 0) + amount * times


def total(parts: Iterable[Resources]) -> dict[str, int]:
    """The sum of each resource."""
    result: dict[str, int] = {}
    for part in parts:
        add_into(result, part)
    return result


def times(resources: Resources, count: int) -> dict[str, int]:
    """The resources multiplied by a count."""
    return {resource: amount * count for resource, amount in resources.items()}


def larger(first: Resources, second: Resources) -> dict[str, int]:
    """The larger amount of each resource."""
    return {**first, **{resource: max(amount, first.get(resource, 0)) for resource, amount in second.items()}}


def describe(resource: str, amount: int) -> str:
    """An amount for a sentence: `8 nvidia.com/gpu`, `64Gi memory`."""
    return f"{format_quantity(resource, amount)} {resource.partition(SELECTION)[0]}"


@lru_cache(maxsize=1024)
def is_accelerator(resource: str) -> bool:
    """Whether the resource counts GPUs or the like, whole or in slices.

    A device's memory or its percentage of cores is no such count, and neither is a network card.
    """
    return is_card(resource) or _OTHER_ACCELERATORS.fullmatch(resource.lower()) is not None


def is_card(resource: str) -> bool:
    """Whether the resource counts accelerators of the kind for which a training job runs one process each."""
    return _CARDS.fullmatch(resource.lower()) is not None


def in_hours(resource: str, amount_seconds: int) -> float:
    """An amount in thousandths times seconds, as resource-hours. Bytes count in GiB."""
    return round(amount_seconds / UNIT / (2**30 if is_bytes(resource) else 1) / 3600, 4)


def describe_hours(resource: str, amount_seconds: int) -> str:
    """Resource-hours for a sentence, with at most two decimals: `1,200.5`, or `64Gi` for bytes."""
    hours = f"{in_hours(resource, amount_seconds):,.2f}".rstrip("0").rstrip(".")
    return f"{hours}Gi" if is_bytes(resource) else hours
