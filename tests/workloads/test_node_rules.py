"""A flavor's selector and tolerations reach the pods of every kind at launch."""

import pytest

from reconciler.model.matching import could_match
from reconciler.model.pods import NodeRules
from reconciler.workloads.launch import launch
from tests.support import kinds
from tests.support.flavors import RULES, rules_in, stamp_for
from tests.support.manifests import rendered


@pytest.mark.parametrize("name", sorted(kinds.SPECS.keys() - {"argo"}))
@pytest.mark.parametrize("bound", [slice(None), slice(1), slice(-1, None)])
def test_only_the_roles_that_the_flavor_binds_get_its_rules(name, bound):
    job = rendered(kinds.manifest(name))
    roles = [each.role for each in job.pod_sets]
    workload = launch(job, stamp_for(name, tuple(roles[bound])), "test")[0]
    assert rules_in(workload) == {role: RULES if role in roles[bound] else NodeRules() for role in roles}


def test_a_spark_roles_own_selector_never_stands_beside_that_of_the_spec():
    job = rendered(kinds.manifest("spark", nodeSelector={"zone": "z"}))
    spec = launch(job, stamp_for("spark", ("executor",)), "test")[0]["spec"]
    assert "nodeSelector" not in spec
    assert (spec["driver"]["nodeSelector"], spec["executor"]["nodeSelector"]) == (
        {"zone": "z"},
        {"zone": "z", "gpu": "h100"},
    )


@pytest.mark.parametrize(("gpus", "bound"), [(1, [False, True]), (0, [True, True])])
def test_a_workflows_steps_without_accelerators_stay_free_beside_those_with_some(gpus, bound):
    steps = [
        {"name": f"s{i}", "container": kinds.pod(gpus=n)["spec"]["containers"][0]} for i, n in enumerate((0, gpus))
    ]
    job = rendered(kinds.manifest("argo", entrypoint="s0", templates=steps))
    spec = launch(job, stamp_for("argo", (job.pod_sets[0].role,)), "test")[0]["spec"]
    assert ["gpu" in each.get("nodeSelector", spec.get("nodeSelector", {})) for each in spec["templates"]] == bound


@pytest.mark.parametrize(("selecting", "fits"), [(0, ["h100", "a100"]), (1, ["a100"])])
def test_a_workflow_fits_only_the_flavors_that_its_steps_with_accelerators_allow(selecting, fits):
    steps = [{"name": f"s{n}", "container": kinds.pod(gpus=n)["spec"]["containers"][0]} for n in (0, 1)]
    steps[selecting]["nodeSelector"] = {"gpu": "a100"}
    (pods,) = rendered(kinds.manifest("argo", entrypoint="s0", templates=steps)).pod_sets
    assert [name for name in ("h100", "a100") if could_match({"gpu": name}, pods.shape.rules)] == fits
