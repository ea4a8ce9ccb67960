"""The pages of the large site: the bytes and the time of each kind of page, and the export."""

import os
import re
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from benchmarks.figures import Figure
from benchmarks.large_site import make_large_site
from benchmarks.readers import handover
from benchmarks.server import peak_mebibytes
from reconciler.model.phases import FINAL
from reconciler.service.daemon.endpoints import listening
from reconciler.ui import addresses
from reconciler.ui.reader import Reader
from reconciler.ui.reading import Options, Reading
from reconciler.ui.server import PageRoutes, in_threads
from reconciler.ui.site import all_addresses
from tests.support.browsing import chromium
from tests.support.site import command

MAX_KILOBYTES, MAX_SECONDS = 1000, 1
_SAMPLES = 8
_FILTERS = {"queue", "phase", "user", "flavor", "month", "node"}


def pages(site: Path | None) -> Iterator[Figure]:
    """All the figures of the pages. `site` is a folder that `benchmarks.large_site` has made, to save making one."""
    with tempfile.TemporaryDirectory() as folder:
        if site is None:
            site = Path(folder, "large")
            make_large_site(site)
        yield from _site(site, Path(folder, "export"))
        yield from handover(site)


def _site(site: Path, out: Path) -> Iterator[Figure]:
    """The export is the command's own, and has the other core while the pages are timed."""
    line = command("ui", site, "--out", out, "--show-values")
    with ThreadPoolExecutor(1) as pool, closing(Reader(str(site))) as reader:
        exported = pool.submit(_export, line, out)
        began = time.process_time()
        reading = reader.read()
        assert reading.decision, reading.failure
        yield Figure(f"the first reading, of {len(reading.jobs):,} records", time.process_time() - began, "s of CPU")
        options = Options(show_values=True)
        kinds = _by_kind(reading, options)
        with listening("127.0.0.1:0", PageRoutes(in_threads(lambda: reading, options), loopback=True)) as port:
            url = f"http://127.0.0.1:{port}/"
            seconds = {kind: _slowest(url, each) for kind, each in kinds.items()}
            yield Figure("peak memory of the server", peak_mebibytes(os.getpid()), "MiB")
            yield from exported.result()
            largest = {kind: max(each, key=lambda address: _size(out / address)) for kind, each in kinds.items()}
            sizes = _loaded(url, list(largest.values()))
            for kind, address in largest.items():
                slowest = max(seconds[kind], _seconds(url + address))
                yield Figure(f"{kind}: the largest, `{address}`", sizes[address] / 1000, "kB", target=MAX_KILOBYTES)
                yield Figure(f"{kind}: the slowest", slowest, "s", target=MAX_SECONDS)


def _by_kind(reading: Reading, options: Options) -> dict[str, list[str]]:
    """The addresses by their first word, their filters and their type. Jobs are apart by how far they have come."""
    stages = {addresses.job(job.id): "finished" if job.phase in FINAL else job.phase for job in reading.jobs.values()}
    kinds: dict[str, list[str]] = {}
    for address in all_addresses(reading, options):
        first, *others, suffix = re.split(r"[/.]", address)
        if first != "static":
            words = [first, *(word for word in others[:-1] if word in _FILTERS), stages.get(address, "")]
            kind = " ".join(filter(None, words)) + ("" if suffix == "html" else f" ({suffix})")
            kinds.setdefault(kind, []).append(address)
    return kinds


def _slowest(url: str, kind: list[str]) -> float:
    """The longest time for a few pages, spread over a kind. One other page of the kind has warmed the site."""
    _seconds(url + kind[0])
    others = kind[1:] or kind
    return max(_seconds(url + address) for address in others[:: max(1, len(others) // _SAMPLES)])


def _seconds(url: str) -> float:
    began = time.monotonic()
    with urllib.request.urlopen(url) as answer:
        answer.read()
    return time.monotonic() - began


def _export(line: list[str], out: Path) -> list[Figure]:
    began = time.monotonic()
    with subprocess.Popen(line, stdout=subprocess.DEVNULL) as process:
        _, status, used = os.wait4(process.pid, 0)
    seconds = time.monotonic() - began
    assert status == 0
    sizes = [file.stat().st_size for file in out.rglob("*") if file.is_file()]
    return [
        Figure(f"`ui --out`, {len(sizes):,} files", seconds, "s"),
        Figure("the same", used.ru_utime + used.ru_stime, "s of CPU"),
        Figure("its peak memory", used.ru_maxrss / 1024, "MiB"),
        Figure("its size", sum(sizes) / 1e6, "MB", target=1000),
    ]


def _size(file: Path) -> int:
    """The size of an exported file. The export may leave out what only the live site has."""
    return file.stat().st_size if file.exists() else 0


def _loaded(url: str, wanted: list[str]) -> dict[str, int]:
    """The bytes of each address, with all that a browser with an empty cache loads for it."""
    sizes = {}
    with chromium() as browser:
        for address in wanted:
            with closing(browser.new_context()) as context:
                loaded = {url + address}
                if address.endswith(".html"):
                    context.on("request", lambda request, loaded=loaded: loaded.add(request.url))
                    context.new_page().goto(url + address, wait_until="networkidle")
                sizes[address] = sum(len(context.request.get(each).body()) for each in loaded)
    return sizes
