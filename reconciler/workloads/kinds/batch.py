"""The adapter for Kubernetes' own batch/v1 Job, and the rules for a Job that other kinds use too."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

from pydantic import Field

from reconciler.model.objects import BATCH_JOB, ROLE_LABEL, Manifest, dig
from reconciler.model.phases import Phase
from reconciler.model.snapshot import Progress
from reconciler.specs.documents.pods import whole_pod_problems
from reconciler.specs.fields import MAX_REPLICAS
from reconciler.specs.pod_schema import job_schema_problems
from reconciler.specs.problems import Problem, below
from reconciler.specs.validation import Partial, validate
from reconciler.workloads.adapter import Adapter, Template
from reconciler.workloads.host_names import name_problems
from reconciler.workloads.kinds.roles import index_label
from reconciler.workloads.live import maps, number, text, verdict

_ENDINGS = {Phase.FAILED: "Failed", Phase.SUCCEEDED: "Complete"}
_DECISIONS = {Phase.FAILED: "FailureTarget", Phase.SUCCEEDED: "SuccessCriteriaMet"}
"""The conditions that the controller sets as soon as the outcome is certain.

It sets an ending only once all pods have gone.
"""
_GENERATED_LABELS = ("controller-uid", "job-name", "batch.kubernetes.io/controller-uid", "batch.kubernetes.io/job-name")


class JobSpec(Partial):
    """The fields of a batch Job's spec that are checked here."""

    template: Manifest
    parallelism: int = Field(1, ge=1, le=MAX_REPLICAS)
    completions: int | None = Field(None, ge=1, le=2**31 - 1)
    completion_mode: Literal["NonIndexed", "Indexed"] = "NonIndexed"
    backoff_limit: int | None = Field(None, ge=0)
    active_deadline_seconds: int | None = Field(None, ge=0)
    ttl_seconds_after_finished: int | None = Field(None, ge=0)
    manual_selector: bool = False
    managed_by: Literal["kubernetes.io/job-controller"] | None = None


def concurrent_pods(spec: object) -> int:
    """The most pods that a Job with this spec runs at once."""
    parallelism = number(dig(spec, "parallelism"), 1)
    return min(parallelism, number(dig(spec, "completions"), parallelism))


def runs_in_one_wave(spec: object) -> bool:
    """Whether a Job with this spec starts no further pod when one succeeds."""
    return number(dig(spec, "completions"), 0) <= number(dig(spec, "parallelism"), 1)


def _count_indexes(ranges: object) -> int:
    """How many indexes there are in a list such as `1,3-5`."""
    pairs = re.findall(r"([0-9]{1,10})(?:-([0-9]{1,10}))?", text(ranges))
    return sum(int(last or first) - int(first) + 1 for first, last in pairs)


def replaces_no_pod(spec: object) -> bool:
    """Whether a Job with this spec fails with its first lost pod.

    A failure that podFailurePolicy ignores, as it may a drain, does not count against backoffLimit.
    """
    rules = maps(dig(spec, "podFailurePolicy", "rules"))
    return dig(spec, "backoffLimit") == 0 and all(rule.get("action") != "Ignore" for rule in rules)


def replaces_terminating_pods(spec: object) -> bool:
    """Whether a Job with this spec replaces a pod as soon as it is deleted. A podFailurePolicy makes it wait."""
    if dig(spec, "podReplacementPolicy") == "Failed" or dig(spec, "podFailurePolicy") is not None:
        return False
    return 0 not in (dig(spec, "backoffLimit"), dig(spec, "backoffLimitPerIndex"))


def makes_pods_later(spec: object) -> bool:
    """Whether a Job with this spec replaces a pod, or runs its completions in several waves."""
    return not replaces_no_pod(spec) or number(dig(spec, "completions"), 0) > concurrent_pods(spec)


def labels_of_pods(name: str, spec: object) -> dict[str, str]:
    """The labels that the pods of a Job get. Its name stands in for its UID, which tells Jobs apart just as well."""
    labels = dict.fromkeys(_GENERATED_LABELS, name)
    if dig(spec, "completionMode") == "Indexed":
        labels["batch.kubernetes.io/job-completion-index"] = index_label(number(dig(spec, "completions"), 1))
    return labels


def restart_problems(pod: Manifest, default: str) -> list[Problem]:
    """A problem if a pod would be restarted for ever. `default` is the policy of a pod that states none."""
    if not isinstance(pod.get("spec"), dict) or (pod["spec"].get("restartPolicy") or default) in ("Never", "OnFailure"):
        return []
    return [Problem(("spec", "restartPolicy"), "a job's pods must end. Set restartPolicy to Never or OnFailure")]


def selector_problems(spec: JobSpec) -> list[Problem]:
    message = "manualSelector could take over another job's pods. Remove it"
    return [Problem(("manualSelector",), message)] if spec.manual_selector else []


def _spec_problems(spec: JobSpec, name: object) -> Iterator[Problem]:
    yield from below(("spec",), selector_problems(spec))
    if spec.completion_mode != "Indexed":
        return
    if spec.completions is None and "parallelism" in spec.model_fields_set:
        yield Problem(("spec", "completionMode"), "an Indexed Job needs completions. Add it")
    yield from name_problems(name, [f"-{(spec.completions or 1) - 1}"], has_service=False)


class BatchJob(Adapter):
    """The adapter for a batch Job, whether a native manifest or one that the builtin engine made."""

    kind = BATCH_JOB
    suspension = ("spec", "suspend")
    pod_labels = ("batch.kubernetes.io/job-name",)
    ttl_field = ("spec", "ttlSecondsAfterFinished")
    server_roles = ("ps", "pserver", "pserver-head")

    def problems(self, manifest: Manifest) -> list[Problem]:
        spec, problems = validate(JobSpec, manifest.get("spec"))
        problems = below(("spec",), problems)
        if spec:
            problems += below(("spec",), job_schema_problems(manifest["spec"]))
            problems += _spec_problems(spec, dig(manifest, "metadata", "name"))
        if isinstance(pod := dig(manifest, "spec", "template"), dict):
            problems += below(("spec", "template"), whole_pod_problems(pod) + restart_problems(pod, default="Always"))
        return problems

    def prepare(self, manifest: Manifest) -> None:
        spec = manifest["spec"]
        spec.pop("suspend", None)
        # In an exported Job these name the UID of the old object, and the API server refuses them on a new one.
        spec.pop("selector", None)
        for holder in (manifest, spec["template"]):
            for label in _GENERATED_LABELS:
                (dig(holder, "metadata", "labels") or {}).pop(label, None)

    def templates(self, manifest: Manifest) -> list[Template]:
        spec, role = manifest["spec"], dig(manifest, "metadata", "labels", ROLE_LABEL) or "worker"
        return [Template(role, concurrent_pods(spec), spec["template"], ("spec", "template"))]

    def added_labels(self, manifest: Manifest, template: Template) -> dict[str, str]:
        return labels_of_pods(manifest["metadata"]["name"], manifest["spec"])

    def progress(self, manifest: Manifest) -> Progress:
        ready = dig(manifest, "status", "ready")
        decided, final = verdict(manifest, _DECISIONS), verdict(manifest, _ENDINGS)
        if decided is None:
            return final or Progress(Phase.RUNNING if ready else Phase.STARTING)
        by_policy = decided.phase is Phase.SUCCEEDED and bool(dig(manifest, "spec", "successPolicy"))
        if final:
            return replace(final, ended=decided.ended, freed=final.ended, by_policy=by_policy)
        if decided.phase is Phase.SUCCEEDED:
            return replace(decided, word=_ENDINGS[Phase.SUCCEEDED], by_policy=by_policy)
        return replace(decided, stopping_pods=True)

    def simulated_status(self, phase: Phase, time: str) -> Manifest:
        if phase not in _ENDINGS:
            return {"ready": int(phase is Phase.RUNNING)}
        reason = "BackoffLimitExceeded" if phase is Phase.FAILED else "CompletionsReached"
        return {
            "conditions": [{"type": _ENDINGS[phase], "status": "True", "reason": reason, "lastTransitionTime": time}]
        }

    def pods_to_succeed(self, manifest: Manifest) -> int | None:
        return int(manifest["spec"].get("completions") or 1)

    def pods_left(self, manifest: Manifest) -> dict[str, int]:
        """What is left of its completions. A Job that states none starts no pod once any has succeeded."""
        status = manifest.get("status")
        ended = number(dig(status, "succeeded"), 0) + _count_indexes(dig(status, "failedIndexes"))
        if not ended:
            return {}
        left = max(0, number(manifest["spec"].get("completions"), 0) - ended)
        return {template.role: left for template in self.templates(manifest) if left < template.count}

    def run_once_roles(self, manifest: Manifest) -> tuple[str, ...]:
        return (self.templates(manifest)[0].role,) if runs_in_one_wave(manifest["spec"]) else ()

    def has_fixed_templates(self, manifest: Manifest) -> bool:
        return not self.is_suspended(manifest) or dig(manifest, "status", "startTime") is not None

    def unlocking(self, manifest: Manifest) -> Manifest:
        """The patch that clears the start time, which its controller sets anew in any case when it is resumed."""
        is_locked = self.is_suspended(manifest) and self.has_fixed_templates(manifest)
        return {"status": {"startTime": None}} if is_locked else {}

    def halting(self) -> Manifest:
        return {"spec": {"suspend": True}}

    def is_fragile(self, manifest: Manifest) -> bool:
        return replaces_no_pod(manifest["spec"])

    def makes_pods_later(self, manifest: Manifest) -> bool:
        return makes_pods_later(manifest["spec"])

    def replaces_terminating_pods(self, manifest: Manifest) -> bool:
        return replaces_terminating_pods(manifest["spec"])
