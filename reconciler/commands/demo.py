"""`demo`: the example repository, a change to it, and the real reconciler on a simulated cluster."""

import shlex
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from reconciler.cluster.simulated import default_objects
from reconciler.commands.plan.proposal import Proposal
from reconciler.commands.plan.review import live_reviewer
from reconciler.commands.simulate.virtual_time import VirtualClock, instants
from reconciler.commands.status import read_status
from reconciler.git.specs.authoring import WorkTree
from reconciler.model.errors import UsageError
from reconciler.model.phases import FINAL
from reconciler.model.records import Status
from reconciler.model.times import DAY
from reconciler.reports.review.terminal import review_text
from reconciler.reports.status.records import status_text
from reconciler.service.specs.source import Source
from reconciler.service.target import Simulation
from reconciler.service.wiring import open_reconciler, wall_clock

_JOB = """\
apiVersion: reconciler.gitops/v1
kind: Job
metadata:
  name: {name}
  annotations:
    reconciler.gitops/simulate-runtime: 45m
spec:
  queue: vision
  tasks:
    - image: registry.example/vision/train:1.4
      command: [torchrun, --nproc-per-node=8, train.py, --model, {name}]
      resources: {{cpu: 48, memory: 384Gi, nvidia.com/gpu: 8}}
"""


def run_demo(folder: Path | None, tell: Callable[[str], object]) -> tuple[Path, Status]:
    """Make a repository in `folder` and take a pull request through it, telling each step.

    Returns the repository's path, and its status at the end.
    """
    path = _empty_folder(folder)
    # The story takes some hours. It starts a day ago, so that its commits are not dated in the future.
    clock, git = VirtualClock(wall_clock() - DAY), WorkTree(path)
    tell("The cluster in this demo is simulated, and so is time. Git and the reconciler are the real thing.")
    shutil.copytree(_example(), path, dirs_exist_ok=True, copy_function=shutil.copyfile)
    git.run("init", "--initial-branch=main")
    git.commit("Declare the queues and the first jobs")
    _reconcile(path, clock, until=clock.now)
    tell("\n1. Four teams share 160 GPUs, and their first jobs have been admitted.")

    git.run("switch", "--create", "compare-vit")
    for name in ("vit-base", "vit-large"):
        (path / "teams" / "vision" / f"{name}.yaml").write_text(_JOB.format(name=name))
    git.commit("Compare two vision transformers")
    tell("\n2. A pull request adds two 8-GPU jobs to the vision queue. Its plan:\n\n$ reconciler plan --base main")
    with live_reviewer(Proposal(str(path), None, "main"), Simulation(default_objects(), clock)) as review:
        tell(review_text(review(), 100))

    git.run("switch", "main")
    git.run("merge", "--no-ff", "--no-edit", "compare-vit")
    _reconcile(path, clock)
    tell("\n3. It is merged, and the reconciler runs until every job has ended.\n\n$ git log status-simulated")
    tell(git.run("log", "--reverse", "--date=format:%H:%M", "--format=%h %ad %s", "status-simulated", "--"))
    status, _ = read_status(str(path), None, simulated=True)
    tell(f"\n$ reconciler status\n{status_text(status)}")
    tell(f"\nThe repository is in {path}\nTry: reconciler status {shlex.quote(str(path))}")
    return path, status


def _reconcile(path: Path, clock: VirtualClock, until: int | None = None) -> None:
    """Run the reconciler in virtual time, until every job has ended or the clock would pass `until`."""
    target, source = Simulation(default_objects(), clock), Source(str(path), commits_only=True)
    with open_reconciler(source, target, writes=True, on_change=lambda: None) as reconciler:
        for plan, failures in instants(reconciler, target, clock, until):
            if failures:
                raise failures[0]
            if all(job.phase in FINAL for job in plan.jobs.values()):
                return


def _empty_folder(folder: Path | None) -> Path:
    """The folder for the demo's repository, made if need be. With none given, it is a temporary one."""
    if not shutil.which("git"):
        raise UsageError("The demo needs git. Install it.")
    if folder is None:
        return Path(tempfile.mkdtemp(prefix="reconciler-demo-"))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise UsageError(f"{folder} is not empty. Name a new or empty folder.")
    except OSError as error:
        raise UsageError(f"{folder}: {error.strerror}. Name a new or empty folder.") from None
    return folder.resolve()


def _example() -> Path:
    """The folder of the example repository. In a checkout it lies beside the package, and a wheel carries it inside."""
    package = Path(__file__).parent.parent
    return package / "example" if (package / "example").is_dir() else package.parent / "examples" / "repo"
