"""Regenerates the README's plan comment and dashboard: `python docs/samples.py`.

Vision has borrowed the whole simulated cluster when language asks for its guarantee back.
"""

import json
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

from reconciler.cluster.simulated import default_objects
from reconciler.commands.plan.proposal import Proposal
from reconciler.commands.plan.review import live_reviewer
from reconciler.commands.simulate.virtual_time import VirtualClock, instants
from reconciler.git.specs.authoring import WorkTree
from reconciler.model.times import HOUR, parse_instant
from reconciler.reports.review.markdown import review_markdown
from reconciler.service.specs.source import Source
from reconciler.service.target import Simulation
from reconciler.service.wiring import open_reconciler

GPU = "nvidia.com/gpu"
ON_GPU_NODES = {"spec": {"tolerations": [{"key": GPU, "operator": "Exists"}]}}
START = parse_instant("2027-01-05T06:00")


def generate(root: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        repo, clock = Path(folder), VirtualClock(START)
        git = WorkTree(repo)
        git.run("init", "--initial-branch=main")
        (repo / ".reconciler.yaml").write_text("platformPaths: [vision.yaml, language.yaml]")
        for name, guarantee in (("vision", 96), ("language", 64)):
            _declare(repo, "Queue", name, min={GPU: guarantee}, max={GPU: 160}, podDefaults=ON_GPU_NODES)
        _job(repo, "vision", "train-vit", nodes=12, timeLimit="24h")
        _job(repo, "vision", "distill", nodes=4, timeLimit="6h")
        _job(repo, "vision", "embed-catalog", nodes=4, timeLimit="8h", priority="low")
        git.commit("Declare the queues and the first jobs")
        _run(repo, clock, hours=3)

        git.run("switch", "--create", "finetune")
        _job(repo, "language", "finetune", nodes=4, timeLimit="4h", priority="high")
        _job(repo, "vision", "sweep", nodes=1, timeLimit="1h", priority="low", matrix={"seed": list(range(40))})
        git.commit("Fine-tune, and sweep over seeds")
        with live_reviewer(Proposal(folder, None, "main"), Simulation(default_objects(), clock)) as review:
            _show_plan(root / "README.md", review_markdown(review()))

        git.run("switch", "main")
        git.run("merge", "finetune")
        _run(repo, clock, hours=6)
        git.run("switch", "status-simulated")
        _copy_dashboard(repo, root / "docs/images/dashboard")


def _declare(repo: Path, kind: str, name: str, **spec: Any) -> None:
    document = {"apiVersion": "reconciler.gitops/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}
    (repo / f"{name}.yaml").write_text(json.dumps(document))


def _job(repo: Path, queue: str, name: str, nodes: int, **spec: Any) -> None:
    task = {
        "replicas": nodes,
        "image": "registry.example/train:1.4",
        "resources": {"cpu": 32, "memory": "256Gi", GPU: 8},
    }
    task["command"] = ["torchrun", "train.py", *(f"--{key}=${{{{ matrix.{key} }}}}" for key in spec.get("matrix", ()))]
    _declare(repo, "Job", name, queue=queue, framework="pytorch", tasks=[task], **spec)


def _run(repo: Path, clock: VirtualClock, hours: int) -> None:
    target, until = Simulation(default_objects(), clock), clock.now + hours * HOUR
    with open_reconciler(
        Source(str(repo), commits_only=True), target, writes=True, on_change=lambda: None
    ) as reconciler:
        for _, failures in instants(reconciler, target, clock, until):
            assert not failures, failures
    clock.now = until


def _show_plan(readme: Path, comment: str) -> None:
    """As a quotation, with its headings below the README's own."""
    quoted = re.sub("^", "> ", re.sub("^#", "##", comment, flags=re.M), flags=re.M).replace("> \n", ">\n")
    before, _, after = re.split("<!-- /?plan -->", readme.read_text(encoding="utf-8"))
    readme.write_text(f"{before}<!-- plan -->\n{quoted}\n\n<!-- /plan -->{after}", encoding="utf-8")


def _copy_dashboard(branch: Path, folder: Path) -> None:
    """The front page and its chart. Links to the rest of the branch become text."""
    (folder / "dashboard").mkdir(parents=True, exist_ok=True)
    shutil.copyfile(branch / "dashboard/use.svg", folder / "dashboard/use.svg")
    page = re.sub(r"(?<!!)\[([^\]]*)\]\([^)]*\)", r"\1", (branch / "README.md").read_text(encoding="utf-8"))
    (folder / "README.md").write_text(page, encoding="utf-8")


if __name__ == "__main__":
    generate(Path(__file__).parents[1])
