"""`plan --base --actor`: only the accounts that a queue lists in the base may alter its jobs."""

import json
import shutil

import pytest

from reconciler.model.objects import JOB_LABEL, PREFIX, QUEUE_LABEL
from tests.support.repos import git, write_files
from tests.support.site import call, job, native, queue
from tests.support.stand_in import serving
from tests.support.train_jobs import runtime, train_job
from tests.support.trees import document
from tests.support.world import node

SETTINGS, LISTS, TRAIN = ".reconciler.yaml", "platform/a.yaml", "a/train.yaml"


def long(value):
    return pytest.param(value, marks=pytest.mark.long)


def team(name, *users, **spec):
    return queue(name, **{"permissions": {"users": list(users)}, "onRemove": "stop"} | spec)


def config_map(value):
    metadata = {"name": "conf", "labels": {JOB_LABEL: "train"}}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"lr": value}}


def train(**spec):
    return job("train", **{"files": ["train.py"], "task": {"size": "small", "resources": None}} | spec)


def sweep(**spec):
    return job("sweep", 0, matrix={"lr": [1, 2]}, task={"args": ["${{ matrix.lr }}"]}, **spec)


def size(cpu):
    return document("Size", "small", resources={"cpu": cpu})


BASE = {
    SETTINGS: "platformPaths: ['platform/**']\n",
    LISTS: team("a", "First", "@second"),
    "platform/b.yaml": team("b", "someone"),
    "platform/open.yaml": queue("open"),
    "platform/small.yaml": size(1),
    TRAIN: train(),
    "a/train.py": "print(1)\n",
    "a/conf.yaml": config_map("1"),
    "a/sweep.yaml": sweep(),
    "b/own.yaml": job("own", queue="b"),
}


@pytest.fixture(scope="module")
def applied(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lists")
    write_files(folder, {"state.json": node("n1", 8)})
    git(folder, "init", "--initial-branch=main", "--template=", "jobs")
    commit(folder / "jobs", BASE)
    assert call("apply", folder / "jobs", "--state", folder / "state.json").status == 0
    return folder / "jobs"


@pytest.fixture
def repo(applied, tmp_path):
    """A repository whose jobs run. The change is what its working tree holds."""
    return shutil.copytree(applied, tmp_path / "jobs")


def commit(folder, files):
    write_files(folder, files)
    git(folder, "add", "--all")
    git(folder, "commit", "--message", "Change the specs")


def plan(repo, *actors, output="json"):
    return call("plan", repo, "--base=main", "--offline", "--format", output, *(f"--actor={name}" for name in actors))


def refusals(repo, *actors):
    """The errors of the check, each as `file:line: message`."""
    done = plan(repo, *actors)
    errors = [each for each in done.json["diagnostics"] if each["severity"] == "error"]
    assert done.status == bool(errors)
    return [f"{each['file']}:{each['line']}: {each['message']}" for each in errors if "permissions.users" in str(each)]


def assert_passes(repo, *actors):
    done = plan(repo, *actors)
    assert done.status == 0, done.json["diagnostics"]


ALTERATIONS = {
    "stop": ({TRAIN: train(state="stopped")}, "ml/train: this change stops it"),
    "run": ({TRAIN: train(run=2)}, "runs it again"),
    "edit in place": ({TRAIN: train(priority="low")}, "edits it"),
    "add": ({"b/new.yaml": job("new")}, "ml/new: this change adds it"),
    "add with two queues": ({"b/new.yaml": job("new", queue=["b", "a"])}, "adds it"),
    "take": ({TRAIN: train(queue="b")}, "other queues"),
    "give": ({"b/own.yaml": job("own", queue="a")}, "other queues"),
    "remove a matrix": ({"a/sweep.yaml": None}, "ml/sweep: this change removes it"),
    "listed file": ({"a/train.py": "print(2)\n"}, "under files"),
    "listed file gone": ({"a/train.py": None}, "freezes it"),
    "companion": ({"a/conf.yaml": config_map("2")}, "companions, in a/conf.yaml"),
    "break": ({TRAIN: "kind: Job\nspec: ["}, "gives its file an error"),
    "rename": ({TRAIN: None, "a/other.yaml": train()}, f"moves it here from {TRAIN}"),
    "hide": ({"a/sweep.yaml": None, ".old/sweep.yaml": sweep()}, "removes it"),
    "ignore": ({SETTINGS: f"{BASE[SETTINGS]}ignore: [sweep.yaml]\n"}, "no longer read"),
    "template": ({"a/kustomization.yaml": "resources: [sweep.yaml]\nnamePrefix: x-\n"}, "gives its file an error"),
    "namesake of a matrix": ({"b/sweep.yaml": job("sweep", queue="b")}, "ml/sweep"),
    "list oneself": ({LISTS: team("a", "someone"), TRAIN: train(state="stopped")}, "merged first"),
    "drop the list": ({LISTS: queue("a"), TRAIN: train(state="stopped")}, "merged first"),
    "job among the platform's files": ({"platform/new.yaml": job("new")}, "adds it"),
    "widen platformPaths": ({SETTINGS: "platformPaths: ['**']\n", "a/conf.yaml": None}, "companions"),
}


_VARIANTS = ("run", "edit in place", "add", "give", "listed file gone", "hide", "template", "drop the list")


@pytest.mark.parametrize("name", [long(name) if name in _VARIANTS else name for name in ALTERATIONS])
def test_whatever_alters_a_job_of_another_team_is_refused_once(repo, name):
    files, said = ALTERATIONS[name]
    write_files(repo, files)
    (refusal,) = refusals(repo, "someone")
    assert said in refusal and '"someone" is not in permissions.users of queue "a"' in refusal


def test_one_trial_is_its_teams_too(repo):
    trial = next(name for name in call("status", repo, "--simulated", "--format=json").jobs if "sweep" in name)
    write_files(repo, {"a/sweep.yaml": sweep(trialStates={trial: "stopped"})})
    assert ["ml/sweep: this change stops it" in each for each in refusals(repo, "someone")] == [True]


HARMLESS = {
    "own jobs": {"b/own.yaml": job("own", queue="b", state="stopped"), "b/new.yaml": job("new", 7, queue="b")},
    "a queue with no list": {"new.yaml": job("new", queue="open")},
    "comments and lines": {TRAIN: f"# A note.\n\n{json.dumps(train(), indent=4)}", "a/README.md": "Ours"},
    "quota and list": {LISTS: team("a", "third", max={"cpu": 64}), "platform/b.yaml": team("b")},
    "reservation": {"platform/r.yaml": document("Reservation", "r", nodes=["n1"], **{"from": "2020-01-01T00:00:00Z"})},
    "moved queue": {LISTS: None, "platform/queues/a.yaml": BASE[LISTS]},
    "a new team": {"platform/c.yaml": team("c", "third"), "c/hello.yaml": job("hello", queue="c")},
}


@pytest.mark.parametrize("files", HARMLESS.values(), ids=HARMLESS)
def test_what_leaves_the_jobs_of_others_as_they_are_declared_passes(repo, files):
    write_files(repo, files)
    assert_passes(repo, "someone")


def test_every_actor_must_be_listed_in_any_letter_case(repo):
    write_files(repo, {TRAIN: train(state="stopped")})
    assert_passes(repo, "fIRST", "@Second")
    (refusal,) = refusals(repo, "first", "firs")
    assert refusal.startswith(f"{TRAIN}:5: ") and '"firs"' in refusal and "pushed" in refusal


def test_a_size_is_the_platforms_to_change_only_where_platform_paths_give_it_an_owner(repo):
    write_files(repo, {"platform/small.yaml": size(2)})
    done = plan(repo, "operator")
    assert (done.status, [each["file"] for each in done.json["diagnostics"]]) == (0, [LISTS])
    commit(repo, {SETTINGS: None, "platform/small.yaml": size(1)})
    write_files(repo, {LISTS: team("a", "first", podDefaults={"spec": {"nodeSelector": {}, "hostname": "x"}})})
    assert_passes(repo, "operator")
    write_files(repo, {"platform/small.yaml": size(2)})
    assert [each.split(":")[0] for each in refusals(repo, "operator")] == [TRAIN]


def test_a_reservation_outside_the_platforms_files_may_not_evict_the_jobs_of_others(repo):
    commit(repo, {SETTINGS: None})
    write_files(repo, {"r.yaml": HARMLESS["reservation"]["platform/r.yaml"]})
    (refusal,) = (each for each in refusals(repo, "someone") if "ml/train" in each)
    assert refusal.startswith("r.yaml:") and "evicts it" in refusal and "platformPaths" in refusal
    commit(repo, {})
    write_files(repo, {"r.yaml": f"# A note.\n{(repo / 'r.yaml').read_text()}"})
    assert_passes(repo, "someone")


def test_a_new_queue_below_one_that_has_jobs_would_strand_them(repo):
    write_files(repo, {"platform/c.yaml": team("c", "operator", parent="b")})
    assert ['ml/own: this change puts a queue below "b"' in each for each in refusals(repo, "operator")] == [True]


def test_a_runtime_outside_the_platforms_files_is_part_of_the_jobs_that_use_it(repo):
    commit(repo, {"a/llm.yaml": train_job("llm", 1), "runtime.yaml": runtime()})
    write_files(repo, {"runtime.yaml": runtime(policy={"numNodes": 2, "torch": {}})})
    assert ["a runtime that it uses" in each for each in refusals(repo, "someone")] == [True]


def test_a_list_is_inherited_also_by_a_new_queue_that_states_its_own_and_an_empty_one_lists_nobody(repo):
    queues = {"top": team("top"), "heir": queue("heir", parent="top"), "own": team("own", "someone", parent="top")}
    commit(repo, {f"platform/{name}.yaml": each for name, each in queues.items()})
    write_files(repo, {"platform/new.yaml": team("new", "someone", parent="top")})
    write_files(repo, {f"{name}.yaml": job(f"in-{name}", queue=name) for name in ("heir", "own", "new")})
    found = refusals(repo, "someone")
    assert [each.split(":")[0] for each in found] == ["heir.yaml", "new.yaml"] and "lists nobody" in found[0]


def test_the_list_and_the_jobs_are_those_of_the_base_as_it_is_now(repo):
    git(repo, "branch", "topic")
    commit(repo, {"platform/b.yaml": team("b", "third"), "a/later.yaml": job("later")})
    git(repo, "switch", "topic")
    commit(repo, {"b/own.yaml": job("own", queue="b", run=2)})
    assert_passes(repo, "third")
    assert len(refusals(repo, "someone")) == 1


@pytest.mark.parametrize("broken", ["platform/small.yaml", *map(long, (SETTINGS, LISTS))])
def test_an_operator_can_fix_what_froze_the_jobs_but_nobody_can_edit_them_meanwhile(repo, broken):
    commit(repo, {broken: "platformPaths: 1\n" if broken == SETTINGS else BASE[broken] | {"spec": {"typo": 1}}})
    write_files(repo, {broken: BASE[broken]})
    assert_passes(repo, "operator")
    for files in ({TRAIN: train(state="stopped")}, {"a/train.py": "print(2)\n"}, {"a/conf.yaml": config_map("2")}):
        git(repo, "checkout", ".")
        write_files(repo, files)
        assert ["ml/train" in each for each in refusals(repo, "someone")] == [True]


def test_the_unreadable_file_of_a_running_job_is_still_its_teams(repo):
    commit(repo, {"a/sweep.yaml": "kind: Job\nspec: ["})
    write_files(repo, {"a/sweep.yaml": None})
    assert ["ml/sweep" in each for each in refusals(repo, "someone")] == [True]


def test_the_file_that_a_running_job_may_have_moved_to_cannot_be_deleted_to_end_it(repo):
    commit(repo, {"a/sweep.yaml": None, "b/moved.yaml": "kind: Job\nspec: ["})
    write_files(repo, {"b/moved.yaml": None})
    assert ["ml/sweep: this change has it ended" in each for each in refusals(repo, "someone")] == [True]


def test_a_job_that_has_left_git_and_still_runs_keeps_its_name_against_a_new_run_or_an_adoption(repo):
    commit(repo, {TRAIN: None, "a/conf.yaml": None})
    adopts = {"labels": {QUEUE_LABEL: "b"}, "annotations": {f"{PREFIX}adopt": "true"}}
    for namesake in (job("train", queue="b", run=2), native("train", adopts)):
        write_files(repo, {"b/train.yaml": namesake})
        assert ["takes the name of another job" in each for each in refusals(repo, "someone")] == [True]


def test_the_error_is_in_every_format_with_the_actors_name_as_text(repo):
    write_files(repo, {TRAIN: train(state="stopped")})
    text, markdown, github = (plan(repo, "<b>\n::x", output=each) for each in ("text", "markdown", "github"))
    assert {text.status, markdown.status, github.status} == {1}
    assert f'{TRAIN}:5: error: ml/train: this change stops it, and "<b>?::x" is not' in text.out + text.err
    assert "this change stops it" in markdown.out and "<b>" not in markdown.out
    assert f"::error file={TRAIN},line=5,title=reconciler::ml/train: this change stops it" in github.out


@pytest.mark.parametrize("flags", [["--base=main", "--actor="], ["--base=main", "--actor= "], ["--actor=first"]])
def test_an_empty_actor_or_one_with_no_base_is_a_usage_error(applied, flags):
    done = call("plan", applied, "--offline", *flags)
    assert (done.status, "--actor" in done.err) == (2, True)


@pytest.mark.parametrize(
    ("variables", "is_checked"),
    [
        ({}, False),
        ({"GITHUB_EVENT_NAME": "pull_request"}, True),
        ({"GITHUB_EVENT_NAME": "merge_group"}, False),
        ({"CI_MERGE_REQUEST_IID": "7"}, True),
        ({"CI_MERGE_REQUEST_IID": "7", "CI_MERGE_REQUEST_EVENT_TYPE": "merge_train"}, False),
    ],
)
def test_the_ci_job_of_a_request_does_not_pass_for_want_of_an_actor(repo, monkeypatch, variables, is_checked):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    write_files(repo, {TRAIN: train(state="stopped")})
    assert ["--actor" in each for each in refusals(repo)] == ([True] if is_checked else [])


def test_on_gitlab_the_author_counts_beside_whoever_started_the_pipeline(repo, monkeypatch):
    authors = ["someone", "second", None]

    def act(exchange):
        is_right = (exchange.path, exchange.headers["JOB-TOKEN"]) == ("/api/v4/projects/1/merge_requests/7", "s3cret")
        name = authors.pop(0)
        exchange.answer(200 if name and is_right else 404, {"author": {"username": name}})

    write_files(repo, {TRAIN: train(state="stopped")})
    with serving(act) as address:
        variables = {"API_V4_URL": f"http://{address}/api/v4", "PROJECT_ID": "1", "MERGE_REQUEST_IID": "7"}
        for name, value in (variables | {"JOB_TOKEN": "s3cret"}).items():
            monkeypatch.setenv(f"CI_{name}", value)
        assert ['"someone"' in each for each in refusals(repo, "first")] == [True]
        assert plan(repo, "first").json["diagnostics"] == []
        done = plan(repo, "first")
    assert (done.status, "author is unknown" in done.out, "s3cret" in done.out) == (0, True, False)
