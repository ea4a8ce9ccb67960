"""Makes the README's picture of the timeline: `python -m tests.support.screenshot docs/images/timeline.png`.

The real reconciler plays some hours of three teams on the simulated cluster, and Chromium opens the page.
"""

import sys
import tempfile
import time
from pathlib import Path

from reconciler.model.times import HOUR, MINUTE, format_instant
from reconciler.ui import addresses
from tests.support import site
from tests.support.browsing import chromium, live_site, visiting
from tests.support.flavors import typed_node
from tests.support.site import GPU, document
from tests.support.stories import Story

RACK = "example.com/rack"


def _job(queue, name, gpus, runtime, limit, fails=False, **spec):
    task = {"replicas": max(1, gpus // 8), "resources": {GPU: min(gpus, 8)}}
    task["command"] = ["train", *(f"${{{{ matrix.{key} }}}}" for key in spec.get("matrix", ()))]
    job = site.job(name, gpus, task, site.scripted(runtime, fails), queue=queue, timeLimit=limit, **spec)
    return {f"teams/{queue}/{name}.yaml": job}


def _queue(name, least, most):
    return {f"platform/{name}.yaml": site.queue(name, most, namespace=name, min={GPU: least})}


def _play(story, now):
    story.commit(
        _queue("language", 56, 80)
        | _queue("vision", 32, 64)
        | _queue("speech", 8, 8)
        | _job("speech", "beam-search", 4, "55m", "2h", matrix={"beam": list(range(1, 21))})
        | {".reconciler.yaml": "platformPaths: [platform/**]"}
        | _job("language", "tokenize", 8, "70m", "2h")
        | _job("vision", "lr-sweep", 4, "50m", "2h", matrix={"lr": list(range(1, 13))}, maxParallel=5)
        | _job("vision", "vit-large", 32, "30h", "9h")
    )
    story.advance(40 * MINUTE).commit(_job("language", "distill", 8, "25m", "3h", fails=True, retries=1))
    story.advance(2 * HOUR).commit(_job("vision", "diffusion", 24, "30h", "5h"), "second")
    story.advance(20 * MINUTE).commit(_job("language", "pretrain-7b", 32, "30h", "6h"), "third")
    story.advance(HOUR).commit(_job("language", "reward-model", 16, "30h", "4h"), "third")
    window = {"from": format_instant(now + 9 * HOUR + 30 * MINUTE), "until": format_instant(now + 11 * HOUR)}
    story.advance(30 * MINUTE).commit(
        _job("language", "pretrain-30b", 56, "30h", "4h")
        | _job("language", "evaluate", 8, "20m", "1h", after=["pretrain-30b"])
        | {"platform/firmware.yaml": document("Reservation", "firmware", nodeSelector={RACK: "r1"}, **window)},
        "third",
    )
    story.advance(now - story.clock.now).publish()


def make_screenshot(picture):
    now = int(time.time())
    with tempfile.TemporaryDirectory() as folder:
        nodes = [typed_node(f"h{n}", "h100", **{RACK: f"r{1 + n // 4}"}) for n in range(13)]
        story = Story(Path(folder, "training"), nodes, now - 6 * HOUR + 15 * MINUTE)
        try:
            _play(story, now)
        finally:
            story.close()
        size = {"width": 1280, "height": 800}
        with live_site(story.path) as served, chromium() as browser, visiting(browser, served, viewport=size) as visit:
            tab = visit.open(addresses.timeline(job="language/pretrain-30b"))
            tab.evaluate("scrollTo(0, 0)")
            # The details lie at the foot of the window, which is made to end just below the chart.
            chart, details = (tab.locator(each).bounding_box() for each in ("#chart", ".selected .details"))
            tab.set_viewport_size(size | {"height": round(chart["y"] + chart["height"] + details["height"] + 20)})
            tab.screenshot(path=picture)


if __name__ == "__main__":
    make_screenshot(sys.argv[1])
