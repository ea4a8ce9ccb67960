"""Turns the topology that a job states, and the levels of its flavor, into the rules that placement keeps."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from reconciler.model.pods import Demand
from reconciler.model.topology import Level, Topology


class DomainRule(NamedTuple):
    """Which of a gang's pods belong together, and at which levels. Each level's domains lie within the next one's."""

    demands: tuple[Demand, ...]
    required: Level = ()
    """The level at which one domain must hold the pods. It is empty if there is none."""
    preferred: tuple[Level, ...] = ()
    """The levels at which one domain should hold them, the finest first. They are finer than the required one."""
    finer: tuple[Level, ...] = ()
    """The flavor's levels below all those, the finest first. The pods take few of their domains."""
    is_implied: bool = False
    """Nobody stated it. It only brings together roles that each ask for the same, if one domain holds them all."""

    @property
    def finest(self) -> Level:
        """The finest level that was asked for."""
        return self.preferred[0] if self.preferred else self.required


def domain_rules(demands: tuple[Demand, ...], topology: Topology | None, levels: Level) -> tuple[DomainRule, ...]:
    """The rule for the whole gang, and then those of single roles. `levels` are the flavor's, the finest first.

    Roles with a required level come first, and of those the largest, since they have the fewest domains to choose from.
    """
    roles: dict[tuple[str, Topology], list[Demand]] = {}
    for demand in demands:
        if demand.topology:
            roles.setdefault((demand.topology.task or demand.role, demand.topology), []).append(demand)
    own = [_rule(tuple(each), asked, levels, topology) for (_, asked), each in roles.items()]
    own.sort(key=lambda rule: (not rule.required, -sum(demand.count for demand in rule.demands)))
    if topology:
        return (_rule(demands, topology, levels, None), *own)
    if len(own) > 1 and len({rule.finest for rule in own}) == 1:
        together = tuple(demand for demand in demands if demand.topology)
        return (DomainRule(together, (), (own[0].finest,), own[0].finer, is_implied=True), *own)
    return tuple(own)


def level_of(label: str, levels: Level, topology: Topology | None) -> Level:
    """A label with those above it: in the flavor's levels, or else in those of the job's topology."""
    for known in (levels, topology.labels if topology else ()):
        if label in known:
            return known[known.index(label) :]
    return (label,)


def _rule(demands: tuple[Demand, ...], asked: Topology, levels: Level, of_job: Topology | None) -> DomainRule:
    """The rule for one topology. `of_job` is the whole job's, if this is a role's."""
    preferred = _in_order(asked.preferred, levels)
    if asked.climbs and preferred:
        preferred = level_of(preferred[0], levels, None)
    required = level_of(asked.required, levels, of_job or asked) if asked.required else ()
    wished = _nested([level_of(label, levels, of_job) for label in preferred if label not in required], required)
    finest = wished[0] if wished else required
    below = levels[: levels.index(finest[0])] if finest[0] in levels else ()
    return DomainRule(demands, required, wished, _nested([(label,) for label in below], finest))


def _in_order(labels: Sequence[str], levels: Level) -> Level:
    """The labels, with those that the flavor knows put in its order. It knows better which level is the finer."""
    known = iter([label for label in levels if label in labels])
    return tuple(next(known) if label in levels else label for label in labels)


def _nested(levels: Iterable[Level], coarsest: Level) -> tuple[Level, ...]:
    """The levels, the finest first, each with the labels of all that follow it."""
    nested, above = [], coarsest
    for level in reversed(list(levels)):
        above = tuple(dict.fromkeys((*level, *above)))
        nested.append(above)
    return tuple(reversed(nested))
