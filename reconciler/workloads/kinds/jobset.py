"""The adapter for JobSet, which is a group of batch Jobs."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

from pydantic import Field

from reconciler.model.objects import BATCH_JOB, SERVICE, Kind, Manifest, dig
from reconciler.model.phases import Phase
from reconciler.model.pod_traits import VARIES
from reconciler.model.pods import ExclusiveDomains, PodSet
from reconciler.model.runtimes import JOB_SET
from reconciler.model.snapshot import Progress
from reconciler.specs.fields import MAX_REPLICAS
from reconciler.specs.names import DnsLabel
from reconciler.specs.problems import Path, Problem, below
from reconciler.specs.validation import Partial, validate
from reconciler.workloads.adapter import Adapter, Asked, Template
from reconciler.workloads.host_names import name_problems
from reconciler.workloads.kinds import roles
from reconciler.workloads.kinds.batch import (
    JobSpec,
    concurrent_pods,
    labels_of_pods,
    makes_pods_later,
    replaces_no_pod,
    restart_problems,
    runs_in_one_wave,
    selector_problems,
)
from reconciler.workloads.live import maps, number, text, true_conditions, verdict
from reconciler.workloads.permissions.privileges import claim_privileges, under

_ENDINGS = {Phase.FAILED: "Failed", Phase.SUCCEEDED: "Completed"}
_JOBS = ("spec", "replicatedJobs")
_EXCLUSIVE = "alpha.jobset.sigs.k8s.io/exclusive-topology"
_BY_NODE_SELECTOR = "alpha.jobset.sigs.k8s.io/node-selector"
"""The annotation that has each Job select nodes that were labelled for it beforehand, whatever is chosen here."""


class _ChildJob(Partial):
    spec: JobSpec


class _ReplicatedJob(Partial):
    name: DnsLabel
    replicas: int = Field(1, ge=0, le=MAX_REPLICAS)
    template: _ChildJob


class _Spec(Partial):
    replicated_jobs: list[_ReplicatedJob] = Field(min_length=1)
    ttl_seconds_after_finished: int | None = Field(None, ge=0)
    managed_by: Literal["jobset.sigs.k8s.io/jobset-controller"] | None = None


def _jobs(manifest: Manifest) -> list[Manifest]:
    return maps(dig(manifest, *_JOBS))


def _pods_to_complete(job: Manifest) -> int:
    """How many pods must succeed for all replicas of a replicated job to complete."""
    spec = dig(job, "template", "spec")
    return number(job.get("replicas"), 1) * number(dig(spec, "completions"), concurrent_pods(spec))


def _lasting_jobs(manifest: Manifest) -> list[Manifest]:
    """The replicated jobs, or none if the failure policy may restart Jobs, which includes those that have completed."""
    policy = dig(manifest, "spec", "failurePolicy")
    is_unlimited = any("IgnoreMaxRestarts" in text(rule.get("action")) for rule in maps(dig(policy, "rules")))
    return [] if is_unlimited or dig(policy, "maxRestarts") else _jobs(manifest)


def _annotation(manifest: Manifest, job: Manifest, key: str) -> object:
    """The value of an annotation for a replicated job: that of its own template, or else the JobSet's."""
    own = dig(job, "template", "metadata", "annotations", key)
    return dig(manifest, "metadata", "annotations", key) if own is None else own


def _selects_its_nodes(manifest: Manifest, job: Manifest) -> bool:
    return bool(_annotation(manifest, job, _EXCLUSIVE)) and _annotation(manifest, job, _BY_NODE_SELECTOR) is not None


def _with_exclusive_domains(pod_set: PodSet, manifest: Manifest, job: Manifest) -> PodSet:
    """The pods of a replicated job, with the rule that each of its Jobs has a domain to itself if it asks for that."""
    label = text(_annotation(manifest, job, _EXCLUSIVE))
    if not label or _selects_its_nodes(manifest, job):
        return pod_set
    rule = ExclusiveDomains(label, max(concurrent_pods(dig(job, "template", "spec")), 1))
    return replace(pod_set, shape=replace(pod_set.shape, rules=replace(pod_set.shape.rules, exclusive=rule)))


def _claim_templates(manifest: Manifest) -> Iterator[tuple[Path, Manifest]]:
    """The templates of the PersistentVolumeClaims that the controller makes, each with its path."""
    for index, policy in enumerate(maps(dig(manifest, "spec", "volumeClaimPolicies"))):
        for position, claim in enumerate(maps(policy.get("templates"))):
            yield ("spec", "volumeClaimPolicies", index, "templates", position), claim


class JobSet(Adapter):
    """The adapter for a JobSet. Each replicated job is a role."""

    kind = JOB_SET
    suspension = ("spec", "suspend")
    keeps_node_rules = True
    pod_labels = ("jobset.sigs.k8s.io/jobset-name",)
    ttl_field = ("spec", "ttlSecondsAfterFinished")

    def problems(self, manifest: Manifest) -> list[Problem]:
        spec, problems = validate(_Spec, manifest.get("spec"))
        if spec is None:
            return below(("spec",), problems)
        suffixes = []
        for index, job in enumerate(spec.replicated_jobs):
            child = job.template.spec
            found = roles.pod_problems({"template": child.template}, ()) + selector_problems(child)
            found += below(("template",), restart_problems(child.template, default="OnFailure"))
            problems += below((*_JOBS, index, "template", "spec"), found)
            suffix = f"-{job.name}-{max(job.replicas - 1, 0)}"
            plain = "completion_mode" in child.model_fields_set and child.completion_mode != "Indexed"
            suffixes.append(suffix if plain else f"{suffix}-{(child.completions or 1) - 1}-xxxxx")
        return problems or [
            *roles.twin_problems([job.name for job in spec.replicated_jobs], _JOBS),
            *roles.size_problems(self.templates(manifest), _JOBS),
            *name_problems(dig(manifest, "metadata", "name"), suffixes, has_service=True),
        ]

    def prepare(self, manifest: Manifest) -> None:
        """Remove `suspend`.

        No pod outlives a JobSet, as its controller deletes the Jobs that are active when it ends.
        """
        manifest["spec"].pop("suspend", None)
        for job in _jobs(manifest):
            job["template"]["spec"].pop("suspend", None)

    def templates(self, manifest: Manifest) -> list[Template]:
        templates = []
        for index, job in enumerate(_jobs(manifest)):
            child = dig(job, "template", "spec")
            count = number(job.get("replicas"), 1) * concurrent_pods(child)
            templates += roles.role_template(text(job.get("name")), count, child, (*_JOBS, index, "template", "spec"))
        return templates

    def pod_sets(self, manifest: Manifest) -> tuple[PodSet, ...]:
        jobs = {text(job.get("name")): job for job in _jobs(manifest)}
        return tuple(_with_exclusive_domains(each, manifest, jobs[each.role]) for each in super().pod_sets(manifest))

    def privileges(self, manifest: Manifest) -> Asked:
        yield from super().privileges(manifest)
        for path, claim in _claim_templates(manifest):
            yield from under((*path, "spec"), claim_privileges(claim.get("spec")))

    def added_labels(self, manifest: Manifest, template: Template) -> dict[str, str]:
        job = next(each for each in _jobs(manifest) if text(each.get("name")) == template.role)
        name, index = manifest["metadata"]["name"], roles.index_label(number(job.get("replicas"), 1))
        child = VARIES if index == VARIES else f"{name}-{template.role}-{index}"
        own = {"jobset-name": name, "replicatedjob-name": template.role, "job-index": index, "job-key": child}
        of_child = labels_of_pods(child, dig(job, "template", "spec"))
        return of_child | {f"jobset.sigs.k8s.io/{key}": value for key, value in own.items()}

    def added_claims(self, manifest: Manifest) -> list[str]:
        """The claims of its claim templates.

        The controller names each after the template and the JobSet, and uses one that exists already.
        """
        name = manifest["metadata"]["name"]
        return [f"{text(dig(claim, 'metadata', 'name'))}-{name}" for _, claim in _claim_templates(manifest)]

    def progress(self, manifest: Manifest) -> Progress:
        if ending := verdict(manifest, _ENDINGS):
            return ending
        jobs = maps(dig(manifest, "status", "replicatedJobsStatus"))
        if any(number(job.get(count), 0) for job in jobs for count in ("ready", "succeeded")):
            return Progress(Phase.RUNNING)
        return Progress(Phase.STARTING, "Suspended" if "Suspended" in true_conditions(manifest) else "")

    def simulated_status(self, phase: Phase, time: str) -> Manifest:
        if phase not in _ENDINGS:
            return {"replicatedJobsStatus": [{"ready": int(phase is Phase.RUNNING)}]}
        reason = "FailedJobs" if phase is Phase.FAILED else "AllJobsCompleted"
        return {
            "conditions": [{"type": _ENDINGS[phase], "status": "True", "reason": reason, "lastTransitionTime": time}]
        }

    def pods_to_start(self, manifest: Manifest) -> int:
        in_order = dig(manifest, "spec", "startupPolicy", "startupPolicyOrder") == "InOrder"
        staged = in_order or any(job.get("dependsOn") for job in _jobs(manifest))
        return 0 if staged else super().pods_to_start(manifest)

    def pods_to_succeed(self, manifest: Manifest) -> int | None:
        return sum(map(_pods_to_complete, _jobs(manifest))) or None

    def pods_left(self, manifest: Manifest) -> dict[str, int]:
        statuses = maps(dig(manifest, "status", "replicatedJobsStatus"))
        completed = {text(each.get("name")): number(each.get("succeeded"), 0) for each in statuses}
        left = {}
        for job in _lasting_jobs(manifest):
            role = text(job.get("name"))
            if completed.get(role):
                jobs = max(0, number(job.get("replicas"), 1) - completed[role])
                left[role] = jobs * concurrent_pods(dig(job, "template", "spec"))
        return left

    def run_once_roles(self, manifest: Manifest) -> tuple[str, ...]:
        jobs = _lasting_jobs(manifest)
        return tuple(text(job.get("name")) for job in jobs if runs_in_one_wave(dig(job, "template", "spec")))

    def made_objects(self, manifest: Manifest) -> dict[Kind, int]:
        """Its Jobs, and its Service unless it names a subdomain, whose Service may exist already."""
        network = dig(manifest, "spec", "network")
        has_service = dig(network, "enableDNSHostnames") is not False and not dig(network, "subdomain")
        return {BATCH_JOB: sum(number(job.get("replicas"), 1) for job in _jobs(manifest)), SERVICE: int(has_service)}

    def is_fragile(self, manifest: Manifest) -> bool:
        children = [dig(job, "template", "spec") for job in _jobs(manifest)]
        return bool(children) and all(map(replaces_no_pod, children)) and not dig(manifest, "spec", "failurePolicy")

    def makes_pods_later(self, manifest: Manifest) -> bool:
        """Whether it starts in stages, may restart its Jobs, or has a Job that makes pods later.

        It also counts as such if its controller chooses the nodes, since a pin would contradict that choice.
        """
        if any(_selects_its_nodes(manifest, job) for job in _jobs(manifest)):
            return True
        policy = dig(manifest, "spec", "failurePolicy")
        # A rule may restart the JobSet whatever `maxRestarts` says.
        restarts = bool(dig(policy, "maxRestarts") or dig(policy, "rules"))
        children = (dig(job, "template", "spec") for job in _jobs(manifest))
        return restarts or not self.pods_to_start(manifest) or any(map(makes_pods_later, children))
