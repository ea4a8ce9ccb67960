"""`explain` judges a job's guarantee, and what is in its way, in each of its flavors."""

from contextlib import closing

from reconciler.reports.status.explanations import explanation_json
from tests.support.flavors import flavor, quota, typed_node
from tests.support.site import GPU
from tests.support.stored_world import StoredWorld


def test_a_job_is_told_who_holds_the_quota_of_one_flavor_and_the_nodes_of_another(tmp_path):
    with closing(StoredWorld(tmp_path, [typed_node("h", "h100"), typed_node("a", "a100")])) as world:
        world.write("h100", flavor("h100")).write("a100", flavor("a100")).queue("r", flavors=["h100", "a100"])
        world.queue("q", flavors=[quota("h100", min=4, max=4), quota("a100", max=8)])
        world.running("q", "in-quota", gpus=4).running("r", "beside", gpus=1).running("q", "small", gpus=1)
        world.running("r", "on-nodes", gpus=7).waiting("q", "j", gpus=2).settle()
        waiting, small = (explanation_json(world.explain(name))["jobs"][0] for name in ("j", "small"))
    assert {each["id"] for each in waiting["inTheWay"]} == {"ml/in-quota", "ml/small", "ml/on-nodes"}
    assert waiting["notGuaranteed"] == f"it needs 2 {GPU}, and flavor h100 of queue q uses 4 of its min 4"
    assert small["notGuaranteed"] == f"flavor a100 of queue q has no min of {GPU}"
