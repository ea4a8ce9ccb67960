"""A platform of twelve teams on 70 GPU nodes, which people reach through Git and the command line alone.

WEEK_COMMAND names another `reconciler` to try, such as that of an installed wheel.
"""

import os
import shlex
from contextlib import contextmanager

import yaml

from reconciler.model.objects import JOB_LABEL, NODE, OWNER_LABEL, POD
from tests.support import eventually
from tests.support.repos import Remote, write_files
from tests.support.site import GPU, SHORT_LEASE, command, daemon, execute
from tests.support.trees import document

TEAMS = (
    *("ads", "audio", "biology", "chemistry", "finance", "language"),
    *("maps", "robotics", "search", "speech", "vision", "weather"),
)
EAST = [f"h100-east-{n}" for n in range(17)]
WEST = [f"h100-west-{n}" for n in range(5)]
A100 = [f"a100-{n}" for n in range(48)]
_TOLERATIONS = [{"key": GPU, "operator": "Exists"}]


def _yaml(kind, name, **spec):
    return yaml.safe_dump(document(kind, name, **spec), sort_keys=False)


def pool(gpu):
    """The file of the parent of every team's queue for one type of GPU."""
    settings = {"nodeSelector": {"gpu": gpu}, "podDefaults": {"spec": {"tolerations": _TOLERATIONS}}}
    return {f"platform/queues/{gpu}.yaml": _yaml("Queue", gpu, defaultTimeLimit="24h", **settings)}


def queue(team, gpu, guarantee=None, ceiling=None, **spec):
    """The file of one team's queue for one type of GPU."""
    spec |= {key: {GPU: gpus} for key, gpus in (("min", guarantee), ("max", ceiling)) if gpus}
    spec |= {"parent": gpu, "namespace": team, "permissions": {"paths": [f"teams/{team}/**"]}}
    return {f"platform/queues/{team}-{gpu}.yaml": _yaml("Queue", f"{team}-{gpu}", **spec)}


def job(job_id, gpu, pods=1, task=None, **spec):
    """The file of a job, each of whose pods takes a whole node."""
    team, name = job_id.split("/")
    task = {"image": "train:1", "replicas": pods, "resources": {"cpu": 8, "memory": "64Gi", GPU: 8}, **(task or {})}
    return {f"teams/{job_id}.yaml": _yaml("Job", name, **{"queue": f"{team}-{gpu}", "tasks": [task], **spec})}


def by_id(done):
    """The rows of a command's JSON output, by job id."""
    return {row["id"]: row for row in done.json["jobs"]}


class Week:
    """The platform's repository and cluster, with what its users, its CI and its operators can do."""

    def __init__(self, folder, kube):
        self.folder, self.kube, self.remote = folder, kube, Remote(folder)
        self.work = self.remote.work
        self._command = shlex.split(os.environ.get("WEEK_COMMAND", "")) or command()

    def build_cluster(self):
        """Add the nodes, and foreign pods on one node of the east fabric and on half of each node of the west one."""
        taints = [{"key": GPU, "value": "present", "effect": "NoSchedule"}]
        for name in (*EAST, *WEST, *A100):
            gpu, *fabric, _ = name.split("-")
            self.kube.add_node(name, labels={"gpu": gpu} | ({"fabric": fabric[0]} if fabric else {}), taints=taints)
        self.kube.add_node("system", gpus=0)
        self.kube.add_namespace("legacy")
        for node, gpus in {EAST[0]: 8, **dict.fromkeys(WEST, 4)}.items():
            containers = [{"name": "main", "image": "notebook", "resources": {"limits": {GPU: gpus}}}]
            spec = {"nodeName": node, "tolerations": _TOLERATIONS, "containers": containers}
            self.kube.create(POD, {"metadata": {"name": node, "namespace": "legacy"}, "spec": spec})

    def cli(self, *arguments, status=0, cwd=None):
        """Run `reconciler` in a user's clone. It has no kubeconfig unless the arguments name one."""
        done = execute([*self._command, *map(str, arguments)], cwd=cwd or self.work)
        assert done.status == status, (done.out[-3000:], done.err)
        return done

    @contextmanager
    def running(self, name, *flags):
        """Run a replica, with a cache of its own, for the length of the block."""
        arguments = [*self._command, "run", self.remote.url, "--kubeconfig", self.kube.product_kubeconfig, *flags]
        env, log = os.environ | {"RECONCILER_CACHE": str(self.folder / name)}, self.folder / f"{name}.log"
        with daemon([*arguments, "--interval", "1s", *SHORT_LEASE], log, env=env, cwd=self.folder) as process:
            yield process
        assert "Traceback" not in log.read_text()

    def read(self, path):
        return (self.work / path).read_text()

    def edit(self, files):
        """Change files in the clone, without a commit."""
        write_files(self.work, files)

    def plan(self, output="json"):
        """The plan that CI would show for the uncommitted edits."""
        return self.cli("plan", "--base", "main", "--offline", "--format", output)

    def merge(self, files=None):
        return self.remote.commit(files or {})

    def explain(self, job_id):
        return by_id(self.cli("explain", job_id, "--format", "json"))[job_id]

    def records(self):
        return by_id(self.cli("status", "--format", "json"))

    def reaches(self, states):
        """Wait until each job is recorded in this phase, or as waiting for this reason. Gives all records."""

        def reached():
            found = self.records()
            now = {key: row["reason"] if row["phase"] == "Queued" else row["phase"] for key, row in found.items()}
            others = {key: now.get(key) for key in states if now.get(key) != states[key]}
            assert not others, others
            return found

        return eventually(reached, timeout=45)

    def dashboard(self):
        return self.remote.git("show", "status:README.md") if self.remote.tip("status") else ""

    def pods(self, job_id):
        team, name = job_id.split("/")
        return self.kube.list(POD, team, f"{JOB_LABEL}={name}")

    def finish(self, job_id, exit_code=0):
        self.kube.kubelet.finish(*job_id.split("/"), exit_code, timeout=60)

    def starts(self):
        """The job of every pod of ours that has run, in order."""
        started = list(self.kube.kubelet.started)
        return [f"{team}/{labels[JOB_LABEL]}" for team, labels, _ in started if OWNER_LABEL in labels]

    def set_ready(self, node, ready):
        conditions = [{"type": "Ready", "status": "True" if ready else "Unknown"}]
        self.kube.patch(NODE, "", node, {"status": {"conditions": conditions}}, "status")

    def lose_nodes_of(self, pods):
        """Do what Kubernetes does when the kubelets of these pods go silent. No node controller runs here."""
        lost = {"type": "DisruptionTarget", "status": "True", "reason": "DeletionByTaintManager"}
        for pod in pods:
            self.set_ready(pod["spec"]["nodeName"], False)
        for pod in pods:
            where = (POD, pod["metadata"]["namespace"], pod["metadata"]["name"])
            self.kube.patch(*where, {"status": {"conditions": [*pod["status"]["conditions"], lost]}}, "status")
        for pod in pods:
            self.kube.delete(POD, pod["metadata"]["namespace"], pod["metadata"]["name"])
