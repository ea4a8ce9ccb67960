"""`demo`: the example repository, two changes to it, and the real reconciler on a simulated cluster."""

import shlex
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import orjson

from reconciler.cluster.api import Query
from reconciler.cluster.simulated import default_objects
from reconciler.commands.plan.proposal import Proposal
from reconciler.commands.plan.review import live_reviewer
from reconciler.commands.simulate.virtual_time import VirtualClock, instants
from reconciler.commands.status import read_status
from reconciler.git.specs.authoring import WorkTree
from reconciler.model.errors import UsageError
from reconciler.model.objects import POD, Ref
from reconciler.model.phases import FINAL
from reconciler.model.records import Status
from reconciler.model.times import HOUR, MINUTE, format_instant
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
_MAINTENANCE = """\
apiVersion: reconciler.gitops/v1
kind: Reservation
metadata:
  name: {rack}-firmware
spec:
  from: {start}
  until: {end}
  nodeSelector: {{example.com/rack: {rack}}}
"""
_RACK = "r6"
"""The first rack of A100s, which is the one that their jobs fill first."""
_RESULTS = {
    "4": {"word_error_rate": 0.094, "latency_ms": 41},
    "8": {"word_error_rate": 0.071, "latency_ms": 68},
    "16": {"word_error_rate": 0.076, "latency_ms": 127},
}
"""The made-up numbers that the example's trials report, by their `--beam`."""


class _Cluster(Simulation):
    """The simulated cluster, whose pods run no program. It reports results for the trials, as their program would."""

    def advance(self) -> None:
        super().advance()
        for pod in self.api.list(Query(POD, "speech")).items:
            command = pod["spec"]["containers"][0]["command"]
            if pod["status"]["phase"] == "Succeeded" and "--beam" in command:
                (container,) = pod["status"]["containerStatuses"]
                ended = container["state"]["terminated"] | {"message": orjson.dumps(_RESULTS[command[-1]]).decode()}
                status = {"containerStatuses": [container | {"state": {"terminated": ended}}]}
                self.api.patch(Ref(POD, "speech", pod["metadata"]["name"]), {"status": status})


def run_demo(folder: Path | None, tell: Callable[[str], object]) -> tuple[Path, Status]:
    """Make a repository in `folder` and take two pull requests through it, telling each step.

    Returns the repository's path, and its status at the end.
    """
    path = _empty_folder(folder)
    # The story takes three and a half hours. It starts four hours ago, so that its commits are not dated in the future.
    clock, git = VirtualClock(wall_clock() - 4 * HOUR), WorkTree(path)
    tell("The cluster in this demo is simulated, as are time and results. Git and the reconciler are the real thing.")
    shutil.copytree(_example(), path, dirs_exist_ok=True, copy_function=shutil.copyfile)
    git.run("init", "--initial-branch=main")
    git.commit("Declare the queues and the first jobs")
    _reconcile(path, clock, until=clock.now)
    tell("\n1. Four teams share 160 H100s and 64 A100s, and their first jobs have been admitted.")

    tell("\n2. A pull request adds two 8-GPU jobs. The vision queue has H100s left for one, so the other gets A100s.")
    jobs = {f"teams/vision/{name}.yaml": _JOB.format(name=name) for name in ("vit-base", "vit-large")}
    tell(_merged_with_plan(path, clock, "compare-vit", "Compare two vision transformers", jobs))
    _reconcile(path, clock, until=clock.now)

    tell(f"\n3. It is merged. A second one takes rack {_RACK} out for an hour, starting in half an hour.")
    start = clock.now + 30 * MINUTE
    window = _MAINTENANCE.format(rack=_RACK, start=format_instant(start), end=format_instant(start + HOUR))
    files = {"platform/maintenance.yaml": window}
    tell(_merged_with_plan(path, clock, "firmware", f"Update the firmware of rack {_RACK}", files))

    _reconcile(path, clock)
    tell("\n4. That is merged too, and the reconciler runs until every job has ended.\n\n$ git log status-simulated")
    tell(git.run("log", "--reverse", "--date=format:%H:%M", "--format=%h %ad %s", "status-simulated", "--"))
    status, _ = read_status(str(path), None, simulated=True)
    tell(f"\n$ reconciler status\n{status_text(status)}")
    tell(f"\nThe repository is in {path}\nTry: {_command('status', path)}")
    tell(f"\nTo open its pages, run this and go to the address that it prints:\n  {_command('ui', path)}")
    return path, status


def _command(verb: str, path: Path) -> str:
    """A command to paste into a shell. It names the program that is running, which `make demo` puts on no PATH."""
    running, on_path = Path(sys.argv[0]), shutil.which("reconciler")
    if running.name != "reconciler":
        return shlex.join([sys.executable, "-m", "reconciler", verb, str(path)])
    is_on_path = on_path is not None and Path(on_path).resolve() == running.resolve()
    return shlex.join(["reconciler" if is_on_path else str(running.absolute()), verb, str(path)])


def _merged_with_plan(path: Path, clock: VirtualClock, branch: str, subject: str, files: dict[str, str]) -> str:
    """Commit the files on a new branch, and merge it. Returns the plan that a reviewer saw before the merge."""
    git = WorkTree(path)
    git.run("switch", "--create", branch)
    for name, text in files.items():
        (path / name).write_text(text)
    git.commit(subject)
    with live_reviewer(Proposal(str(path), None, "main"), Simulation(default_objects(), clock)) as review:
        plan = review_text(review(), 100)
    git.run("switch", "main")
    git.run("merge", "--no-ff", "--no-edit", branch)
    return f"\n$ reconciler plan --base main\n{plan}"


def _reconcile(path: Path, clock: VirtualClock, until: int | None = None) -> None:
    """Run the reconciler in virtual time, until every job has ended or the clock would pass `until`."""
    target, source = _Cluster(default_objects(), clock), Source(str(path), commits_only=True)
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
