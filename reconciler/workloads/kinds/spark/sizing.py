"""How many pods Spark asks for, and how large they are.

Most settings can be a field or a key of sparkConf. The operator passes the fields last, so they win.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from reconciler.model.objects import Manifest, dig
from reconciler.model.quantities import parse_quantity
from reconciler.specs.problems import Path, Problem
from reconciler.workloads.live import mapping, text

DRIVER, EXECUTOR = "driver", "executor"

_SIZE = re.compile(r"([0-9]{1,15})(b|[kmgtp]b?)?")
_MIB = 2**20
_DEFAULT_MEMORY, _LEAST_OVERHEAD = 1024, 384
"""Spark's default heap, and the least overhead that it adds, in MiB."""
_JVM_FACTOR, _OTHER_FACTOR = 0.1, 0.4
"""The overhead as a part of the heap: for Java and Scala, and for Python and R."""

T = TypeVar("T")


def _mebibytes(value: str, bare: str = "m") -> int:
    """A size in Spark's notation, in MiB. `bare` is the unit of a number that has none."""
    match = _SIZE.fullmatch(value.lower())
    if match is None:
        raise ValueError("is not a size as Spark writes it. Use a whole number and a unit, like 512m or 4g")
    return (int(match[1]) << 10 * "bkmgtp".index((match[2] or bare)[0])) // _MIB


def _heap(value: str) -> int:
    """The size of a heap in MiB, which must state its unit."""
    if value.isdigit():
        raise ValueError("has no unit, and Spark's parts read that differently. Write it like 512m or 4g")
    return _mebibytes(value)


def _count(value: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", value):
        raise ValueError("must be a whole number, 0 or more")
    return int(value)


def _factor(value: str) -> float:
    if not re.fullmatch(r"[0-9]{1,3}(\.[0-9]*)?|\.[0-9]+", value):
        raise ValueError('must be a number in quotes, like "0.2"')
    return float(value)


def _cpu(value: str) -> str:
    with suppress(ValueError):
        if parse_quantity(value) >= 0:
            return value
    raise ValueError('is not a quantity. Write it like "2" or 500m')


def _flag(value: str) -> bool:
    if value.lower() not in ("true", "false"):
        raise ValueError("must be true or false")
    return value.lower() == "true"


class Sizing:
    """Reads the number and the size of a SparkApplication's pods.

    A setting that cannot be read counts as left out, and is added to `problems`.
    """

    def __init__(self, spec: Manifest) -> None:
        self._spec, self._conf = spec, mapping(spec.get("sparkConf"))
        self.problems: list[Problem] = []

    def executors(self) -> int:
        """The most executors that run at once."""
        instances = self._read(_count, None, "spark.executor.instances", EXECUTOR, "instances")
        # The operator passes the block on only if it is enabled.
        block = dig(self._spec, "dynamicAllocation", "enabled") is True
        if not block and not self._read(_flag, False, "spark.dynamicAllocation.enabled"):
            return 1 if instances is None else instances
        least, first, most = (
            self._read(_count, None, f"spark.dynamicAllocation.{name}", "dynamicAllocation", name)
            if block
            else self._read(_count, None, f"spark.dynamicAllocation.{name}")
            for name in ("minExecutors", "initialExecutors", "maxExecutors")
        )
        if most is None:
            path = ("dynamicAllocation",) if block else ("sparkConf", "spark.dynamicAllocation.enabled")
            self.problems.append(Problem(path, "dynamic allocation could grow without bound. Set maxExecutors"))
        return max(count or 0 for count in (instances, least, first, most))

    def resources(self, role: str) -> Manifest:
        """The requests and limits that Spark puts on a role's own container."""
        cores = self._read(_count, 1, f"spark.{role}.cores", role, "cores")
        cpu = self._read(_cpu, str(cores), f"spark.kubernetes.{role}.request.cores", role, "coreRequest")
        fixed = {"memory": f"{self._memory(role)}Mi"} | self._devices(role)
        limit = self._read(_cpu, "", f"spark.kubernetes.{role}.limit.cores", role, "coreLimit")
        return {"requests": {"cpu": cpu} | fixed, "limits": ({"cpu": limit} if limit else {}) | fixed}

    def _memory(self, role: str) -> int:
        """The memory of a role's container in MiB: its heap, and all that Spark adds to that."""
        language = self._spec.get("type")
        heap = self._read(_heap, _DEFAULT_MEMORY, f"spark.{role}.memory", role, "memory")
        factor = _OTHER_FACTOR if language in ("Python", "R") else _JVM_FACTOR
        factor = self._read(_factor, factor, "spark.kubernetes.memoryOverheadFactor", "memoryOverheadFactor")
        factor = self._read(_factor, factor, f"spark.{role}.memoryOverheadFactor")
        least = self._read(_mebibytes, _LEAST_OVERHEAD, f"spark.{role}.minMemoryOverhead")
        overhead = max(int(factor * heap), least)
        memory = heap + self._read(_mebibytes, overhead, f"spark.{role}.memoryOverhead", role, "memoryOverhead")
        if role == EXECUTOR and language == "Python":
            memory += self._read(_mebibytes, 0, "spark.executor.pyspark.memory")
        if role == EXECUTOR and self._read(_flag, False, "spark.memory.offHeap.enabled"):
            memory += self._read(lambda size: _mebibytes(size, bare="b"), 0, "spark.memory.offHeap.size")
        return memory

    def _devices(self, role: str) -> dict[str, str]:
        """The GPUs and other devices of a role's container, by resource name."""
        devices = {}
        for key in self._conf:
            if match := re.fullmatch(rf"(spark\.{role}\.resource\.([^.]+))\.amount", key):
                if vendor := text(self._conf.get(f"{match[1]}.vendor")):
                    devices[f"{vendor}/{match[2]}"] = str(self._read(_count, 0, key))
                else:
                    self.problems.append(Problem(("sparkConf", key), "this device has no vendor. Add its .vendor key"))
        if name := text(dig(self._spec, role, "gpu", "name")):
            devices[name] = str(self._read(_count, 0, "", role, "gpu", "quantity"))
        return devices

    def _read(self, parse: Callable[[str], T], default: T, key: str, *field: str) -> T:
        """One setting: from the spec's field at the path `field`, else from sparkConf's `key`, else the default."""
        path: Path = field
        value = dig(self._spec, *field) if field else None
        if value is None:
            path, value = ("sparkConf", key), self._conf.get(key)
        if value is None:
            return default
        try:
            return parse(str(value).strip())
        except ValueError as cause:
            self.problems.append(Problem(path, f"{path[-1]} {cause}"))
            return default
