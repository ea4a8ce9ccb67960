"""A small repository that has one of everything that a page can show. Its story takes five hours, and ends now."""

import json
import shutil
import time

from reconciler.cluster.api import Query
from reconciler.cluster.simulated import kubelet
from reconciler.git.status.layout import finished_path
from reconciler.model.objects import JOB_LABEL, POD
from reconciler.model.times import HOUR, MINUTE, format_instant
from tests.support import site
from tests.support.flavors import flavor, quota, typed_node
from tests.support.sessions import open_session
from tests.support.site import GPU, document
from tests.support.stories import Story, change_status

HOSTILE = """<img src=x onerror=alert(1)>"'&</script>{{7*7}}$(id)"""
"""Text that does harm wherever it is not escaped. It is a user, a matrix value, a file's name and an unknown field."""
SECRET = "hunter2-never-shown"
"""An env value and an argument of every job, which no page may have."""
VALUE = "adamw-private"
"""A matrix value, which only a site that shows values may have."""
DAMAGED = "speech/scratch"
RACK = "example.com/rack"


def make_rich_site(folder, now=None):
    """Make the repositories `rich` and `sound` in a folder. They differ in one damaged record, which fails `status`."""
    now = (now or int(time.time())) // MINUTE * MINUTE
    nodes = [typed_node(f"h{n}", "h100", **{RACK: f"r{1 + n // 3}"}) for n in range(6)]
    nodes += [typed_node(f"a{n}", "a100", **{RACK: f"r{3 + n // 3}"}) for n in range(6)]
    story = Story(folder / "sound", nodes, now - 5 * HOUR)
    try:
        _morning(story)
        _trouble(story)
        _backlog(story, now)
        story.advance(now - story.clock.now).publish()
    finally:
        story.close()
    shutil.copytree(folder / "sound", folder / "rich")
    change_status(folder / "rich", {finished_path(DAMAGED): "phase: [unclosed"})


def _platform():
    def queue(name, **spec):
        return site.queue(name, namespace=name, defaultTimeLimit="8h", **spec)

    budget = {"period": "month", "hours": {GPU: 5000}}
    documents = (
        flavor("h100", topologyLevels=[RACK], prices={GPU: 2.5}),
        flavor("a100", topologyLevels=[RACK], prices={GPU: 1.2}),
        site.cluster("main", prices={"cpu": 0.04}, quarantine={"failures": 2, "within": "1h", "for": "24h"}),
        queue("research", gpus=80),
        queue("vision", gpus=48, parent="research", budget=budget, flavors=[quota("h100", min=16), quota("a100")]),
        queue("language", gpus=48, parent="research", flavors=[quota("h100", min=24)]),
        queue("speech", gpus=24, budget=budget | {"hours": {GPU: 900}}, flavors=[quota("a100", min=16)]),
        queue("robotics", gpus=8, flavors=[quota("a100")]),
    )
    files = {f"platform/{each['metadata']['name']}.yaml": each for each in documents}
    return files | {".reconciler.yaml": "platformPaths: [platform/**]"}


def _job(queue, name, gpus, runtime, pods=1, fails=False, **spec):
    task = {"replicas": pods, "resources": {GPU: gpus, "cpu": 4 * gpus}, "env": {"TOKEN": SECRET}}
    task["command"] = ["train", SECRET, *(f"${{{{ matrix.{key} }}}}" for key in spec.get("matrix", ()))]
    metadata = site.scripted(runtime, fails) | {"labels": {"project": f"{queue}-2027"}}
    return {f"teams/{queue}/{name}.yaml": site.job(name, gpus, task, metadata, queue=queue, **spec)}


def _morning(story):
    """A matrix with results, a job that fails each retry, a schedule, and a job that borrows."""
    matrix = {"lr": [0.001, 0.01, 0.1], "optimizer": [VALUE, HOSTILE]}
    story.commit(
        _platform()
        | _job("vision", "sweep", 2, "40m", matrix=matrix, timeLimit="1h")
        | _job("vision", "pretrain", 8, "30h", pods=2, timeLimit="14h")
        | _job("speech", "flaky", 4, "15m", fails=True, retries=2, user="someone")
        | _job("speech", "scratch", 1, "40m")
        | _job(
            "speech",
            "nightly",
            2,
            "20m",
            timeLimit="30m",
            schedule={"cron": f"{(story.clock.now // MINUTE + 30) % 60} * * * *"},
        )
    )
    story.advance(39 * MINUTE)
    pods = [
        pod for pod in story.api.list(Query(POD, "vision")).items if "sweep" in pod["metadata"]["labels"][JOB_LABEL]
    ]
    for number, pod in enumerate(sorted(pods, key=lambda pod: pod["metadata"]["name"])):
        ended = json.loads(json.dumps(kubelet.ended(pod, 0, format_instant(story.clock.now))))
        result = {"accuracy": round(0.71 + 0.04 * (number * 5 % 6), 2), "loss": round(0.9 - 0.11 * (number * 5 % 6), 2)}
        ended["status"]["containerStatuses"][0]["state"]["terminated"]["message"] = json.dumps(result)
        story.nodes._store.put(ended)
    story.advance(21 * MINUTE)
    story.commit(_job("vision", "ablation", 8, "30h", pods=2, timeLimit="12h", flavors=["h100"]), "second")
    story.advance(HOUR)


def _trouble(story):
    """The borrower is evicted, a node refuses pods until it is in quarantine, and another goes down."""
    story.commit(_job("language", "llm", 8, "30h", pods=3, timeLimit="10h"), "third")
    story.nodes.refuse("a0")
    story.commit(_job("speech", "align", 4, "25m") | _job("speech", "decode", 4, "35m"), "someone")
    story.advance(HOUR)
    story.nodes.silence("a5")


def _backlog(story, now):
    """Jobs that wait for several reasons, a session, reservations, and a file with an error."""
    hostile = _job("speech", "hostile", 2, "30h", user=HOSTILE, timeLimit="9h")
    window = {"from": format_instant(now + 4 * HOUR), "until": format_instant(now + 6 * HOUR)}
    deadline = {"from": format_instant(now + 20 * HOUR), "until": format_instant(now + 44 * HOUR)}
    story.commit(
        {f"teams/speech/{HOSTILE.replace('/', '')}.yaml": hostile.popitem()[1]}
        | _job("speech", "asr", 8, "30h", pods=2, timeLimit="7h", topology={"preferred": [RACK]})
        | _job("vision", "finetune", 4, "30h", timeLimit="9h", flavors=["a100"], user="second")
    )
    story.advance(10 * MINUTE).commit(
        _job("vision", "evaluate", 1, "10m", timeLimit="30m", after=["pretrain"])
        | _job("vision", "parked", 1, "10m", state="held")
        | {
            "teams/vision/broken.yaml": site.job("broken", queue="vision", **{HOSTILE: 1}),
            "platform/firmware.yaml": document("Reservation", "firmware", nodeSelector={RACK: "r4"}, **window),
            "platform/paper.yaml": document("Reservation", "paper", resources={GPU: 16}, queues=["speech"], **deadline),
        }
    )
    story.advance(20 * MINUTE)
    user = {"user": "someone", "queue": "vision", "namespace": "vision"}
    open_session(story.api, "notebook", gpus=1, limit="6h", keep=True, **user)
    story.commit(
        _job("language", "llm-large", 8, "30h", pods=4, timeLimit="6h", topology={"preferred": [RACK]})
        | _job("speech", "search", 8, "2h", matrix={"beam": [2, 4, 8, 16]}, timeLimit="3h"),
        "third",
    )
