"""The Reservation document: what it may say, and what a mistake in it leaves in force."""

import pytest

from reconciler.model.times import parse_instant
from tests.support.reservations import reserve
from tests.support.site import GPU
from tests.support.trees import errors, load, queue
from tests.support.world import START, World

NINE = "2027-01-12T09:00:00Z"
HEAD = "apiVersion: reconciler.gitops/v1\nkind: Reservation\nmetadata: {name: work}\nspec:\n"


def specs_of(*lines, **files):
    """The specs with a Reservation whose spec has these lines, from line 5 on."""
    return load({"r.yaml": HEAD + "".join(f"  {line}\n" for line in lines), "q.yaml": queue("vision"), **files})


def assert_error(specs, place, *words):
    (only,) = errors(specs)
    assert only.startswith(f"{place}:") and all(each in only for each in words), only


@pytest.mark.parametrize(
    "typed",
    [
        NINE,
        f'"{NINE}"',
        f"!!timestamp {NINE}",
        "2027-01-12 09:00:00+00:00",
        "2027-01-12 10:00:00 +01:00",
        "2027-01-12t09:00z",
        "2027-01-12 09:00 UTC",
        "2027-01-12T04:00:00.000-0500",
    ],
)
def test_a_time_with_a_zone_is_read_however_it_is_typed(typed):
    specs = specs_of(f"from: {typed}", "nodes: [n0]")
    assert errors(specs) == []
    assert specs.shared.reservations["work"].start == parse_instant(NINE)


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("2027-01-12T09:00:00", "has no time zone"),
        ('"2027-01-12 09:00"', "has no time zone"),
        ("2027-01-12", "no time of day and no time zone"),
        ("2027-01-12 09:00 CET", "with a zone"),
        ("2027-02-30T09:00:00Z", "is not a date and time"),
        ("1799744400", "is not a time"),
        ("0001-01-01T00:00:00+01:00", "1970"),
    ],
)
def test_a_time_that_could_mean_several_instants_is_an_error(typed, cause):
    specs = specs_of("nodes: [n0]", f"from: {typed}")
    assert_error(specs, "r.yaml:6", "from", cause)
    assert specs.shared.reservations == {"work": None}


@pytest.mark.parametrize(
    ("lines", "where", "cause"),
    [
        (["nodes: [n0]", "until: 2027-01-12T09:30:00+01:00"], 7, "ends before it begins"),
        (["nodes: [n0]", f"until: {NINE}"], 7, "is not after from"),
        ([], 4, "does not say what it reserves"),
        (["nodeSelector:"], 4, "does not say what it reserves"),
        (["nodeSelector: {}"], 6, "nodeSelector is empty"),
        (["nodeSelector: {gpu: h100, rack: }"], 6, '"rack" has no value'),
        (["nodes: []"], 6, "nodes is empty"),
        (["nodes: ['gpu-[0-7]']"], 6, "is not the name of a node"),
        ([f"resources: {{{GPU}: 0}}"], 6, "resources holds nothing"),
        (["nodes: [n0]", f"resources: {{{GPU}: 8}}"], 7, "Keep only one"),
        (["nodes: [n0]", "flavor: h100"], 7, "flavor goes only with resources"),
        ([f"resources: {{{GPU}: 8}}", "flavor: h100"], 7, 'unknown flavor "h100"'),
        (["nodes: [n0]", "queues:", "- vision", "- visoin"], 9, 'unknown queue "visoin". Did you mean "vision"?'),
        (["nodes: [n0]", "cluster: east"], 7, 'unknown cluster "east"'),
        (["nodes: [n0]", f"untill: {NINE}"], 7, 'Did you mean "until"?'),
    ],
)
def test_a_mistake_is_an_error_at_its_line_and_reserves_nothing(lines, where, cause):
    specs = specs_of(f"from: {NINE}", *lines)
    assert_error(specs, f"r.yaml:{where}", cause)
    assert specs.shared.reservations == {"work": None}


def test_a_reservation_counts_only_in_the_platform_paths():
    specs = specs_of(f"from: {NINE}", "nodes: [n0]", **{".reconciler.yaml": "platformPaths: [q.yaml]\n"})
    assert_error(specs, "r.yaml:3", "a Reservation counts only in the platformPaths")
    assert specs.shared.reservations == {}


def test_with_several_clusters_it_is_in_the_one_that_it_names_or_that_its_queues_use():
    world = World().cluster("east").cluster("west", context="west").queue("a", cluster="east")
    world.context("west")
    reserve(world, "named", 60, nodes=["n0"], cluster="west")
    reserve(world, "implied", 60, nodes=["n0"], queues=["a"])
    reserve(world, "unclear", 60, nodes=["n0"])
    reserve(world, "astray", 60, nodes=["n0"], queues=["a"], cluster="west")
    found = world.reconciler.decision().context.specs.shared.reservations
    clusters = {name: each and each.cluster for name, each in found.items()}
    assert clusters == {"named": "west", "implied": "east", "unclear": "", "astray": None}
    assert [message.partition(".")[0] for message in world.messages("error")] == [
        'none of its queues runs jobs in cluster "west"',
    ]


@pytest.mark.parametrize(
    "mistake",
    [
        lambda world: world.edit("work", until="2027-06-01"),
        lambda world: world.edit("work", queues=["nobody"]),
        lambda world: world.write("work", HEAD + "  nodes: [n0"),
        lambda world: world.write("work", ""),
    ],
)
def test_the_last_good_spec_outlasts_a_mistake_and_a_restart(mistake):
    world = reserve(World().queue("a"), "work", 60, 120, gpus=4).settle()
    shared = mistake(world).settle().restart().reconciler.decision().context.specs.shared
    kept = shared.reservations["work"]
    assert (kept.start, kept.end, kept.resources) == (START + 60, START + 120, {GPU: 4000})
    assert shared.reservations_in_doubt == {"work"}
    assert world.messages("error")
    assert world.remove("work").settle().store.records().summary.reservations == {}
