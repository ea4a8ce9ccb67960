"""A workload from outside Git is bound as it is released, and unbound after an eviction."""

from contextlib import closing

import pytest

from reconciler.cluster.api import Rejected
from reconciler.cluster.execute.submitted_templates import SubmittedTemplates
from reconciler.cluster.kubernetes import connect
from reconciler.cluster.observe.submissions import suspend
from reconciler.cluster.observe.views import workload_view
from reconciler.cluster.simulated.api import SimulatedApi
from reconciler.model.jobs import RenderedJob
from reconciler.model.objects import BATCH_JOB, MARK_ANNOTATION, POD, dig, ref_of
from reconciler.model.phases import Cause, Phase
from reconciler.model.plan import Start
from reconciler.model.pods import NodeRules
from reconciler.model.stamps import Mark
from reconciler.workloads.launch import annotation
from reconciler.workloads.merging import within
from reconciler.workloads.registry import adapter_for
from tests.support import eventually, kinds
from tests.support.flavors import RULES, rules_in, stamp_for


def workload(manifest):
    return workload_view("test", adapter_for(manifest), manifest).workload


def submit(api, name, **spec):
    manifest = kinds.manifest(name, **spec)
    adapter = adapter_for(manifest)
    manifest["metadata"]["namespace"] = "default"
    if adapter.suspension:
        within(manifest, *adapter.suspension[:-1])[adapter.suspension[-1]] = True
    return api.create(adapter.kind, manifest)


def release(templates, manifest, roles=("worker",), queue_selector=()):
    name = manifest["metadata"]["name"]
    job = RenderedJob("a", adapter_for(manifest).kind, name, (), queue_selector=queue_selector)
    return templates.release(Start(job, stamp_for(name, roles, admitted=1)), manifest)


def stop(api, manifest, phase=Phase.QUEUED):
    return suspend(api, workload(manifest), {MARK_ANNOTATION: annotation(Mark(phase, Cause.EVICTED))})


@pytest.fixture
def simulated():
    api = SimulatedApi([], lambda: 0)
    return api, SubmittedTemplates(api, "test", lambda: 0)


@pytest.mark.parametrize("name", ["batch", "pytorch", "mpi", "mpi2", "jobset", "ray", "spark"])
def test_a_release_binds_and_an_eviction_unbinds_where_the_controller_would_follow(simulated, name):
    api, templates = simulated
    submitted = submit(api, name)
    *others, last = rules_in(submitted)
    released = release(templates, submitted, (last,), queue_selector=(("zone", "z"),))
    expected = dict.fromkeys(others, NodeRules((("zone", "z"),)))
    expected[last] = NodeRules((*RULES.selector, ("zone", "z")), tolerations=RULES.tolerations)
    assert (rules_in(released), workload(released).suspended) == (expected, False)
    unbound = api.get(templates.unbind(workload(stop(api, released))))
    assert rules_in(unbound) == (expected if name in ("jobset", "mpi2") else rules_in(submitted))


def test_a_release_changes_only_the_templates_that_it_binds(simulated):
    api, templates = simulated
    assert "submitterPodTemplate" not in release(templates, submit(api, "ray"), ("w",))["spec"]


def test_an_eviction_leaves_what_the_submitter_wrote(simulated):
    api, templates = simulated
    submitted = submit(api, "batch", template=kinds.pod(nodeSelector={"gpu": "h100"}))
    unbound = api.get(templates.unbind(workload(stop(api, release(templates, submitted)))))
    assert unbound["spec"] == submitted["spec"]


def test_a_workload_that_has_ended_is_not_changed_back(simulated):
    api, templates = simulated
    stopped = stop(api, release(templates, submit(api, "spark"), ("driver", "executor")), Phase.FAILED)
    assert api.get(templates.unbind(workload(stopped)))["spec"] == stopped["spec"]


class WithoutStatusRight:
    """An API whose credentials may not patch a status."""

    def __init__(self, api):
        self._api, self.get = api, api.get

    def patch(self, ref, patch):
        if "status" in patch:
            raise Rejected(403, 'User "reconciler" cannot patch resource "jobs/status"')
        return self._api.patch(ref, patch)


@pytest.fixture
def real(kube):
    with closing(connect(kube.kubeconfig, None)) as api:
        yield api


def settled(api, manifest, is_suspended):
    """The Job once its controller has taken up its suspension or its release, and has no more to write."""

    def read():
        found = api.get(ref_of(BATCH_JOB, manifest))
        states = [each["status"] for each in dig(found, "status", "conditions") or ()]
        assert states == [str(is_suspended)]
        assert (dig(found, "status", "active") or 0, dig(found, "status", "terminating")) == (
            0 if is_suspended else 2,
            0,
        )
        return found

    return eventually(read)


def evicted_job(api, templates, roles):
    released = release(templates, settled(api, submit(api, "batch"), True), roles)
    return settled(api, stop(api, settled(api, released, False)), True)


def test_a_real_job_that_has_run_is_unbound_and_bound_again(real):
    templates = SubmittedTemplates(real, "test", lambda: 0)
    unbound = real.get(templates.unbind(workload(evicted_job(real, templates, ("worker",)))))
    assert rules_in(unbound) == {"worker": NodeRules()}
    again = settled(real, release(templates, unbound), False)
    assert (rules_in(again), templates.disabled()) == ({"worker": RULES}, ())
    assert again["status"]["startTime"]


@pytest.mark.parametrize(("roles", "rules", "flavor"), [(("worker",), RULES, "h100"), ((), NodeRules(), "")])
def test_without_the_right_to_its_status_a_real_job_is_released_again_as_it_was(real, roles, rules, flavor):
    templates = SubmittedTemplates(WithoutStatusRight(real), "test", lambda: 0)
    kept = real.get(templates.unbind(workload(evicted_job(real, templates, roles))))
    again = release(templates, kept)
    assert (rules_in(again), workload(again).stamp.flavor, workload(again).suspended) == (
        {"worker": rules},
        flavor,
        False,
    )
    assert "resources: [jobs/status], verbs: [patch]" in str(*templates.disabled())


def test_a_real_pod_is_bound_as_its_gate_is_lifted(real):
    submit(real, "pod", schedulingGates=[{"name": "example.com/wait"}])
    gated = real.get(ref_of(POD, {"metadata": {"name": "pod", "namespace": "default"}}))
    spec = release(SubmittedTemplates(real, "test", lambda: 0), gated)["spec"]
    assert (spec["nodeSelector"], spec.get("schedulingGates")) == ({"gpu": "h100"}, None)
