"""Completes the template of a TrainJob with a runtime, after which it is rendered as any other job is."""

from collections.abc import Iterator
from dataclasses import replace

import orjson

from reconciler.model.objects import Manifest, dig
from reconciler.model.queues import Queue
from reconciler.specs.problems import Problem, refuse
from reconciler.workloads.job_template import JobTemplate, to_json
from reconciler.workloads.kinds.trainer.outlines import attached_to, with_runtime
from reconciler.workloads.kinds.trainer.patches import form_of
from reconciler.workloads.kinds.trainer.train_job import TrainJob
from reconciler.workloads.topology import broken_rules, pod_sets_of
from reconciler.workloads.traits import claims_of

_ADAPTER = TrainJob()


def template_with_runtime(job_template: JobTemplate, queue: Queue, outline: str, release: str) -> JobTemplate:
    """The template of a TrainJob in a queue, under the runtime with this outline. Raises Invalid.

    Whatever its pods ask for is put down to the line that names the runtime.
    """
    assert job_template.runtime is not None
    manifest, line = with_runtime(orjson.loads(job_template.text)[0], outline, release), job_template.runtime[1]
    refuse(_ADAPTER.problems(manifest))
    refuse(_affinity_problems(job_template, manifest, queue))
    templates = _ADAPTER.templates(manifest)
    claims = {claim for each in templates for claim in claims_of(dig(each.pod, "spec"))}
    rules = (replace(rule, line=line) for _, rule in broken_rules(_ADAPTER, manifest))
    return replace(
        job_template,
        text=to_json([manifest]),
        privileges=tuple(dict.fromkeys((what, line) for what, _ in _ADAPTER.restrictions_in(manifest))),
        claims=tuple(sorted({*claims, *_ADAPTER.added_claims(manifest)})),
        pod_templates=len(templates),
        broken_rules=tuple(dict.fromkeys((*job_template.broken_rules, *rules))),
    )


def _affinity_problems(job_template: JobTemplate, manifest: Manifest, queue: Queue) -> Iterator[Problem]:
    """The rules that need an affinity, under a release of Trainer whose patches cannot set one."""
    form = form_of(manifest["spec"], attached_to(manifest).release)
    if "affinity" in form.pod_fields:
        return
    topologies = job_template.run_options.topology, *(each.topology for each in pod_sets_of(_ADAPTER, manifest))
    if any(each and each.required for each in topologies):
        yield Problem((), f"a required topology cannot be kept, since {form.field} set no affinity. Upgrade Trainer")
    defaults = orjson.loads(queue.pod_defaults or b"{}")
    if dig(defaults, "spec", "affinity"):
        message = f'{form.field} cannot set the affinity in the podDefaults of queue "{queue.name}". Upgrade Trainer'
        yield Problem((), message)
