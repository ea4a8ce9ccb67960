"""The time from a job's end to the next start, with and without readers of `run --ui`."""

import statistics
import threading
import time
import urllib.request
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path
from urllib.error import HTTPError

from benchmarks.figures import QUEUES, Figure, job_files, queue_files
from benchmarks.live import environment, recorded, started
from benchmarks.server import NODES, api_server, count, handovers, peak_mebibytes, until
from reconciler.model.objects import BATCH_JOB
from reconciler.ui import addresses
from tests.support.control_plane import ControlPlane, free_ports
from tests.support.page_worker import worker_of
from tests.support.repos import Remote, git
from tests.support.site import command, execute

READERS = 10
_POLL_EVERY = 1.0
"""Three times as often as an open page asks."""
_ROUNDS, _SAMPLES = 3, 10
_PAGES = (addresses.overview(), addresses.timeline(), addresses.nodes(), addresses.jobs(), addresses.usage())


def handover(site: Path, nodes: int = 1000, jobs: int = 1500, fit: int = 600) -> Iterator[Figure]:
    """`run` on a real API server, with the large site's finished records. Rounds with and without readers alternate."""
    with api_server() as kube:
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda number: kube.add_node(f"node-{number}", gpus=0), range(NODES, nodes)))
        remote, variables = Remote(kube.folder / "git"), environment(kube.folder)
        remote.commit(queue_files(fit // QUEUES) | job_files(jobs))
        execute(command("apply", remote.url, "--kubeconfig", kube.kubeconfig), env=variables)
        assert count(kube, BATCH_JOB) == fit and recorded(remote) == jobs
        _add_finished(remote, site)
        address = f"127.0.0.1:{free_ports(1)[0]}"
        url = f"http://{address}/"
        line = command("run", remote.url, "--kubeconfig", kube.kubeconfig, "--listen", address)
        with started(line, variables):
            until(lambda: _status(f"{url}readyz") == 200, timeout=120)
            without = [delay for _ in range(_ROUNDS) for delay in _delays(kube)]
        with started([*line, "--ui"], variables) as process:
            until(lambda: all(_status(url + page) == 200 for page in ("readyz", *_PAGES)), pause=0.5, timeout=300)
            alone, read, answers = [], [], Counter[int]()
            for _ in range(_ROUNDS):
                alone += _delays(kube)
                with _polling(url, answers):
                    read += _delays(kube)
            memory = peak_mebibytes(worker_of(process.pid))
    what, median = f"a job's end to the next start, median of {len(read)}", statistics.median
    yield Figure(f"{what}: {READERS} readers", median(read), "s", median(alone), "`--ui` with no reader", 1.25)
    yield Figure("the same", median(read), "s", median(without), "no `--ui`", 1.25)
    yield Figure("the slowest of those", max(read), "s", max(without), "no `--ui`")
    yield Figure(
        f"the readers' requests that failed, of {answers.total()}", answers.total() - answers[200], "", target=0
    )
    yield Figure("the worker's peak memory", memory, "MiB")


def _add_finished(remote: Remote, site: Path) -> None:
    """Add the site's finished records to the status branch, in one commit."""
    remote.git("fetch", "--quiet", site.absolute(), "status")
    entries = f"{remote.git('ls-tree', 'status')}\n{remote.git('ls-tree', 'FETCH_HEAD', 'finished')}\n"
    commit = remote.git("commit-tree", git(remote.path, "mktree", stdin=entries), "-p", "status", "-m", "Add history")
    remote.git("update-ref", "refs/heads/status", commit)


def _delays(kube: ControlPlane) -> list[float]:
    running = [job for job in kube.list(BATCH_JOB) if not job.get("status", {}).get("conditions")]
    return handovers(kube, running[:: len(running) // _SAMPLES][:_SAMPLES], lambda kind, _: kind == "ADDED")


@contextmanager
def _polling(url: str, answers: Counter[int]) -> Iterator[None]:
    """Have each reader ask for news, and for one page after another, whether or not there is any."""
    done = threading.Event()

    def read(number: int) -> list[int]:
        statuses, pages = [], cycle((*_PAGES[number % len(_PAGES) :], addresses.jobs(page=number + 2), *_PAGES))
        done.wait(_POLL_EVERY * number / READERS)
        while not done.is_set():
            began = time.monotonic()
            statuses += [_status(url + addresses.STATE), _status(url + next(pages))]
            done.wait(began + _POLL_EVERY - time.monotonic())
        return statuses

    with ThreadPoolExecutor(READERS) as pool:
        readers = [pool.submit(read, number) for number in range(READERS)]
        try:
            yield
        finally:
            done.set()
    answers.update(status for reader in readers for status in reader.result())


def _status(url: str) -> int:
    """The status of an answer that has been read to its end, or 0 if there is none."""
    try:
        with urllib.request.urlopen(url) as answer:
            answer.read()
            return int(answer.status)
    except HTTPError as error:
        return error.code
    except OSError:
        return 0
