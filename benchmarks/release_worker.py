"""The script that measures one version for the `release` benchmark: `release_worker.py plan|pass JOBS`.

It prints the folder of the package once it is ready, and then the CPU seconds of one measurement for each line of its
input. The versions name their modules differently, so it drives each through that version's own `benchmarks/scale.py`,
and may use only the names that both have.
"""

import gc
import sys
from collections.abc import Callable

import reconciler
from benchmarks import scale
from reconciler.cli.main import GC_THRESHOLDS


def main(what: str, jobs: str) -> None:
    gc.set_threshold(*GC_THRESHOLDS)
    with scale._site(int(jobs)) as site:
        if what == "plan":
            _serve(lambda: scale._command("plan", site.remote.work, "--state", site.state).seconds)
        else:
            with scale._reconciler(site) as (controller, _):
                scale._settle(controller)
                _serve(lambda: scale._timed(controller.reconcile).seconds)


def _serve(measure: Callable[[], float]) -> None:
    print(reconciler.__path__[0], flush=True)
    for _ in sys.stdin:
        print(measure(), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
