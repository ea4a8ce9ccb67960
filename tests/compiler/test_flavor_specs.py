"""The Flavor document, the flavors that queues and jobs name, and what a mistake in one of them costs."""

import pytest

from reconciler.model.phases import Phase
from reconciler.model.pods import Toleration
from reconciler.model.quantities import UNIT
from tests.support.flavors import flavor, mixed_world, quota
from tests.support.site import GPU, job
from tests.support.trees import errors, load, queue

FLAVORS = {"h100.yaml": flavor("h100"), "a100.yaml": flavor("a100")}


def text(kind, name, spec):
    """A document whose spec starts at line 5."""
    return f"apiVersion: reconciler.gitops/v1\nkind: {kind}\nmetadata: {{name: {name}}}\nspec:\n  {spec}\n"


def native(flavors):
    return (
        "apiVersion: batch/v1\nkind: Job\nmetadata:\n  name: train\n  labels: {reconciler.gitops/queue: a}\n"
        f"  annotations: {{reconciler.gitops/flavors: {flavors}}}\n"
        "spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: train}]}}}\n"
    )


def warnings(specs):
    return [each.message for each in specs.diagnostics if each.severity == "warning" and each.file[0] != "."]


def assert_error(specs, place, words):
    assert [each for each in errors(specs) if each.startswith(place) and words in each], errors(specs)


def test_flavors_are_compiled_as_stated():
    extras = {"tolerations": [{"key": GPU, "operator": "Exists"}], "topologyLevels": ["rack"], "prices": {GPU: 2}}
    offered = [quota("h100", min=8, max=32, budget={"hours": {GPU: 10}}), "a100"]
    files = {"h100.yaml": flavor("h100", **extras), "q.yaml": queue("a", flavors=offered)}
    specs = load(FLAVORS | files | {"j.yaml": job("j", queue="a", flavors="a100"), "n.yaml": native('"a100, h100"')})
    assert not errors(specs)
    h100, (first, second) = specs.shared.flavors["h100"], specs.queues["a"].flavors
    assert (h100.tolerations, h100.topology_levels, h100.prices) == ((Toleration(GPU, "Exists"),), ("rack",), {GPU: 2})
    assert (first.min, first.max, first.budget.hours) == ({GPU: 8 * UNIT}, {GPU: 32 * UNIT}, {GPU: 10 * UNIT})
    assert (second.name, second.min, second.max, second.budget) == ("a100", {}, {}, None)
    assert {each.name: each.flavors for each in specs.jobs.values()} == {"j": ("a100",), "train": ("a100", "h100")}


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ("nodeLabels: {gpu: l4}", "nodeLabels"),
        ("tolerations: [{operator: Equal}]", "no key"),
        ("tolerations: [{key: a b}]", '"a b" is not valid'),
        ("tolerations: [{key: a, operator: Exists, value: b}]", "takes no value"),
        ("tolerations: [{key: a, value: b c}]", "value is not valid"),
        ("tolerations: [{key: a, effect: NoSchedul}]", '"NoSchedule"'),
        ("topologyLevels: [rack, rack]", "twice"),
        ("topologyLevels: [rack, kubernetes.io/hostname]", "finest"),
        ("prices: {gpu: 2}", GPU),
        ("prices: {cpu: -1}", "at least 0"),
        ("prices: {cpu: .nan}", ""),
        ("prices: {cpu: $2}", "number"),
    ],
)
def test_a_bad_flavor_is_named_with_its_line(spec, words):
    specs = load({"l4.yaml": text("Flavor", "l4", f"nodeSelector: {{gpu: l4}}\n  {spec}"), "q.yaml": queue("a")})
    assert_error(specs, "l4.yaml:6:", words)
    assert not specs.shared.flavors.get("l4")


def test_a_flavor_takes_in_every_node_only_if_it_says_so():
    assert_error(load({"l4.yaml": text("Flavor", "l4", "prices: {cpu: 1}")}), "l4.yaml:", "nodeSelector is missing")
    assert_error(load({"l4.yaml": text("Flavor", "l4", "nodeSelector: {gpu: }")}), "l4.yaml:5:", '"gpu" has no value')
    alone = {"any.yaml": flavor("any", nodeSelector={}), "q.yaml": queue("a")}
    assert not load(alone).diagnostics
    assert "empty nodeSelector" in warnings(load(alone | FLAVORS))[0]


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ("h10", 'unknown flavor "h10". Did you mean "h100"?'),
        ("a100", '"a100" is listed twice'),
        ("{name: h100, min: {cpu: 2}, max: {cpu: 1}}", 'in flavor "h100", min 2 cpu is above max 1'),
        ("{name: h100, min: {cpu: 9}}\n  max: {cpu: 8}", "above max 8, which is for all flavors"),
        ("{name: h100, max: {nvidia.com/gpu: 0.5}}", "whole number"),
        ("{h100: {max: {cpu: 1}}}", 'unknown field "h100"'),
    ],
)
def test_a_bad_flavor_of_a_queue_is_named_with_its_line(entry, words):
    specs = load(FLAVORS | {"q.yaml": text("Queue", "a", f"flavors:\n  - a100\n  - {entry}")})
    assert_error(specs, "q.yaml:7:", words)
    assert "a" not in specs.queues


@pytest.mark.parametrize(
    ("parent", "words"),
    [
        ({"flavors": [quota("h100", max=12)]}, f'16 {GPU} in flavor "h100", and its max is 12'),
        ({"flavors": [quota("h100", min=12)]}, f'16 {GPU} in flavor "h100", and its min is 12'),
        ({"max": {GPU: 20}}, f"24 {GPU} in all, and its max is 20"),
        ({"min": {GPU: 64}}, f'queue "root" has a plain min of {GPU}, and queue "b" below it'),
    ],
)
def test_the_guarantees_of_flavors_must_go_with_the_parents_quota(parent, words):
    a = queue("a", parent="root", flavors=[quota("h100", min=8), quota("a100", min=8)])
    b = queue("b", parent="root", flavors=[quota("h100", min=8)])
    assert_error(load(FLAVORS | {"root.yaml": queue("root", **parent), "q.yaml": a, "b.yaml": b}), "root.yaml:", words)


def test_a_plain_min_is_an_error_only_for_accelerators_and_only_beside_a_guarantee_by_flavor():
    def with_min(plain, entry):
        return load(FLAVORS | {"q.yaml": text("Queue", "a", f"flavors: [{entry}]\n  min: {{{plain}}}")})

    guarantee = f"{{name: h100, min: {{{GPU}: 8}}}}"
    assert_error(with_min(f"{GPU}: 8", guarantee), "q.yaml:6:", "plain min")
    assert not errors(with_min("cpu: 8", guarantee))
    assert not errors(with_min(f"{GPU}: 8", f"{{name: h100, max: {{{GPU}: 8}}}}"))


def test_the_queue_that_changed_is_at_fault_for_a_plain_min_above_it():
    world = mixed_world().queue("root", min=8).queue("a", parent="root").settle()
    plan = world.edit("a", flavors=[quota("h100", min=4)]).plan()
    assert [each.file for each in plan.diagnostics if each.severity == "error"] == ["a.yaml"]
    assert not world.settle().store.records().queues["a"].spec.flavors


@pytest.mark.parametrize(("other", "is_warned"), [("l4", True), ("h100", False)])
def test_a_min_above_queues_for_different_nodes_gets_a_warning(other, is_warned):
    files = {
        "team.yaml": queue("team", min={GPU: 16}),
        "q.yaml": queue("a", parent="team", min={GPU: 8}, nodeSelector={"gpu": "h100"}),
        "b.yaml": queue("b", parent="team", min={GPU: 8}, nodeSelector={"gpu": other}),
    }
    assert any("nodeSelector" in each and '"team"' in each for each in warnings(load(files))) is is_warned


def test_a_flavor_quota_that_cannot_be_used_gets_a_warning():
    offered = [quota("h100", min=8), quota("a100", min=8)]
    found = warnings(
        load(FLAVORS | {"q.yaml": queue("a", max={GPU: 8}, nodeSelector={"gpu": "a100"}, flavors=offered)})
    )
    assert sorted(each[:14] for each in found) == ['flavor "h100" ', "in all flavors"]


@pytest.mark.parametrize(
    ("names", "words"),
    [
        ("h10", 'unknown flavor "h10". Did you mean "h100"?'),
        ("h100, a100", 'flavor "a100" is not among those of queue "a". Use one of: h100'),
        ("h100, h100", "twice"),
        ("H100", "100"),
    ],
)
def test_a_bad_flavor_of_a_job_is_named_with_its_line(names, words):
    files = FLAVORS | {"root.yaml": queue("root", flavors="h100"), "q.yaml": queue("a", parent="root")}
    document = text("Job", "train", f"queue: a\n  flavors: [{names}]\n  tasks: [{{image: train}}]")
    for each in (document, native(f'"{names}"')):
        specs = load(files | {"train.yaml": each})
        assert_error(specs, "train.yaml:6:", words)
        assert not specs.jobs


def test_a_job_may_name_the_flavors_of_any_of_its_queues_and_any_where_a_queue_has_none():
    queues = {"q.yaml": queue("a", flavors=["a100"]), "h.yaml": queue("h", namespace="a", flavors=["h100"])}
    jobs = {
        "j.yaml": job("j", queue=["h", "a"], flavors=["a100", "h100"]),
        "k.yaml": job("k", queue="c", flavors="a100"),
    }
    specs = load(FLAVORS | queues | jobs | {"c.yaml": queue("c")})
    assert (errors(specs), len(specs.jobs)) == ([], 2)


def test_editing_flavors_is_no_edit_of_the_job():
    def digests(document, manifest):
        specs = load(FLAVORS | {"q.yaml": queue("a"), "j.yaml": document, "train.yaml": manifest})
        return [each.digest for each in specs.jobs.values()]

    before = digests(job("j", queue="a"), native("a100"))
    assert len(before) == 2
    assert digests(job("j", queue="a", flavors=["h100"]), native("h100")) == before


def test_a_flavor_counts_only_in_the_platform_paths():
    files = {".reconciler.yaml": "platformPaths: [platform/**]", "platform/a.yaml": queue("a")}
    specs = load(files | {"teams/h100.yaml": flavor("h100")})
    assert_error(specs, "teams/h100.yaml:", "platformPaths")
    assert not specs.shared.flavors


def in_force(world):
    return {name: dict(each.node_selector) for name, each in world.store.records().summary.flavors.items()}


@pytest.mark.parametrize(
    "mistake",
    [
        lambda world: world.edit("h100", nodeSelector={"gpu": "l4"}, prices="free"),
        lambda world: world.write("h100", "kind: [Flavor"),
        lambda world: world.write("h100", ""),
        lambda world: world.write("h100", "404: Not Found"),
        lambda world: world.remove("h100").write("moved", text("Flavor", "h100", "nodeSelector: {gpu")),
        lambda world: world.write("copy", flavor("h100", nodeSelector={"gpu": "l4"})),
        lambda world: world.remove("h100").write(".reconciler", "platformPaths: 3"),
    ],
)
@pytest.mark.parametrize("has_history", [True, False])
def test_a_flavor_with_a_mistake_keeps_its_last_good_spec(mistake, has_history):
    world = mixed_world().queue("a").settle()
    before = in_force(world)
    if not has_history:
        world.commits.clear()
        world.restart()
    mistake(world).settle().restart().settle()
    assert world.messages("error")
    assert in_force(world) == before == {"h100": {"gpu": "h100"}, "a100": {"gpu": "a100"}}


def test_a_removed_flavor_stays_for_as_long_as_a_queue_lists_it():
    world = mixed_world().queue("a", flavors=[quota("h100", min=8), "a100"]).running("a", "j", gpus=8)
    world.remove("h100").settle().restart().settle()
    assert 'unknown flavor "h100": its Flavor is gone' in world.messages("error")[0]
    assert in_force(world).keys() == {"h100", "a100"}
    world.edit("a", flavors=["a100"]).settle()
    assert (world.messages("error"), in_force(world).keys(), world.started) == ([], {"a100"}, [("j", 1)])


def test_a_queue_keeps_its_guarantee_until_the_flavor_that_it_moves_to_is_sound():
    world = mixed_world().remove("h100").queue("a", min=16).queue("b", min=0).running("a", gpus=8, count=2)
    world.write("h100", flavor("h100", prices="free")).queue("a", flavors=[quota("h100", min=8), quota("a100", min=8)])
    world.settle()
    assert world.store.records().queues["a"].spec.min == {GPU: 16 * UNIT}
    assert any("keeps its earlier spec" in each for each in world.messages("warning"))
    world.write("h100", flavor("h100")).settle()
    assert len(world.store.records().queues["a"].spec.flavors) == 2


def test_retiring_a_flavor_is_an_error_only_for_the_jobs_that_have_yet_to_start():
    world = mixed_world().queue("a", flavors=["a100", "h100"]).finished("a", "ended", flavors="a100")
    world.running("a", "runs", gpus=8, flavors="a100", runtime="1h").waiting("a", "waits", flavors="a100").settle()
    plan = world.remove("a100").edit("a", flavors=["h100"]).settle().plan()
    assert [(each.file, each.severity) for each in plan.diagnostics] == [
        ("runs.yaml", "warning"),
        ("waits.yaml", "error"),
    ]
    assert (world.phase("runs"), world.phase("waits")) == (Phase.RUNNING, Phase.QUEUED)
    assert world.edit("runs", state="stopped").advance(60).phase("runs") is Phase.TERMINATED
    assert [each.file for each in world.edit("ended", run=2).plan().diagnostics] == ["ended.yaml", "waits.yaml"]


def test_a_retry_takes_up_a_flavor_that_was_added_after_the_run_started():
    world = mixed_world().queue("a", flavors=["h100", "a100"])
    world.running("a", "j", flavors="h100", retries=1, runtime="1m", fails=True).edit("j", flavors="a100").settle()
    assert world.nodes_of("j") == ["h"]
    assert [each.flavor for each in world.advance(600).record("j").attempts] == ["h100", "a100"]


def test_a_matrix_may_vary_the_flavor():
    sweep = job("j", flavors="${{ matrix.gpu }}", matrix={"gpu": ["h100", "a100"]})
    specs = load(FLAVORS | {"j.yaml": sweep})
    assert (errors(specs), sorted(each.flavors for each in specs.jobs.values())) == ([], [("a100",), ("h100",)])


def test_a_slip_in_a_clusters_prices_costs_only_those():
    world = mixed_world().queue("a").cluster("east", prices={"cpu": 0.04})
    assert world.reconciler.decision().context.specs.shared.clusters["east"].prices == {"cpu": 0.04}
    assert "number" in world.cluster("east", prices={"cpu": "cheap"}).running("a").messages("error")[0]


@pytest.mark.parametrize(("name", "renames"), [("h100", {"a": "b"}), ("a100", {})])
def test_a_queue_whose_only_quota_is_by_flavor_is_known_by_that_under_a_new_name(name, renames):
    world = mixed_world().queue("a", flavors=[quota("h100", max=8)]).settle()
    world.remove("a").queue("b", flavors=[quota(name, max=8)]).settle()
    assert world.reconciler.decision().context.policy.renames == renames
