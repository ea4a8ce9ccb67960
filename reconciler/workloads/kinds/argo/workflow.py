"""The adapter for Argo's Workflow."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from reconciler.model.objects import RESOURCES_ANNOTATION, Kind, Manifest, dig
from reconciler.model.phases import FINAL, Phase
from reconciler.model.pods import Container, PodSet, PodShape, amounts, pod_cost
from reconciler.model.quantities import format_quantity, parse_resources
from reconciler.model.snapshot import Progress
from reconciler.specs.amounts import parse_total
from reconciler.specs.problems import Path, Problem, below
from reconciler.workloads.adapter import Adapter, Template
from reconciler.workloads.kinds.argo.checks import spec_privileges, spec_problems, step_claims
from reconciler.workloads.kinds.argo.steps import (
    carry_to_template,
    carry_to_workflow,
    container_patches,
    has_variable,
    patch_of,
    pod_of,
    pod_templates,
)
from reconciler.workloads.live import mapping, progress_by_word, readable, text
from reconciler.workloads.merging import merge
from reconciler.workloads.node_rules import steps_to_bind
from reconciler.workloads.permissions.privileges import Found, under
from reconciler.workloads.shapes import rules_of, shape_of

_ROLE = "workflow"
_TOTAL = ("metadata", "annotations", RESOURCES_ANNOTATION)
_WORDS = {Phase.STARTING: "Pending", Phase.RUNNING: "Running", Phase.SUCCEEDED: "Succeeded", Phase.FAILED: "Failed"}
_PHASES = {word: phase for phase, word in _WORDS.items()} | {"Error": Phase.FAILED}
_OF_STAND_IN = ("name", "image", "env", "resources", "securityContext")
"""The fields of the first step's container that `_stand_in` keeps."""


def _total(manifest: Manifest) -> dict[str, int]:
    """The total cost that a Workflow declares, or nothing if it cannot be read.

    A running workflow is still charged what it was admitted with.
    """
    try:
        return parse_resources(parse_total(dig(manifest, *_TOTAL)))
    except ValueError:
        return {}


def _oversized(spec: Manifest, total: dict[str, int]) -> Iterator[Problem]:
    """A problem for each step that alone asks for more than the declared total."""
    defaults = mapping(spec.get("templateDefaults"))
    for path, template in pod_templates(spec):
        inherited = {
            key: merge(defaults[key], template[key])
            for key in ("container", "script")
            if key in defaults and key in template
        }
        pod = pod_of(spec, template | inherited)["spec"]
        for holder in (spec, defaults, template):
            pod = merge(pod, patch_of(holder) or {})
        for resource, amount in pod_cost(shape_of(pod)):
            if amount > total.get(resource, 0):
                asked = f"this step alone asks for {format_quantity(resource, amount)} of {resource}"
                yield Problem(path, f"{asked}, which is more than {RESOURCES_ANNOTATION} declares. Raise that")


def _without_variables(entries: Manifest) -> Manifest:
    return {key: value for key, value in entries.items() if not has_variable(value)}


def _step_selector(spec: Manifest) -> tuple[tuple[str, str], ...]:
    """The node labels that the steps which a flavor would bind select. The flavor must agree with those."""
    steps = [readable(pod_of(spec, template)["spec"]) for _, template in pod_templates(spec)]
    pairs = {pair for step in steps_to_bind(steps, container_patches(spec)) for pair in rules_of(step).selector}
    return tuple(sorted(pairs))


def _stand_in(spec: Manifest) -> Manifest:
    """A pod like the first step's that an API server would take as it is. It names every claim that any step does."""
    pods = [pod_of(spec, template) for _, template in pod_templates(spec)] or [pod_of(spec, {})]
    first = pods[0]["spec"]["containers"][0]
    main = {"image": first.get("image") or "argoexec"} | _without_variables(
        {k: first[k] for k in _OF_STAND_IN if k in first}
    )
    main["env"] = [variable for variable in first.get("env", ()) if not has_variable(variable)]
    volumes = (volume for pod in pods for volume in pod["spec"]["volumes"])
    claims = sorted({text(dig(volume, "persistentVolumeClaim", "claimName")) for volume in volumes} - {""})
    own: Manifest = {
        "containers": [main],
        "initContainers": [],
        "volumes": [{"name": f"claim-{i}", "persistentVolumeClaim": {"claimName": c}} for i, c in enumerate(claims)],
    }
    if selector := _without_variables(pods[0]["spec"].get("nodeSelector", {})):
        own["nodeSelector"] = selector
    metadata = {part: _without_variables(entries) for part, entries in pods[0]["metadata"].items()}
    return {"metadata": metadata, "spec": _without_variables(pods[0]["spec"]) | own}


class Workflow(Adapter):
    """The adapter for a Workflow.

    Its steps fan out as it runs, so it is charged a total that it declares, and is not placed on nodes.
    """

    kind = Kind("argoproj.io/v1alpha1", "Workflow", "workflows")
    pod_labels = ("workflows.argoproj.io/workflow",)

    def problems(self, manifest: Manifest) -> list[Problem]:
        problems = below(("spec",), spec_problems(manifest.get("spec")))
        if dig(manifest, *_TOTAL) is None:
            message = (
                f"a Workflow's cost cannot be worked out. Declare the most that it runs at once in the annotation "
                f"""{RESOURCES_ANNOTATION}, like '{{"cpu": 8, "memory": "32Gi"}}'"""
            )
            return [*problems, Problem(("metadata",), message)]
        try:
            total = parse_resources(parse_total(dig(manifest, *_TOTAL)))
        except ValueError as cause:
            return [*problems, Problem(_TOTAL, f"{RESOURCES_ANNOTATION} {cause}")]
        return problems or below(("spec",), _oversized(manifest["spec"], total))

    def prepare(self, manifest: Manifest) -> None:
        for field in ("suspend", "shutdown"):
            manifest["spec"].pop(field, None)
        # An exported Workflow has these, and Argo never looks at one that is labelled as completed.
        for label in ("completed", "phase"):
            mapping(dig(manifest, "metadata", "labels")).pop(f"workflows.argoproj.io/{label}", None)

    def templates(self, manifest: Manifest) -> list[Template]:
        return [Template(_ROLE, 1, _stand_in(mapping(manifest.get("spec"))), ("spec",))]

    @contextmanager
    def editing(self, manifest: Manifest) -> Iterator[list[Template]]:
        """A pod template for the workflow's own settings, then one for each template that runs a pod.

        All have one role.
        """
        spec = manifest["spec"]
        steps = pod_templates(spec)
        holders: list[tuple[Path, Manifest]] = [((), {}), *steps]
        originals = [pod_of(spec, template) for _, template in holders]
        templates = [Template(_ROLE, 1, pod_of(spec, template), ("spec", *path)) for path, template in holders]
        yield templates
        carry_to_workflow(spec, originals[0], templates[0].pod)
        for (_, template), before, after in zip(steps, originals[1:], templates[1:], strict=True):
            carry_to_template(template, before, after.pod)

    def pod_sets(self, manifest: Manifest) -> tuple[PodSet, ...]:
        rules = rules_of(readable(self.templates(manifest)[0].pod["spec"]))
        rules = replace(rules, step_selector=_step_selector(mapping(manifest.get("spec"))))
        claims = step_claims(mapping(manifest.get("spec")))
        shape = PodShape((Container(amounts(_total(manifest))),), rules=rules, claims=claims)
        return (PodSet(_ROLE, 1, shape, pooled=True),)

    def privileges(self, manifest: Manifest) -> Found:
        return under(("spec",), spec_privileges(mapping(manifest.get("spec"))))

    def pod_patches(self, manifest: Manifest) -> list[Manifest]:
        return container_patches(manifest["spec"])

    def pods_to_start(self, manifest: Manifest) -> int:
        return 0

    def progress(self, manifest: Manifest) -> Progress:
        return progress_by_word(dig(manifest, "status", "phase"), _PHASES, dig(manifest, "status", "finishedAt"))

    def simulated_status(self, phase: Phase, time: str) -> Manifest:
        return {"phase": _WORDS[phase]} | ({"finishedAt": time} if phase in FINAL else {})

    def is_suspended(self, manifest: Manifest) -> bool:
        return dig(manifest, "spec", "suspend") is True

    def resuming(self) -> Manifest:
        return {"spec": {"suspend": None}}

    def expires(self, manifest: Manifest) -> bool:
        return bool(dig(manifest, "spec", "ttlStrategy"))
