"""The limits on what a file and a team may declare. The tests of teams lower them, so that files can be small."""

import json
import random

import pytest

from reconciler.compiler.file import declarations_of
from reconciler.compiler.limits import teams
from reconciler.git.specs import trees
from reconciler.model.phases import Phase
from reconciler.model.records import Records
from reconciler.service.specs import parsed_files
from reconciler.service.specs.cache import SpecCache
from tests.support import site
from tests.support.trees import MemoryTree, document, errors, job, load, queue
from tests.support.world import World

TEN = list(range(10))
FULL = dict.fromkeys("abcd", TEN)
TEAMS = {
    ".reconciler.yaml": "platformPaths: [q.yaml]\n",
    "q.yaml": "\n---\n".join(json.dumps(queue(team, permissions={"paths": [f"{team}/**"]})) for team in "ab"),
}


def sweep(name, team="a", trials=None, task=None, **spec):
    matrix = FULL if trials is None else {"seed": list(range(trials))}
    return job(task, queue=team, matrix=matrix, **spec) | {"metadata": {"name": name}}


def single(name, team="a", task=None, **spec):
    return job(task, queue=team, **spec) | {"metadata": {"name": name}}


def joined(documents):
    return "\n---\n".join(map(json.dumps, documents))


def with_anchor(value, uses, length):
    return json.dumps(value).replace('"ARGS"', f"[&x {'x' * length}{', *x' * uses}]")


@pytest.fixture
def lower(monkeypatch):
    """Lowers a team's limits."""

    def set_limits(**limits):
        monkeypatch.setattr(teams, "TEAM_LIMITS", teams.TEAM_LIMITS._replace(**limits))

    return set_limits


MULTIPLIED = {
    "trials times size": (sweep("s", task={"args": ["x" * 100_000]}), "MiB, and the limit is 128 MiB"),
    "trials times anchors": (with_anchor(sweep("s", task={"args": "ARGS"}), 99, 9000), "the limit is 128 MiB"),
    "trials times values": (sweep("s", task={"args": [1] * 600}), "values, and the limit is 5,000,000"),
    "placeholders times their values": (
        single("s", task={"args": ["${{ matrix.a }}" * 100]}, matrix=FULL | {"a": [f"{n}x" * 500 for n in TEN]}),
        "the limit is 128 MiB",
    ),
    "trials times queues": (
        sweep("s", team=[f"q{n}" for n in range(16)], task={"args": ["x" * 2000]}),
        "the limit is 128 MiB",
    ),
    "trials times hosts": (sweep("s", framework="tensorflow", task={"replicas": 2000}), "the limit is 128 MiB"),
    "trials times dependencies": (
        sweep("s", after=[f"j{n}" for n in range(30)]),
        "300,000 dependencies, and the limit is 250,000",
    ),
}


@pytest.mark.parametrize("case", MULTIPLIED)
def test_a_file_that_multiplies_past_a_limit_is_refused_before_it_is_expanded(case):
    content, numbers = MULTIPLIED[case]
    text = content if isinstance(content, str) else json.dumps(content)
    specs = load({"big.yaml": f"# one\n# two\n{text}", "good.yaml": single("good")})
    (message,) = [each for each in errors(specs) if "unknown queue" not in each]
    assert message.startswith("big.yaml:3: ") and numbers in message
    assert list(specs.jobs) == ["a/good"] and specs.is_frozen("a/s") and not specs.unreadable


def test_a_file_of_many_matrices_is_refused_at_the_one_that_passes_the_limit():
    (message,) = errors(load({"big.yaml": joined(sweep(f"s{n}") for n in range(8))}))
    assert message.startswith("big.yaml:11: ") and "80,000 jobs, and the limit is 50,000" in message


def test_a_matrix_with_more_combinations_than_can_be_printed_is_refused():
    specs = load({"big.yaml": job(matrix={f"k{n}": TEN for n in range(4301)}), "good.yaml": single("good")})
    (message,) = errors(specs)
    assert "more than 1,000,000,000 combinations, and the limit is 10,000" in message and "a/good" in specs.jobs


def test_a_sweep_of_the_most_trials_with_a_long_script_and_many_variables_is_within_the_limits():
    task = {"args": ["x" * 8000, "${{ matrix.a }}"], "env": {f"NAME_{n}": "value" for n in range(100)}}
    declared = declarations_of("f", "", json.dumps(sweep("s", task=task)).encode(), expand=False)
    assert not declared.bad and declared.footprint.jobs == 10_000


def test_the_measure_of_a_file_is_near_to_what_its_jobs_take():
    for each in (
        sweep("s", trials=5, task={"args": ["x" * 9000, "${{ matrix.seed }}"]}),
        sweep("s", trials=5, framework="tensorflow", task={"replicas": 500}),
    ):
        declared = declarations_of("f", "", json.dumps(each).encode())
        assert 0.7 < declared.footprint.size / sum(len(trial.job_template.text) for trial in declared.jobs) < 1.5


def test_a_team_with_too_many_sweeps_loses_those_and_keeps_its_small_files():
    sweeps = {f"b/s{n}.yaml": sweep(f"s{n}", "b") for n in range(30)}
    specs = load(TEAMS | sweeps | {"b/small.yaml": single("small", "b"), "a/s.yaml": sweep("s", "a", 200)})
    assert specs.bad_files == sweeps.keys() and len(specs.jobs) == 201 and "b/small" in specs.jobs
    assert errors(specs)[0].startswith("b/s0.yaml:14: error: the files in b/** come to 300,001 jobs, and a team")


@pytest.mark.parametrize(
    ("limit", "content"),
    [
        ({"files": 5}, lambda name, team: single(name, team)),
        ({"documents": 11}, lambda name, team: joined([single(name, team), single(f"{name}x", team)])),
        ({"size": 6000}, lambda name, team: f"#{'x' * 900}\n{json.dumps(single(name, team))}"),
        ({"size": 60_000}, lambda name, team: with_anchor(single(name, team, {"args": "ARGS"}), 100, 100)),
        ({"values": 600}, lambda name, team: single(name, team, {"args": [1] * 100})),
        ({"jobs": 11}, lambda name, team: sweep(name, team, 2)),
        ({"dependencies": 11}, lambda name, team: single(name, team, after=["x", "y"])),
    ],
)
@pytest.mark.parametrize(("offender", "other"), ["ab", "ba"])
def test_each_limit_of_a_team_hits_that_team_alone(lower, limit, content, offender, other):
    lower(**limit)
    theirs = {f"{other}/j{n}.yaml": content(f"j{n}", other) for n in range(4)}
    ours = {f"{offender}/j{n}.yaml": content(f"j{n}", offender) for n in range(7)}
    alone, together = load(TEAMS | theirs), load(TEAMS | theirs | ours)
    assert together.jobs == alone.jobs and len(alone.jobs) >= 4 and not alone.has_errors
    assert together.bad_files == ours.keys()
    assert all(f"the files in {offender}/**" in message for message in errors(together))


def test_without_paths_a_team_is_the_files_that_name_one_queue(lower):
    lower(jobs=10)
    files = {"q.yaml": joined([queue("a"), queue("b")]), "x.yaml": sweep("x", "a", 8), "y.yaml": sweep("y", "b", 8)}
    assert not load(files).has_errors
    specs = load(files | {"z.yaml": sweep("z", "b", 8)})
    assert specs.bad_files == {"y.yaml", "z.yaml"} and 'the files of queue "b" come to 16 jobs' in errors(specs)[0]


def test_made_up_queues_give_no_more_room(lower):
    lower(jobs=10)
    specs = load({f"s{n}.yaml": sweep(f"s{n}", f"nowhere{n}", 8) for n in range(3)} | {"good.yaml": single("good")})
    assert sum("come to 24 jobs" in message for message in errors(specs)) == 3 and list(specs.jobs) == ["a/good"]


def test_naming_another_teams_queue_takes_none_of_its_room(lower):
    lower(jobs=10)
    files = TEAMS | {"a/s.yaml": sweep("s", "a", 8), "b/t.yaml": sweep("t", "a", 20), "u.yaml": sweep("u", "a", 20)}
    assert len(load(files).jobs) == 8


@pytest.mark.parametrize(
    ("shared", "task"),
    [
        (queue("b", podDefaults={"metadata": {"annotations": {"note": "x" * 100_000}}}), {}),
        (
            joined([queue("b"), document("Size", "big", resources={f"example.com/r{n}": 1 for n in range(5000)})]),
            {"size": "big"},
        ),
    ],
    ids=["podDefaults", "Size"],
)
def test_what_queues_and_sizes_add_to_each_job_counts(lower, shared, task):
    lower(size=2**20)
    specs = load({"b.yaml": shared, "s.yaml": sweep("s", "b", 20, task), "good.yaml": single("good")})
    (message,) = errors(specs)
    assert message.startswith("s.yaml:") and "podDefaults" in message and list(specs.jobs) == ["a/good"]


def running_sweep():
    world = World().queue("a", onRemove="stop")
    world.write("old", site.job("old", 4, metadata=site.scripted("1h"), queue="a", matrix={"seed": [1, 2, 3]}))
    return world.settle()


def test_a_new_file_does_not_push_out_one_whose_jobs_run_or_wait(lower):
    lower(jobs=4)
    world = running_sweep().write("new", site.job("new", queue="a", matrix={"seed": [1, 2]})).advance(2 * 3600 - 60)
    assert [name[:3] for name, _ in world.started] == ["old"] * 3
    assert [each.file for each in world.plan().diagnostics if each.severity == "error"] == ["new.yaml"]


@pytest.mark.parametrize("moved", [False, True])
@pytest.mark.parametrize("past", ["file", "team's jobs", "team's text"])
def test_a_refusal_stops_and_forgets_nothing(lower, past, moved):
    lower(jobs=50, size=50_000)
    world = running_sweep()
    good, before = world.files["old.yaml"], dict(world.store.records().live)
    grown = good | {"spec": good["spec"] | {"matrix": {"seed": list(range(100))}}}
    big = {
        "file": joined([grown, *(sweep(f"s{n}") for n in range(6))]),
        "team's jobs": grown,
        "team's text": f"#{'x' * 60_000}\n{json.dumps(good)}",
    }
    name = "other" if moved else "old"
    world.remove("old").write(name, big[past]).advance(60).restart().advance(60)
    assert "limit" in world.messages("error")[0]
    assert {key: each.phase for key, each in world.store.records().live.items()} == {
        key: each.phase for key, each in before.items()
    }
    world.write(name, good).advance(3 * 3600)
    assert len(world.started) == 3 and {world.store.records().find(key).phase for key in before} == {Phase.SUCCEEDED}


def test_the_result_does_not_depend_on_what_was_compiled_before(lower):
    lower(jobs=12, files=6, size=9000)
    dice, cache, files = random.Random(1), SpecCache(), dict(TEAMS)
    for _ in range(40):
        team, name = dice.choice("ab"), f"j{dice.randrange(8)}"
        padded = single(name, team, {"args": ["x" * 4000]})
        files[f"{team}/{name}.yaml"] = dice.choice([single(name, team), sweep(name, team, 5), padded, None, None])
        tree = MemoryTree({path: content for path, content in files.items() if content})
        assert cache.specs(tree, Records()) == SpecCache().specs(tree, Records())


@pytest.mark.parametrize(
    "spec",
    [{"framework": "pytorch"}, {"framework": "paddle"}, {"framework": "pytorch", "engine": "operator"}, {}],
    ids=str,
)
@pytest.mark.parametrize("length", [50, 54, 60])
def test_the_length_that_is_advised_for_a_matrixs_name_works(spec, length):
    def messages(length):
        return errors(load({"s.yaml": sweep("n" * length, trials=2, task={"replicas": 12}, **spec)}))

    if found := messages(length):
        most = int(found[0].partition("at most ")[2].split()[0])
        assert not messages(most) and messages(most + 1)


def test_a_folder_beyond_what_is_held_in_memory_is_read_again(tmp_path, monkeypatch):
    monkeypatch.setattr(trees, "_MAX_HELD", 0)
    monkeypatch.setattr(parsed_files, "_MAX_HELD", 0)
    for name, content in {"q": queue(), "s": sweep("s", trials=2), "edited": single("edited")}.items():
        (tmp_path / f"{name}.yaml").write_text(json.dumps(content))
    tree = trees.working_tree(tmp_path)
    (tmp_path / "edited.yaml").write_text("")
    specs = SpecCache().specs(tree, Records())
    assert len(specs.jobs) == 2 and list(specs.unreadable) == ["edited.yaml"]


@pytest.mark.parametrize("glob", ["a/" + "*?" * 12, "**/a/" * 12])
def test_a_glob_that_would_take_for_ever_to_match_is_refused(glob):
    (message,) = errors(load({"b.yaml": queue("b", permissions={"paths": [glob]})}))
    assert "12 wildcards, and the limit is 8" in message


def test_a_message_stays_short_whatever_name_it_quotes():
    labels = {"reconciler.gitops/job": "x" * 100_000}
    specs = load({"c.yaml": {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c", "labels": labels}}})
    assert errors(specs) and all(len(message) < 2000 for message in errors(specs))
