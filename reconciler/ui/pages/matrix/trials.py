"""The trials of each matrix as a table: its columns, its orders, and the lowest and highest of each result."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

from reconciler.commands.shared.result_order import ResultOrder
from reconciler.model.phases import FINAL, Phase
from reconciler.model.records import Record
from reconciler.model.results import number_text
from reconciler.ui.axes import natural
from reconciler.ui.history import Damaged
from reconciler.ui.reading import Reading


class Column(NamedTuple):
    """Something that trials are sorted or drawn by."""

    kind: Literal["result", "value", "phase", "start"]
    name: str


PHASE, START = Column("phase", "Phase"), Column("start", "order of start")


class Order(NamedTuple):
    """A column to sort by, and the direction."""

    column: Column
    highest_first: bool


class Extreme(NamedTuple):
    """The trial that comes first in an order of a result."""

    trial: Record
    ties: int
    """How many others have the same number."""


class Matrix:
    """The trials of one matrix, by id. It knows of no value that may not be shown."""

    def __init__(
        self,
        matrix_id: str,
        trials: Sequence[Record],
        values: Mapping[str, Mapping[str, str]],
        damaged: Sequence[Damaged],
    ) -> None:
        self.id, self.trials, self._values = matrix_id, trials, values
        self.damaged = _damaged_trials(matrix_id, damaged)
        self.unfinished = [trial for trial in trials if trial.phase not in FINAL]
        self.phases = Counter(trial.phase for trial in trials)
        self._orders: dict[Order | None, Sequence[Record]] = {None: trials}

    def values_of(self, trial: Record) -> Mapping[str, str]:
        return self._values.get(trial.id, {})

    @cached_property
    def results(self) -> list[Column]:
        return [Column("result", name) for name in sorted({name for trial in self.trials for name in trial.result})]

    @cached_property
    def values(self) -> list[Column]:
        """The keys of the matrix, in the order of its spec."""
        keys = dict.fromkeys(key for trial in self.trials for key in self.values_of(trial))
        return [Column("value", key) for key in keys]

    @cached_property
    def varied(self) -> list[Column]:
        """The keys in which trials differ."""
        return [column for column in self.values if len(self.texts(column)) > 1]

    @cached_property
    def extremes(self) -> dict[Column, tuple[Extreme, Extreme]]:
        """The lowest and the highest of each result. Nothing says which of the two is better."""
        found = {}
        for column in self.results:
            having = [trial for trial in self.trials if column.name in trial.result]
            numbers = [trial.result[column.name] for trial in having]
            low, high = (Extreme(having[numbers.index(n)], numbers.count(n) - 1) for n in (min(numbers), max(numbers)))
            found[column] = low, high
        return found

    def texts(self, column: Column) -> set[str]:
        return {values[column.name] for values in map(self.values_of, self.trials) if column.name in values}

    def numbers(self, column: Column) -> dict[str, float] | None:
        """The number that each of a key's values spells, or None unless they all spell one."""
        try:
            numbers = {text: float(text) for text in self.texts(column)}
        except ValueError:
            return None
        return numbers if all(map(math.isfinite, numbers.values())) else None

    def cell(self, trial: Record, column: Column) -> str:
        if column.kind == "value":
            return self.values_of(trial).get(column.name, "")
        return number_text(trial.result[column.name]) if column.name in trial.result else ""

    def in_order(self, order: Order | None) -> Sequence[Record]:
        """The trials in an order, and then those that lack the column. Equal ones stay in the order of their ids."""
        if order and order not in self._orders:
            self._orders[order] = self._sorted(order)
        return self._orders[order]

    def _sorted(self, order: Order) -> Sequence[Record]:
        column, highest_first = order
        if column.kind == "result":
            return ResultOrder(column.name, highest_first).applied_to(self.trials, lambda trial: trial.result)
        if column == PHASE:
            return sorted(self.trials, key=lambda trial: list(Phase).index(trial.phase), reverse=highest_first)
        numbers = self.numbers(column)
        keys = numbers or {text: index for index, text in enumerate(sorted(sorted(self.texts(column)), key=natural))}
        having = [trial for trial in self.trials if column.name in self.values_of(trial)]
        having.sort(key=lambda trial: keys[self.values_of(trial)[column.name]], reverse=highest_first)
        return [*having, *(trial for trial in self.trials if column.name not in self.values_of(trial))]


def trials_by_matrix(reading: Reading) -> Mapping[str, Sequence[Record]]:
    """The index of each matrix's trials. One that is only declared so far has none."""
    declared = reading.decision.context.specs.jobs.values() if reading.decision else ()
    found: dict[str, list[Record]] = {job.parent: [] for job in declared if job.parent}
    for job in reading.jobs.values():
        if job.parent:
            found.setdefault(job.parent, []).append(job)
    return found


def _damaged_trials(matrix_id: str, damaged: Sequence[Damaged]) -> list[Damaged]:
    """A damaged record tells only its job's id, which is a trial's if it is the matrix's with a hash."""
    return [each for each in damaged if re.fullmatch(rf"{re.escape(matrix_id)}-[0-9a-f]{{8,}}", each.job)]
