"""The adapter for Kubeflow Trainer's TrainJob, which answers most questions from the JobSet that its operator makes."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace

from reconciler.model.objects import Kind, Manifest, dig
from reconciler.model.phases import Phase
from reconciler.model.pods import PodSet
from reconciler.model.queues import Queue
from reconciler.model.runtimes import TRAIN_JOB
from reconciler.model.snapshot import Progress
from reconciler.specs.problems import Problem
from reconciler.workloads.adapter import Adapter, Asked, Template
from reconciler.workloads.kinds.jobset import JobSet
from reconciler.workloads.kinds.trainer.checks import RUNTIME_REF, mismatches, own_problems
from reconciler.workloads.kinds.trainer.edits import write_back
from reconciler.workloads.kinds.trainer.job_sets import job_set_of
from reconciler.workloads.kinds.trainer.outlines import attached_to, has_runtime, runtime_ref
from reconciler.workloads.kinds.trainer.patches import Form, annotate_job_set, form_of, patches_in
from reconciler.workloads.live import maps, number, true_conditions, verdict
from reconciler.workloads.permissions.privileges import pod_privileges

_ENDINGS = {Phase.FAILED: "Failed", Phase.SUCCEEDED: "Complete"}
_VOLCANO_QUEUE = "scheduling.volcano.sh/queue-name"
_GROUP_POLICIES = {"volcano": "volcano", "elastic-quota": "coscheduling"}
"""For each back end, the `podGroupPolicy` under which the operator makes a PodGroup for it."""
_JOB_SET = JobSet()


def _form(manifest: Manifest) -> Form:
    return form_of(manifest.get("spec"), attached_to(manifest).release)


class TrainJob(Adapter):
    """The adapter for a TrainJob. Each replicated job of its runtime is a role.

    Its pods are known once the outline of its runtime is attached to it. Until then they are only presumed, so that it
    is never free, and they cannot be edited.
    """

    kind = TRAIN_JOB
    suspension = ("spec", "suspend")
    pod_labels = JobSet.pod_labels
    if_refused = "TrainJobs are neither started nor followed"
    keeps_node_rules = True
    is_edited_while_suspended = True
    is_remade_until_gone = True

    def problems(self, manifest: Manifest) -> list[Problem]:
        problems = own_problems(manifest)
        if problems or not has_runtime(manifest):
            return problems
        attached = attached_to(manifest)
        if attached.flaw:
            return [Problem(RUNTIME_REF, f"{attached.flaw}. Fix it, or use another")]
        if problems := list(mismatches(manifest["spec"], attached)):
            return problems
        found = _JOB_SET.problems(job_set_of(manifest))
        return [Problem(path if path[0] == "metadata" else (*RUNTIME_REF, *path), message) for path, message in found]

    def why_refused(self, manifest: Manifest) -> str:
        ref = runtime_ref(manifest)
        if dig(manifest, "spec", "managedBy") == "kueue.x-k8s.io/multikueue":
            return "it belongs to MultiKueue, which runs it in another cluster"
        if not has_runtime(manifest):
            return f"its {ref.kind} is not there, or cannot be read, so its cost is not known"
        why = attached_to(manifest).flaw
        return f"its {ref.kind} cannot be used: {why}" if why else ""

    def prepare(self, manifest: Manifest) -> None:
        manifest["spec"].pop("suspend", None)

    def templates(self, manifest: Manifest) -> list[Template]:
        return [replace(each, path=RUNTIME_REF) for each in _JOB_SET.templates(job_set_of(manifest))]

    @contextmanager
    def editing(self, manifest: Manifest) -> Iterator[list[Template]]:
        """The pods of its JobSet, whose changes become patches. Raises Invalid for one that no patch can make."""
        templates = deepcopy(self.templates(manifest)) if has_runtime(manifest) else []
        yield templates
        if templates:
            write_back(manifest, {each.role: each.pod for each in templates})

    def pod_sets(self, manifest: Manifest) -> tuple[PodSet, ...]:
        return _JOB_SET.pod_sets(job_set_of(manifest))

    def privileges(self, manifest: Manifest) -> Asked:
        """What its pods ask for. Until its runtime is known, that is what its own patches do."""
        if has_runtime(manifest):
            yield from ((what, RUNTIME_REF) for what, _ in _JOB_SET.privileges(job_set_of(manifest)))
            return
        for patch in patches_in(manifest.get("spec")):
            yield from ((what, patch.path_of(path)) for what, path in pod_privileges(patch.pod))

    def added_claims(self, manifest: Manifest) -> list[str]:
        return _JOB_SET.added_claims(job_set_of(manifest))

    def join_backend(self, manifest: Manifest, queue: Queue) -> bool:
        """Leave the PodGroup to the operator, if the runtime has it make one for the queue's back end."""
        if dig(attached_to(manifest).runtime, "podGroupPolicy", _GROUP_POLICIES[queue.backend]) is None:
            return False
        if queue.backend == "volcano":
            annotate_job_set(manifest["spec"], _form(manifest), {_VOLCANO_QUEUE: queue.name})
        return True

    def added_labels(self, manifest: Manifest, template: Template) -> dict[str, str]:
        return _JOB_SET.added_labels(job_set_of(manifest), template)

    def labels_its_pods(self, manifest: Manifest) -> bool:
        return _form(manifest).has_metadata

    def progress(self, manifest: Manifest) -> Progress:
        if ending := verdict(manifest, _ENDINGS):
            return ending
        jobs = maps(dig(manifest, "status", "jobsStatus"))
        if any(number(job.get(count), 0) for job in jobs for count in ("ready", "succeeded")):
            return Progress(Phase.RUNNING)
        return Progress(Phase.STARTING, "Suspended" if "Suspended" in true_conditions(manifest) else "")

    def simulated_status(self, phase: Phase, time: str) -> Manifest:
        if phase not in _ENDINGS:
            return {"jobsStatus": [{"ready": int(phase is Phase.RUNNING)}]}
        reason = "FailedJobs" if phase is Phase.FAILED else "AllJobsCompleted"
        return {
            "conditions": [{"type": _ENDINGS[phase], "status": "True", "reason": reason, "lastTransitionTime": time}]
        }

    def pods_to_start(self, manifest: Manifest) -> int:
        """As for its JobSet. Release 2.0 writes no `jobsStatus`, so where pods come in stages, one pod has to do."""
        return _JOB_SET.pods_to_start(job_set_of(manifest)) or int(not self.labels_its_pods(manifest))

    def pods_to_succeed(self, manifest: Manifest) -> int | None:
        return _JOB_SET.pods_to_succeed(job_set_of(manifest)) if has_runtime(manifest) else None

    def pods_left(self, manifest: Manifest) -> dict[str, int]:
        status = {"replicatedJobsStatus": dig(manifest, "status", "jobsStatus")}
        return _JOB_SET.pods_left(job_set_of(manifest) | {"status": status}) if has_runtime(manifest) else {}

    def run_once_roles(self, manifest: Manifest) -> tuple[str, ...]:
        return _JOB_SET.run_once_roles(job_set_of(manifest)) if has_runtime(manifest) else ()

    def made_objects(self, manifest: Manifest) -> dict[Kind, int]:
        return {JobSet.kind: 1} | _JOB_SET.made_objects(job_set_of(manifest))

    def is_fragile(self, manifest: Manifest) -> bool:
        return _JOB_SET.is_fragile(job_set_of(manifest))

    def makes_pods_later(self, manifest: Manifest) -> bool:
        """As for its JobSet. It also counts as such if no patch can pin it, or if Volcano is to choose its nodes."""
        if dig(attached_to(manifest).runtime, "podGroupPolicy", "volcano", "networkTopology"):
            return True
        return "affinity" not in _form(manifest).pod_fields or _JOB_SET.makes_pods_later(job_set_of(manifest))
