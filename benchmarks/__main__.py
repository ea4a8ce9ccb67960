"""`python -m benchmarks [NAME ...] [--traces FOLDER] [--kueue PATH --kueue-crds FOLDER]` prints a Markdown table."""

import argparse
import gc
import sys
from pathlib import Path

from benchmarks import backtest, fleet, live, pages, placement, release, scale, submit
from benchmarks.figures import HEADER
from benchmarks.peer import Peer
from reconciler.cli.main import GC_THRESHOLDS


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("names", nargs="*", help="default: all")
    parser.add_argument("--kueue", type=Path, metavar="PATH", help="a Kueue manager binary to measure too")
    parser.add_argument("--kueue-crds", type=Path, metavar="FOLDER", help="the CRDs of that version")
    parser.add_argument("--traces", type=Path, metavar="FOLDER", help="where kth-sp2.swf.gz and openb_*.csv.gz are")
    parser.add_argument("--site", type=Path, metavar="FOLDER", help="a large site that has been made, for the pages")
    options = parser.parse_args()
    if bool(options.kueue) != bool(options.kueue_crds):
        parser.error("--kueue and --kueue-crds go together")
    peer = options.kueue and Peer(options.kueue, options.kueue_crds)
    benchmarks = {
        "starts": lambda: live.starts(peer),
        "backlog": lambda: live.backlog(peer),
        "plan": live.plan,
        "submit": submit.latency,
        "growth": scale.growth,
        "fleet": fleet.plans,
        "history": scale.history,
        "pages": lambda: pages.pages(options.site),
        "release": release.compare,
        "placement": lambda: placement.packing(options.traces) if options.traces else (),
        "backtest": lambda: backtest.backtest(options.traces / "kth-sp2.swf.gz") if options.traces else (),
    }
    if unknown := set(options.names) - benchmarks.keys():
        parser.error(f"unknown benchmark {min(unknown)}. Use any of: {', '.join(benchmarks)}")
    for name in ("placement", "backtest"):
        if not options.traces and name in (options.names or benchmarks):
            print(f"The {name} benchmark is left out: it needs --traces.", file=sys.stderr)
    # The collector as the command sets it, for what is measured in this process.
    gc.set_threshold(*GC_THRESHOLDS)
    print(HEADER)
    for name in options.names or benchmarks:
        for figure in benchmarks[name]():
            print(figure.row(), flush=True)


main()
