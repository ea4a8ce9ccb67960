"""`--sort result.KEY`: jobs in the order of a number that they have reported."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from reconciler.model.errors import UsageError
from reconciler.model.results import Result
from reconciler.specs.problems import hint

T = TypeVar("T")


class ResultOrder(NamedTuple):
    """The name of the number to sort by, and the direction."""

    name: str
    highest_first: bool

    @classmethod
    def parse(cls, text: str) -> "ResultOrder":
        """The order that the flag stands for. Raises UsageError."""
        match = re.fullmatch(r"(-?)result\.(.+)", text)
        if not match:
            advice = "Write result.KEY for the lowest first, or -result.KEY for the highest"
            raise UsageError(f'--sort "{text}" is not supported. {advice}.')
        return cls(match[2], bool(match[1]))

    def applied_to(self, jobs: Sequence[T], result_of: Callable[[T], Result]) -> list[T]:
        """The jobs in this order, and then those that lack the number. Raises UsageError if the name seems a slip."""
        having = [job for job in jobs if self.name in result_of(job)]
        if not having and (names := sorted({name for job in jobs for name in result_of(job)})):
            raise UsageError(f'--sort: no result has a number "{self.name}". {hint(self.name, names).rstrip(".")}')
        having.sort(key=lambda job: result_of(job)[self.name], reverse=self.highest_first)
        return [*having, *(job for job in jobs if self.name not in result_of(job))]
