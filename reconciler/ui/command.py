"""`ui`: serves the pages and keeps them current, or writes them as static files."""

import signal
import time
from collections.abc import Callable, Collection
from contextlib import closing, suppress
from pathlib import Path

from reconciler.model.diagnostics import first_few
from reconciler.model.errors import ReconcilerError
from reconciler.reports.text import SIMULATED, count
from reconciler.service.daemon.endpoints import listening
from reconciler.ui.export import earlier_export, export
from reconciler.ui.garbage import Sweeper
from reconciler.ui.reader import Reader
from reconciler.ui.reading import Options, Reading
from reconciler.ui.server import PageRoutes, in_threads, is_loopback

Tell = Callable[[str], object]


def serve_pages(
    repo: str,
    ref: str | None,
    listen: str,
    interval: int,
    tell: Tell,
    *,
    hosts: Collection[str],
    simulated: bool,
    show_values: bool,
) -> None:
    """Serve the pages at HOST:PORT, and ask Git for news every `interval` seconds, until SIGTERM or Ctrl-C."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    options = Options(show_values or is_private(listen, hosts))
    with suppress(KeyboardInterrupt), closing(Reader(repo, ref, simulated=simulated)) as reader:
        reading = _first_reading(reader, ref)
        routes = PageRoutes(in_threads(lambda: reader.latest, options), is_loopback(listen), hosts)
        with listening(listen, routes) as port:
            routes.warn_if_open()
            tell(f"The pages are at http://{listen.rpartition(':')[0] or 'localhost'}:{port}/ until Ctrl-C.")
            sweeper = Sweeper()
            while True:
                sweeper.after(reading)
                time.sleep(max(interval, reading.outage.retry_after if reading.outage else 0))
                reading = reader.read()


def is_private(listen: str, hosts: Collection[str]) -> bool:
    """Whether only this machine's users read the pages. A proxy that `hosts` lets in takes them further."""
    return is_loopback(listen) and not hosts


def export_pages(repo: str, ref: str | None, folder: Path, tell: Tell, *, simulated: bool, show_values: bool) -> None:
    """Write the pages into a folder. As `status` does, it shows what it can before it fails for what it cannot."""
    # A wrong folder is refused before a long history is read.
    earlier_export(folder)
    with closing(Reader(repo, ref, simulated=simulated)) as reader:
        reading = _first_reading(reader, ref)
        if reading.failure and reading.tree and reading.commit is None:
            raise reading.failure
        written = export(reading, folder, Options(show_values, exported=True))
    done = f"Wrote {count(written.files, 'file')} ({written.size / 1e6:,.1f} MB) to {folder}."
    tell(f"{done} {SIMULATED}" if reading.simulated else done)
    if written.failed:
        raise ReconcilerError(f"These pages could not be made, and say so: {first_few(written.failed, 3)}")
    if reading.commit and (trouble := reading.failure or reading.outage):
        raise trouble


def _first_reading(reader: Reader, ref: str | None) -> Reading:
    """The first reading. A repository that has never answered, or a ref that it lacks, ends the command."""
    reading = reader.read()
    if reading.commit is None and reading.outage:
        raise reading.outage
    if reading.failure and ref and reading.tree is None:
        raise reading.failure
    return reading
