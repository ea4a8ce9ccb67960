"""With `--pr`, or on a protected branch, a change goes through a pull request that merges by itself."""

import json
from contextlib import contextmanager
from pathlib import Path

import pytest

from reconciler.forges.discovery import NoApi, find_pulls
from tests.commands.submit.clones import QUEUE, cases, hook, run, sign_in, state_of
from tests.support import eventually
from tests.support.repos import git
from tests.support.stand_in import Exchange, serving

JOB = "teams/a/train/job.yaml"
PULLS, REQUESTS = "/api/v3/repos/lab/jobs/pulls", "/api/v4/projects/lab%2Fml%2Fjobs/merge_requests"


def test_on_gitea_a_protected_branch_gets_a_pull_request_that_merges_when_its_check_passes(
    gitea, tmp_path, monkeypatch
):
    repo = gitea.add_repository(tmp_path / "owner", {"queue.yaml": QUEUE})
    author = repo.add_collaborator("author")
    repo.protect("main", enable_status_check=True, status_check_contexts=["plan"])
    git(tmp_path, "clone", repo.url(author), "clone")
    monkeypatch.chdir(sign_in(tmp_path / "clone", "first"))
    before = state_of()
    done = run("--format", "json")
    assert author.token not in done.out + done.err and "will merge the pull request" in done.err
    (pull,) = repo.call("GET", "/pulls")
    assert (pull["html_url"], pull["user"]["login"]) == (done.json["pullRequest"], author.name)
    repo.call("POST", f"/statuses/{done.json['commit']}", state="pending", context="plan")
    assert not repo.call("GET", "/pulls/1")["merged"] and state_of() == before
    repo.call("POST", f"/statuses/{done.json['commit']}", state="success", context="plan")
    eventually(lambda: repo.call("GET", "/pulls/1")["merged"])
    git(".", "pull", "--ff-only")
    assert git(".", "log", "-1", "--format=%an", "--", JOB) == "first"


def test_with_no_token_the_branch_is_pushed_and_the_user_is_told_the_rest(lab):
    hook(lab.remote.path, "update", '[ "$1" != refs/heads/main ] || { echo "main is locked" >&2; exit 1; }')
    tip, done = lab.remote.tip("main"), run("--format", "json")
    assert JOB in lab.paths(done.json["branch"]) and lab.remote.tip("main") == tip
    assert "main is locked" in done.err and f"until {done.json['branch']} is merged" in done.err


class _AnyMethod(Exchange):
    do_PUT = Exchange.do_GET


@contextmanager
def host(monkeypatch, kind, answers):
    """An API that gives these answers by method and path, the last of each again and again. Yields what it was sent."""
    sent = {}

    def act(exchange):
        key = f"{exchange.command} {exchange.path}"
        assert exchange.headers["Authorization"] == "Bearer s3cret"
        sent.setdefault(key, []).append(json.loads(exchange.body or "null"))
        replies = answers.get(key, [])
        exchange.answer(200 if replies else 404, replies[min(len(sent[key]), len(replies)) - 1] if replies else {})

    with serving(act, handler=_AnyMethod) as address:
        variables = {
            "github": {"GITHUB_API_URL": f"http://{address}/api/v3", "GITHUB_REPOSITORY": "lab/jobs"},
            "gitlab": {"CI_API_V4_URL": f"http://{address}/api/v4", "CI_PROJECT_PATH": "lab/ml/jobs"},
        }
        for name, value in (variables[kind] | {f"{kind.upper()}_TOKEN": "s3cret"}).items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr("reconciler.forges.pulls._POLL_SECONDS", 0)
        yield sent


def github(refusal=""):
    return {
        f"POST {PULLS}": [{"number": 7, "node_id": "PR_7", "html_url": "https://git.example/pull/7"}],
        "GET /api/v3/repos/lab/jobs": [{"allow_merge_commit": False, "allow_squash_merge": True}],
        "POST /api/graphql": [{"errors": [{"message": refusal}]} if refusal else {"data": {}}],
        f"PUT {PULLS}/7/merge": [{"merged": True}],
    }


@pytest.mark.parametrize(
    ("refusal", "said"),
    cases(
        [
            ("", "will merge"),
            ("Pull request is in clean status", "will merge"),
        ],
        ("Pull request is in unstable status", "checks have not passed"),
        ("Auto merge is not allowed for this repository", "Allow auto-merge"),
    ),
)
def test_github_merges_at_once_only_what_has_no_check_to_wait_for(lab, monkeypatch, refusal, said):
    with host(monkeypatch, "github", github(refusal)) as sent:
        done = run("--pr", "--format", "json")
    assert said in done.err
    assert sent[f"POST {PULLS}"] == [{"title": "Submit ml/train", "head": done.json["branch"], "base": "main"}]
    assert sent["POST /api/graphql"][0]["variables"] == {"id": "PR_7", "method": "SQUASH"}
    merges = [{"merge_method": "squash", "sha": done.json["commit"]}] if "clean" in refusal else None
    assert sent.get(f"PUT {PULLS}/7/merge") == merges


def test_gitlab_is_asked_to_merge_only_once_the_pipeline_exists(lab, monkeypatch):
    states = [{"detailed_merge_status": "checking"}, {"detailed_merge_status": "mergeable", "head_pipeline": None}]
    answers = {
        f"POST {REQUESTS}": [{"iid": 7, "web_url": "https://git.example/7"}],
        f"GET {REQUESTS}/7": [*states, {"detailed_merge_status": "ci_still_running", "head_pipeline": {"id": 1}}],
        f"PUT {REQUESTS}/7/merge": [{}],
    }
    with host(monkeypatch, "gitlab", answers) as sent:
        done = run("--pr", "--format", "json")
    assert len(sent[f"GET {REQUESTS}/7"]) == 3 and sent[f"POST {REQUESTS}"][0]["source_branch"] == done.json["branch"]
    (merge,) = sent[f"PUT {REQUESTS}/7/merge"]
    assert merge["auto_merge"] and merge["sha"] == done.json["commit"]


def test_an_api_that_refuses_does_not_fail_a_command_whose_branch_is_pushed(lab, monkeypatch):
    with host(monkeypatch, "github", {}):
        done = run("--pr")
    assert "GITHUB_TOKEN is wrong, or may not" in done.err and "s3cret" not in done.err


def test_following_ends_when_the_request_is_closed(lab, monkeypatch):
    states = [{"state": "open", "merged": False}, {"state": "closed", "merged": False}]
    monkeypatch.setattr("reconciler.commands.changes.proposing._FIRST_PAUSE", 0)
    with host(monkeypatch, "github", github() | {f"GET {PULLS}/7": states}):
        assert "closed without being merged" in run("--pr", "--follow", status=1).err
    assert not Path(JOB).exists()


@pytest.mark.parametrize(
    ("remote", "api", "repository", "token"),
    [
        ("git@github.com:lab/jobs.git", "https://api.github.com", "lab/jobs", "for-github"),
        ("ssh://git@ssh.github.com:443/lab/jobs", "https://api.github.com", "lab/jobs", "for-github"),
        ("https://me@gitlab.com/lab/ml/jobs.git/", "https://gitlab.com/api/v4", "lab%2Fml%2Fjobs", "from-git"),
    ],
)
def test_the_remote_tells_the_api(remote, api, repository, token):
    pulls = find_pulls(remote, lambda: ("me", "from-git"), {"GITHUB_TOKEN": "for-github"})
    assert (pulls.client.url, pulls.repository, pulls.client.token) == (api, repository, token)


def test_no_token_goes_to_a_host_that_it_is_not_for():
    seen = []

    def act(exchange):
        seen.append(exchange.headers["Authorization"])
        exchange.answer(200, {"version": "1"})

    with serving(act) as address:
        with pytest.raises(NoApi):
            find_pulls(f"http://{address}/lab/jobs", lambda: None, {"GITHUB_TOKEN": "a", "GITLAB_TOKEN": "b"})
        with pytest.raises(NoApi):
            find_pulls(f"http://{address}/lab/jobs", lambda: ("me", "c"), {"GITHUB_API_URL": f"http://{address}0"})
    assert seen == [None]
