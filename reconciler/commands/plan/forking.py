"""Runs a computation in a second process, so that two replays take as long as one."""

import multiprocessing
import signal
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import TypeVar, cast

from reconciler.model.containment import contain
from reconciler.model.errors import ReconcilerError

T = TypeVar("T")


@contextmanager
def forked(compute: Callable[[], T], subject: str) -> Iterator[Callable[[], T]]:
    """Starts `compute`, and yields a function that waits for its result or raises ReconcilerError.

    The process is forked, so it has the records and the plug-ins with no copying. It ends with the block.
    """
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def run() -> None:
        # Ctrl-C is for the parent. And if that is killed, sending has to fail, for which no receiver may be left.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        receiver.close()
        try:
            answer: tuple[T | None, str] = compute(), ""
        except ReconcilerError as error:
            answer = None, str(error)
        except Exception as error:
            answer = None, f"{subject} met {contain(error, subject)}"
        with suppress(BrokenPipeError):
            sender.send(answer)

    def result() -> T:
        try:
            value, failure = receiver.recv()
        except EOFError:
            raise ReconcilerError(f"the process for {subject} was killed, perhaps for lack of memory") from None
        if failure:
            raise ReconcilerError(failure)
        return cast("T", value)

    process = context.Process(target=run)
    with closing(receiver):
        with closing(sender):
            process.start()
        try:
            yield result
        finally:
            process.kill()
            process.join()
