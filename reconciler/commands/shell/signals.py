"""Turns Ctrl-C, SIGTERM and a hang-up into an exception, so that a session is ended on the way out."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Interrupted(KeyboardInterrupt):
    """The process was told to end. Whatever cleans up after Ctrl-C does so after the other signals too."""

    def __init__(self, number: int) -> None:
        self.exit_status = 128 + number


@contextmanager
def interruptible() -> Iterator[None]:
    """Raise Interrupted at the first signal. Later ones are ignored, or they would cut the cleaning up short."""
    received: list[int] = []

    def interrupt(number: int, _: object) -> None:
        received.append(number)
        if len(received) == 1:
            raise Interrupted(number)

    with _handled_by(interrupt):
        yield


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Put signals off until the block has ended, so that it is known what became of a request."""
    received: list[int] = []
    with _handled_by(lambda number, _: received.append(number)):
        yield
    if received:
        signal.raise_signal(received[0])


@contextmanager
def _handled_by(handler: Callable[[int, object], None]) -> Iterator[None]:
    """Handle the signals in the block, but for those that are ignored, as a hang-up is under `nohup`."""
    before = {each: signal.signal(each, handler) for each in _ENDING if signal.getsignal(each) != signal.SIG_IGN}
    try:
        yield
    finally:
        for number, old in before.items():
            signal.signal(number, old)
