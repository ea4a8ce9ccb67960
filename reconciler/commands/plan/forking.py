"""Runs a computation in a second process, so that two replays take as long as one."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import TypeVar, cast

from reconciler.model.containment import contain
from reconciler.model.errors import ReconcilerError

T = TypeVar("T")


@contextmanager
def forked(compute: Callable[[], T], subject: str) -> Iterator[Callable[[Callable[[], None]], T]]:
    """Starts `compute`, and yields a function that waits for its result or raises ReconcilerError.

    That function takes a check, which it calls every second and which may raise. The process is forked, on macOS too,
    so it has the records and the plug-ins with no copying. It ends with the block, or with a parent that is killed.
    """
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def run() -> None:
        # Ctrl-C is for the parent.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        receiver.close()
        threading.Thread(target=_end_with_parent, daemon=True).start()
        try:
            answer: tuple[T | None, str] = compute(), ""
        except ReconcilerError as error:
            answer = None, str(error)
        except Exception as error:
            answer = None, f"{subject} met {contain(error, subject)}"
        with suppress(BrokenPipeError):
            sender.send(answer)

    def result(check: Callable[[], None]) -> T:
        while not receiver.poll(1):
            check()
        try:
            value, failure = receiver.recv()
        except (EOFError, OSError):
            raise ReconcilerError(f"the process for {subject} was killed, perhaps for lack of memory") from None
        if failure:
            raise ReconcilerError(failure)
        return cast("T", value)

    process = context.Process(target=run, daemon=True)
    with closing(receiver):
        with closing(sender):
            process.start()
        try:
            yield result
        finally:
            process.kill()
            process.join()


def _end_with_parent() -> None:
    """An orphan would use a core for minutes, and whoever reads the command's output would wait for it."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
