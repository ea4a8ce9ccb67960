"""What the nodes could hold at best. It does not change as jobs come and go, so each answer is worked out once."""

from functools import cached_property

from reconciler.model.quantities import Resources
from reconciler.scheduling.placement.bin_packing import FreeResources
from reconciler.scheduling.placement.nodes import NodeIndex
from reconciler.scheduling.placement.shortfalls import does_not_fit, never_fits
from reconciler.scheduling.types import Gang, Wait


class Capacity:
    def __init__(self, node_index: NodeIndex) -> None:
        self.node_index = node_index
        self.layout = node_index  # former name
        self._verdicts: dict[Gang, Wait | None] = {}

    @cached_property
    def totals(self) -> Resources:
        sizes = self.node_index.sizes.values()
        return {name: sum(size[index] for size in sizes) for index, name in enumerate(self.node_index.resources, 2)}

    def never_fits(self, gang: Gang) -> Wait | None:
        """Why the gang would not fit even if every managed job ended, if that is so."""
        if gang not in self._verdicts:
            self._verdicts[gang] = self._verdict(gang)
        return self._verdicts[gang]

    hopeless = never_fits  # former name

    @cached_property
    def _unmanaged(self) -> FreeResources:
        return FreeResources(self.node_index, self.node_index.unmanaged)

    @cached_property
    def _empty(self) -> FreeResources:
        return FreeResources(self.node_index, self.node_index.sizes)

    def _verdict(self, gang: Gang) -> Wait | None:
        if self._unmanaged.place(gang):
            return None
        if not self._empty.place(gang):
            return never_fits(gang, self._empty)
        reason, message, _ = does_not_fit(gang, self._unmanaged)
        return Wait(reason, f"{message}, even if every job ended: pods from outside Git take the rest")
