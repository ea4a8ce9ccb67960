"""The adapter for Volcano's Job. docs/kinds.md names this file as the example for writers of adapters."""

from dataclasses import replace

from pydantic import Field

from reconciler.model.objects import Kind, Manifest, dig
from reconciler.model.phases import Phase
from reconciler.model.queues import Queue
from reconciler.model.snapshot import Progress
from reconciler.specs.fields import MAX_REPLICAS
from reconciler.specs.names import DnsLabel
from reconciler.specs.problems import Problem, below
from reconciler.specs.validation import Partial, validate
from reconciler.workloads.adapter import Adapter, Asked, Template
from reconciler.workloads.host_names import name_problems
from reconciler.workloads.kinds import roles
from reconciler.workloads.live import maps, number, progress_by_word, text
from reconciler.workloads.permissions.privileges import claim_privileges, under

_TASKS = ("spec", "tasks")
_WORDS = {Phase.STARTING: "Pending", Phase.RUNNING: "Running", Phase.SUCCEEDED: "Completed", Phase.FAILED: "Failed"}
_PHASES = {word: phase for phase, word in _WORDS.items()} | {
    **dict.fromkeys(("Restarting", "Completing", "Aborting", "Terminating"), Phase.RUNNING),
    "Terminated": Phase.FAILED,
}


class _Task(Partial):
    name: DnsLabel = ""
    replicas: int = Field(0, ge=0, le=MAX_REPLICAS)
    min_available: int = Field(0, ge=0)
    template: Manifest


class _Spec(Partial):
    tasks: list[_Task] = Field(min_length=1)
    min_available: int = Field(0, ge=0)
    ttl_seconds_after_finished: int | None = Field(None, ge=0)


def _tasks(manifest: Manifest) -> list[Manifest]:
    return maps(dig(manifest, *_TASKS))


def _fewest_pods(task: Manifest) -> int:
    return number(task.get("minAvailable"), number(task.get("replicas"), 0))


class VolcanoJob(Adapter):
    """The adapter for a Volcano Job. Each task is a role, and the controller makes the job's PodGroup itself."""

    kind = Kind("batch.volcano.sh/v1alpha1", "Job", "jobs")
    pod_labels = ("volcano.sh/job-name",)
    priority_class = ("spec", "priorityClassName")
    volcano_queue = ("spec", "queue")
    ttl_field = ("spec", "ttlSecondsAfterFinished")

    def problems(self, manifest: Manifest) -> list[Problem]:
        spec, problems = validate(_Spec, manifest.get("spec"))
        if spec is None:
            return below(("spec",), problems)
        for index, task in enumerate(spec.tasks):
            problems += roles.pod_problems({"template": task.template}, (*_TASKS, index))
            if task.min_available > task.replicas:
                problems.append(Problem((*_TASKS, index, "minAvailable"), "minAvailable is above replicas. Lower it"))
        pods = sum(task.replicas for task in spec.tasks)
        if spec.min_available > pods:
            problems.append(Problem(("spec", "minAvailable"), f"minAvailable is above the job's {pods} pods. Lower it"))
        templates = self.templates(manifest)
        return problems or [
            *roles.twin_problems([template.role for template in templates], _TASKS),
            *roles.size_problems(templates, _TASKS),
            *name_problems(dig(manifest, "metadata", "name"), roles.numbered(templates), has_service=False),
        ]

    def prepare(self, manifest: Manifest) -> None:
        """Change nothing.

        A Volcano Job cannot be created suspended, and its controller kills the pods that outlive it.
        """

    def templates(self, manifest: Manifest) -> list[Template]:
        templates = []
        for index, task in enumerate(_tasks(manifest)):
            # This is the name that Volcano's webhook gives.
            role = text(task.get("name")) or f"default{index}"
            templates += roles.role_template(role, number(task.get("replicas"), 0), task, (*_TASKS, index))
        return templates

    def privileges(self, manifest: Manifest) -> Asked:
        yield from super().privileges(manifest)
        for index, volume in enumerate(maps(dig(manifest, "spec", "volumes"))):
            yield from under(("spec", "volumes", index, "volumeClaim"), claim_privileges(volume.get("volumeClaim")))

    def added_labels(self, manifest: Manifest, template: Template) -> dict[str, str]:
        of_task = {"volcano.sh/task-spec": template.role, "volcano.sh/task-index": roles.index_label(template.count)}
        return super().added_labels(manifest, template) | of_task

    def added_claims(self, manifest: Manifest) -> list[str]:
        return [name for each in maps(dig(manifest, "spec", "volumes")) if (name := text(each.get("volumeClaimName")))]

    def join_backend(self, manifest: Manifest, queue: Queue) -> bool:
        super().join_backend(manifest, queue)
        return queue.backend == "volcano"

    def progress(self, manifest: Manifest) -> Progress:
        state = dig(manifest, "status", "state")
        progress = progress_by_word(dig(state, "phase"), _PHASES, dig(state, "lastTransitionTime"))
        return replace(progress, succeeding=progress.word == "Completing")

    def simulated_status(self, phase: Phase, time: str) -> Manifest:
        return {"state": {"phase": _WORDS[phase], "lastTransitionTime": time}}

    def pods_to_start(self, manifest: Manifest) -> int:
        first = sum(_fewest_pods(task) for task in _tasks(manifest) if not task.get("dependsOn"))
        return min(first, number(dig(manifest, "spec", "minAvailable"), 0) or first)

    def pods_to_succeed(self, manifest: Manifest) -> int | None:
        return sum(number(task.get("replicas"), 0) for task in _tasks(manifest)) or None

    def is_suspended(self, manifest: Manifest) -> bool:
        return bool(dig(manifest, "status", "state", "phase") == "Aborted")
