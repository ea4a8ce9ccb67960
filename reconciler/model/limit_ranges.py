"""Kubernetes' LimitRanges: the defaults that a namespace gives to containers, and the bounds that it holds pods to."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from reconciler.model.pods import Amounts, PodShape, amounts, pod_cost, pod_limits
from reconciler.model.quantities import UNIT, Resources, describe, format_quantity, larger


@dataclass(frozen=True, slots=True)
class Bounds:
    """The bounds on one container or on one pod. They are stored in the snapshot."""

    min: Amounts = ()
    max: Amounts = ()
    ratio: Amounts = ()
    """The most that a limit may be, as a multiple of its request."""


@dataclass(frozen=True, slots=True)
class LimitRange:
    """One LimitRange, or all of a namespace together. It is stored in the snapshot."""

    requests: Amounts = ()
    limits: Amounts = ()
    """These two are what a container gets for each resource that it does not name."""
    container: Bounds = Bounds()
    pod: Bounds = Bounds()

    def joined(self, other: "LimitRange") -> "LimitRange":
        """Both as one. Which of two LimitRanges gives a default is not defined, so the larger is taken."""
        return LimitRange(
            _larger(self.requests, other.requests),
            _larger(self.limits, other.limits),
            _tighter(self.container, other.container),
            _tighter(self.pod, other.pod),
        )

    def refusal(self, shapes: Iterable[PodShape]) -> str:
        """Why the API server would refuse a pod of one of these shapes, unless a webhook mends it. Empty if none."""
        return next((problem for shape in shapes for problem in self._problems(shape)), "")

    def _problems(self, shape: PodShape) -> Iterator[str]:
        # Init containers are left out, because the limits of those that operators add are not known.
        for container in (each for each in shape.containers if not each.init):
            requests, limits = dict(self.requests + container.requests), dict(self.limits + container.limits)
            for name, limit in self.limits:
                if name not in dict(container.limits) and requests.get(name, 0) > limit:
                    yield (
                        f"a container requests {describe(name, requests[name])} and states no limit, so it gets the "
                        f"default limit of the namespace's LimitRange, which is {format_quantity(name, limit)}. "
                        f"State a limit for {name}, or have the default raised"
                    )
            yield from _out_of_bounds("container", self.container, requests, limits)
        if not any(each.init for each in shape.containers):
            requests, limits = dict(pod_cost(shape, self.requests)), dict(pod_limits(shape, self.limits))
            yield from _out_of_bounds("pod", self.pod, requests, limits)


def _out_of_bounds(what: str, bounds: Bounds, requests: Resources, limits: Resources) -> Iterator[str]:
    rule = "the namespace's LimitRange"
    for name, least in bounds.min:
        if requests.get(name, 0) < least:
            yield f"{rule} has each {what} request at least {describe(name, least)}. Request more"
    for name, most in bounds.max:
        if name not in limits or max(limits[name], requests.get(name, 0)) > most:
            yield f"{rule} allows each {what} a limit of at most {describe(name, most)}. State one within that"
    for name, ratio in bounds.ratio:
        if not limits.get(name) or limits[name] * UNIT > requests.get(name, 0) * ratio:
            yield f"{rule} has each {what} limit its {name} to at most {ratio / UNIT:g} times its request"


def _tighter(first: Bounds, second: Bounds) -> Bounds:
    return Bounds(_larger(first.min, second.min), _smaller(first.max, second.max), _smaller(first.ratio, second.ratio))


def _larger(first: Amounts, second: Amounts) -> Amounts:
    return amounts(larger(dict(first), dict(second)))


def _smaller(first: Amounts, second: Amounts) -> Amounts:
    return amounts(dict(sorted(first + second, reverse=True)))
