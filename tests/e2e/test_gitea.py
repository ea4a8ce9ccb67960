"""A pull request on a real Gitea: the CI job that `init` writes, the plan's comment, the merge and the webhook."""

import json
from html import unescape

import pytest

from reconciler.forges.comments import post_comment
from reconciler.model.errors import ReconcilerError
from reconciler.reports.escaping import markdown_text
from tests.service.daemon.probing import ask
from tests.support import eventually
from tests.support.control_plane import free_ports
from tests.support.gitea import Refused
from tests.support.gitea_jobs import run_next_job, variables
from tests.support.repos import git
from tests.support.site import call, job, queue


def spec(name, gpus=1):
    return {f"teams/research/{name}.yaml": json.dumps(job(name, gpus, queue="research"))}


def test_a_pull_request_gets_one_comment_that_is_updated_in_place_and_its_merge_wakes_run(gitea, site, monkeypatch):
    site.kube.add_node("n1")
    folder, reviewer = site.folder / "starter", gitea.add_user("reviewer")
    assert call("init", folder, "--ci", "gitea", "--owner", f"@{reviewer.name}").status == 0
    repository = gitea.add_repository(folder, {"platform/queues/research.yaml": queue("research", 4)})
    repository.call("PUT", f"/collaborators/{reviewer.name}", permission="write")
    author, robot = repository.add_collaborator("author"), repository.add_collaborator("robot")
    repository.protect("main", enable_status_check=True, status_check_contexts=["plan / plan (pull_request)"])
    repository.protect("status", pushers=[robot])
    runner, (port,) = repository.add_runner(), free_ports(1)
    repository.add_webhook(f"http://127.0.0.1:{port}/webhook", "hunter2")
    monkeypatch.setenv("RECONCILER_WEBHOOK_SECRET", "hunter2")

    url = repository.url(robot, "write:repository")
    with site.running("--interval", "1h", "--listen", f"127.0.0.1:{port}", repo=url):
        eventually(lambda: ask(port, "/readyz").status == 200 and repository.call("GET", "/branches/status"))
        pull = repository.open_pull(spec("train"), author)
        with pytest.raises(Refused, match="status checks"):
            pull.merge()
        assert run_next_job(runner, site.folder).status == 0
        (first,) = pull.comments()
        assert ("ml/train" in first["body"], "ml/tune" in first["body"]) == (True, False)

        pull.push(spec("tune"))
        clone = run_next_job(runner, site.folder).folder
        (second,) = pull.comments()
        assert (second["id"], "ml/train" in second["body"], "ml/tune" in second["body"]) == (first["id"], True, True)
        assert git(clone, "rev-list", "--count", "origin/status") == "1"

        assert site.uids().keys() == {"hello"}
        pull.merge(author)
        eventually(lambda: site.uids().keys() == {"hello", "train", "tune"})


@pytest.fixture(scope="module")
def repository(gitea, tmp_path_factory):
    """A starter repository whose quota is reviewed by the administrator."""
    folder = tmp_path_factory.mktemp("starter")
    call("init", folder, "--ci", "gitea", "--owner", f"@{gitea.admin.name}")
    repository = gitea.add_repository(folder)
    repository.call("PUT", f"/collaborators/{gitea.admin.name}", permission="write")
    repository.protect("main", block_on_official_review_requests=True)
    return repository


@pytest.fixture(scope="module")
def pull(repository):
    return repository.open_pull(spec("train"))


@pytest.fixture
def post(gitea, pull, tmp_path):
    """Posts a plan on `pull` with a token. The pull request has no comments at first."""
    for comment in pull.comments():
        pull.repository.call("DELETE", f"/issues/comments/{comment['id']}")
    environ = variables(gitea, pull.repository.full_name, {"pull_request": {"number": pull.number}}, tmp_path)
    return lambda text, token, name="GITHUB_TOKEN": post_comment(text, "", environ | {name: token})


def plans(pull):
    """The author and the last line of each comment."""
    return [(each["user"]["login"], each["body"].rpartition("\n")[2]) for each in pull.comments()]


def test_the_code_owner_is_asked_to_review_quota_and_not_a_job(gitea, repository, pull):
    quota = repository.open_pull({"platform/queues/more.yaml": json.dumps(queue("more"))})
    assert [each["login"] for each in quota.details()["requested_reviewers"]] == [gitea.admin.name]
    assert not pull.details()["requested_reviewers"]
    with pytest.raises(Refused, match="official review"):
        quota.merge()


@pytest.mark.parametrize("scopes", [["write:issue", "read:user"], ["write:issue"]], ids=" ".join)
def test_a_readers_token_keeps_one_comment_below_a_strangers_copy_whether_or_not_it_may_ask_who_it_is(
    repository, pull, post, scopes
):
    robot, stranger = repository.add_collaborator("robot", "read"), repository.add_collaborator("stranger", "read")
    post("forged", stranger.token)
    post("one", robot.new_token(*scopes))
    ours = pull.comments()[1]["id"]
    post("two", robot.new_token(*scopes), "GITEA_TOKEN")
    assert (plans(pull), pull.comments()[1]["id"]) == ([(stranger.name, "forged"), (robot.name, "two")], ours)


def test_a_users_token_replaces_the_plan_that_the_jobs_own_token_posted(repository, pull, post):
    with repository.add_runner().job() as task:
        post("stale", task["context"]["token"])
    assert plans(pull) == [("gitea-actions", "stale")]
    robot = repository.add_collaborator("robot")
    post("one", robot.token)
    assert plans(pull) == [(robot.name, "one")]


def test_a_token_that_may_not_comment_is_no_failure_but_a_wrong_one_is(repository, pull, post):
    assert "write:issue" in post("one", repository.owner.new_token("read:issue"))
    with pytest.raises(ReconcilerError, match="Gitea answered 401: GITHUB_TOKEN is wrong"):
        post("one", "0" * 40)
    repository.call("PATCH", "", archived=True)
    said = post("one", repository.owner.token)
    repository.call("PATCH", "", archived=False)
    assert ("No comment posted" in said, plans(pull)) == (True, [])


def test_gitea_shows_a_users_text_as_text(repository, pull):
    name = repository.owner.name
    text = f"@{name} #{pull.number} !{pull.number} {name}/jobs#1 :smile: $x$ [[wiki]] http://a.example <b>x</b> *y*"
    page = repository.owner.call("POST", "/markdown", Text=markdown_text(text), Mode="comment", Context=f"/{name}/jobs")
    assert (page.count("<"), unescape(page).replace("\u2060", "").partition(">")[2]) == (2, f"{text}</p>\n")
