"""The rendered pages of one reading, within a bound on their memory."""

import threading
from collections import OrderedDict

from reconciler.ui.site import Response

MAX_BYTES = 32 * 2**20
_OVERHEAD = 500
"""About what an entry takes beside its address and its body."""


class PageCache:
    """The pages that were last asked for. Any thread may use it."""

    def __init__(self, version: str = "") -> None:
        self.version = version
        """The version of the reading. It is empty while there is none."""
        self._pages: OrderedDict[str, Response] = OrderedDict()
        self._bytes, self._lock = 0, threading.Lock()

    def get(self, address: str) -> Response | None:
        with self._lock:
            if address in self._pages:
                self._pages.move_to_end(address)
            return self._pages.get(address)

    def add(self, address: str, response: Response) -> None:
        """Keep a page, and drop those that were asked for longest ago to make room."""
        with self._lock:
            if address not in self._pages:
                self._pages[address] = response
                self._bytes += _size(address, response)
            while self._bytes > MAX_BYTES:
                self._bytes -= _size(*self._pages.popitem(last=False))


def _size(address: str, response: Response) -> int:
    return _OVERHEAD + len(address) + len(response.body)
