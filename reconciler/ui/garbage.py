"""Keeps the memory of a process that makes one reading after another from growing."""

import gc

from reconciler.ui.reading import Reading


class Sweeper:
    """Frees the readings that have been replaced.

    Templates and decisions refer to a reading in cycles, and it lives long enough to count as old. With the command's
    thresholds, the collector would look at old objects only after hundreds of readings.
    """

    def __init__(self) -> None:
        self._version = ""

    def after(self, reading: Reading) -> None:
        """Collect garbage, if this reading is new."""
        if reading.commit is None or reading.version == self._version:
            return
        gc.collect()
        if not self._version:
            # Most objects are the history's records, which stay. Scanning them again would hold up every page.
            gc.freeze()
        self._version = reading.version
