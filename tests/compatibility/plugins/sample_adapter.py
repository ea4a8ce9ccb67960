"""A third party's adapter for a made-up kind, written against release 0.1.0.

FROZEN: leave this file out of every rename and move. It stands for packages that users have installed and that we
cannot edit. If it stops working, fix the product.

It uses every name that the release's documented example, `kinds/volcano.py`, imports, every function of
`workloads.live`, and every member of the release's `Adapter`.
"""

from contextlib import contextmanager

from pydantic import Field

from reconciler.model.objects import Kind, Manifest, dig
from reconciler.model.phases import Phase
from reconciler.model.queues import Queue
from reconciler.model.snapshot import Progress
from reconciler.specs.fields import MAX_REPLICAS
from reconciler.specs.names import DnsLabel
from reconciler.specs.problems import Problem, below
from reconciler.specs.validation import Partial, validate
from reconciler.workloads.adapter import Adapter, Template
from reconciler.workloads.host_names import name_problems
from reconciler.workloads.kinds import roles
from reconciler.workloads.live import (
    instant,
    mapping,
    maps,
    number,
    progress_by_word,
    readable,
    text,
    true_conditions,
    verdict,
)

GROUPS = ("spec", "groups")
PHASES = {"Booting": Phase.STARTING, "Training": Phase.RUNNING, "Done": Phase.SUCCEEDED}


class Group(Partial):
    name: DnsLabel
    replicas: int = Field(1, ge=0, le=MAX_REPLICAS)
    template: Manifest


class Spec(Partial):
    groups: list[Group] = Field(min_length=1)
    min_available: int = Field(0, ge=0)


class SampleJob(Adapter):
    kind = Kind("sample.example/v1", "SampleJob", "samplejobs")
    suspension = ("spec", "paused")
    pod_labels = ("sample.example/job",)
    priority_class = ("spec", "priorityClassName")
    volcano_queue = ("spec", "queue")
    selector = ""

    def problems(self, manifest):
        spec, problems = validate(Spec, manifest.get("spec"))
        if spec is None:
            return below(("spec",), problems)
        for index, group in enumerate(spec.groups):
            problems += roles.pod_problems({"template": group.template}, (*GROUPS, index))
        if spec.min_available > sum(group.replicas for group in spec.groups):
            problems.append(Problem(("spec", "minAvailable"), "the sample has too few pods"))
        templates = self.templates(manifest)
        return problems or [
            *roles.twin_problems([template.role for template in templates], GROUPS),
            *roles.size_problems(templates, GROUPS),
            *name_problems(dig(manifest, "metadata", "name"), roles.numbered(templates), has_service=False),
        ]

    def prepare(self, manifest):
        manifest["spec"].pop("paused", None)

    def templates(self, manifest):
        templates = []
        for index, group in enumerate(maps(dig(manifest, *GROUPS))):
            count = number(group.get("replicas"), 1)
            for each in roles.role_template(text(group.get("name")), count, group, (*GROUPS, index)):
                templates.append(Template(each.role, each.count, each.pod, each.path))
        return templates

    def progress(self, manifest):
        if "Crashed" in true_conditions(manifest):
            return verdict(manifest, {Phase.FAILED: "Crashed"})
        status = mapping(manifest.get("status"))
        progress = progress_by_word(status.get("state"), PHASES, status.get("endedAt"))
        return Progress(progress.phase, progress.word, progress.ended or instant(status.get("endedAt")))

    def simulated_status(self, phase, time):
        if phase is Phase.FAILED:
            return {"conditions": [{"type": "Crashed", "status": "True", "lastTransitionTime": time}]}
        word = next(word for word, each in PHASES.items() if each is phase)
        return {"state": word, "endedAt": time} if phase is Phase.SUCCEEDED else {"state": word}

    @contextmanager
    def editing(self, manifest):
        with super().editing(manifest) as templates:
            yield templates

    def privileges(self, manifest):
        yield from super().privileges(manifest)
        if dig(manifest, "spec", "nodeScratch"):
            yield "hostPath", ("spec", "nodeScratch")

    def added_claims(self, manifest):
        claim = text(dig(manifest, "spec", "outputClaim"))
        return [claim] if claim else super().added_claims(manifest)

    def join_backend(self, manifest, queue: Queue):
        super().join_backend(manifest, queue)
        return queue.backend == "volcano"

    def pods_to_start(self, manifest):
        return number(dig(manifest, "spec", "minAvailable"), 0) or super().pods_to_start(manifest)

    def pod_tags(self, manifest):
        return super().pod_tags(manifest)

    def why_not_suspendable(self, manifest):
        return super().why_not_suspendable(manifest)

    def is_suspended(self, manifest):
        return super().is_suspended(manifest)

    def pod_sets(self, manifest):
        return tuple(roles.with_init_container(each, {"cpu": "10m"}) for each in super().pod_sets(manifest))

    def pods_to_succeed(self, manifest):
        return super().pods_to_succeed(manifest)

    def is_fragile(self, manifest):
        policies = {readable(each.pod["spec"]).get("restartPolicy") for each in self.templates(manifest)}
        return policies == {"Never"} or super().is_fragile(manifest)

    def expires(self, manifest):
        return super().expires(manifest)
