"""What the tests share: real Git repositories, a real control plane, and stand-ins for the rest."""

import time
from pathlib import Path

ROOT = Path(__file__).parents[2]


def eventually(check, timeout=30):
    """Poll a check, and return its first truthy result. A failed assertion inside it counts as "not yet"."""
    deadline, pause = time.monotonic() + timeout, 0.005
    while True:
        late = time.monotonic() > deadline
        try:
            if result := check():
                return result
        except AssertionError:
            if late:
                raise
        if late:
            raise AssertionError(f"still {result!r} after {timeout} s")
        time.sleep(pause)
        pause = min(2 * pause, 0.05)
