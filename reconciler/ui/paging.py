"""Cuts a long list into pages."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

T = TypeVar("T")

PAGE_SIZE = 100


def page_numbers(items: int, size: int = PAGE_SIZE) -> range:
    """The numbers of the pages of a list of so many items. An empty list has one page."""
    return range(1, max(1, -(-items // size)) + 1)


@dataclass(frozen=True)
class Paged(Generic[T]):
    """One page of a list, as the macro `pager` takes it."""

    everything: Sequence[T]
    number: int
    address_of: Callable[[int], str]
    """Gives the address of the page with a number."""
    size: int = PAGE_SIZE

    @property
    def items(self) -> Sequence[T]:
        return self.everything[self.skipped : self.skipped + self.size]

    @property
    def skipped(self) -> int:
        """How many items are on earlier pages."""
        return (self.number - 1) * self.size

    @property
    def last(self) -> int:
        return page_numbers(len(self.everything), self.size)[-1]

    @property
    def nearby(self) -> list[int]:
        """The numbers of the pages to link to: the first, the last, this one and its neighbours."""
        numbers = {1, self.number - 1, self.number, self.number + 1, self.last}
        return sorted(number for number in numbers if 1 <= number <= self.last)
