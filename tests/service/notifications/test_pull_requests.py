"""The receiver `pull-request`: on a real Gitea, and on stand-ins for GitHub and GitLab."""

import json
import threading
from contextlib import closing

import pytest

from reconciler.forges import outcomes
from reconciler.model.errors import ReconcilerError
from reconciler.model.notifications import Message
from reconciler.service.notifications.receivers import Receivers
from reconciler.service.specs.source import Source
from tests.forges.stand_in import PREFIX, STRANGER, TOKEN, Handler, Host
from tests.support.repos import git

SCOPES = ("write:repository", "write:issue")


def message(name, state, commit, *details):
    headline = {"pending": "started", "success": "succeeded", "failure": "failed"}[state]
    return Message(f"ml/{name}", state, headline, details, f"reconciler explain ml/{name}", commit)


def send(url, *messages):
    """Sends as a new process would. A function among the messages is given the commit that added each file."""
    with closing(Source(url, commits_only=True)) as source:
        source.fetch()
        tree, receivers = source.tree(), Receivers(source)
        origins = source.repository.history.origins(tree.revision, tree.files)
        for name, state, *details in messages:
            receivers.send("pull-request", message(name, state, origins[f"{name}.yaml"].commit, *details))


def statuses(repository, commit):
    return {each["context"]: each["status"] for each in repository.call("GET", f"/commits/{commit}/status")["statuses"]}


@pytest.mark.parametrize(("style", "scopes"), [("merge", (*SCOPES, "read:user")), ("rebase", SCOPES)])
def test_on_gitea_a_request_has_one_comment_for_its_jobs_and_a_pushed_job_only_a_status(
    gitea, secret, tmp_path, style, scopes
):
    repository = gitea.add_repository(tmp_path / "clone", {"README.md": "Jobs"})
    bot = repository.add_collaborator("bot")
    pull = repository.open_pull({"x.yaml": "a: 1"})
    pull.push({"y.yaml": "a: 2"})
    pushed = repository.commit({"z.yaml": "a: 3"})
    pull.merge(style=style)
    (secret / "notify-pull-request").write_text(f"{bot.new_token(*scopes)}\n")
    url = repository.url(bot, "read:repository")

    send(url, ("x", "pending"), ("y", "success"), ("z", "success"))
    (first,) = pull.comments()
    copy = pull.comment(first["body"])
    send(url, ("x", "failure", f"user @{repository.owner.name} <b>"))

    own, untouched = pull.comments()
    assert (own["id"], untouched["body"]) == (first["id"], copy["body"])
    lines = own["body"].splitlines()[4:]
    assert [line.partition("<br>")[0] for line in lines] == ["- `ml/y` **succeeded**", "- `ml/x` **failed**"]
    assert "@owner" not in own["body"] and "<b>" not in own["body"]
    assert statuses(repository, "main")["reconciler/ml/y"] == "success"
    assert (
        statuses(repository, "main" if style == "merge" else parent_of_main(repository))["reconciler/ml/x"] == "failure"
    )
    assert statuses(repository, pushed) == {"reconciler/ml/z": "success"}


def parent_of_main(repository):
    return repository.call("GET", "/git/commits/main")["parents"][0]["sha"]


def test_on_gitea_gits_own_login_serves_and_a_token_that_may_only_read_is_an_error(gitea, secret, tmp_path):
    repository = gitea.add_repository(tmp_path / "clone", {"x.yaml": "a: 1"})
    send(repository.url(repository.owner), ("x", "success"))
    assert statuses(repository, git(tmp_path / "clone", "rev-parse", "HEAD")) == {"reconciler/ml/x": "success"}
    (secret / "notify-pull-request").write_text(repository.owner.new_token("read:repository"))
    with pytest.raises(ReconcilerError, match="the key notify-pull-request may not do this"):
        send(repository.url(repository.owner), ("x", "failure"))


class _Handler(Handler):
    """It hands the host the whole of a status, where a comment has only its text."""

    def do_POST(self):
        if "/statuses/" not in self.path:
            return super().do_POST()
        self.send_response(
            self.server.set_status(self.path, json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        )
        return self.end_headers()


class _Host(Host):
    """Request 7 has merged every commit, unless `is_merged` is cleared. Request 3 has them too, and was closed."""

    def __init__(self, kind):
        super().__init__(kind)
        self.RequestHandlerClass, self.statuses, self.is_merged, self.is_full = _Handler, [], True, False

    def set_status(self, path, status):
        assert path.startswith(f"{PREFIX}/{'repos/lab/jobs' if self.kind == 'github' else 'projects/42'}/statuses/")
        if self.is_full or len(status["description"]) > 140:
            return 422
        if (
            self.kind == "gitlab"
            and self.statuses[-1:] == [(status["name"], "running")]
            and status["state"] == "running"
        ):
            return 400
        self.statuses.append((status["context" if self.kind == "github" else "name"], status["state"]))
        return 201

    def answer(self, request, body):
        if not request.path.endswith(("/pulls", "/merge_requests")) or self.mishaps:
            return super().answer(request, body)
        closed = {"number": 3, "iid": 3, "merged_at": None, "state": "closed"}
        merged = {"number": 7, "iid": 7, "merged_at": "2027-01-01T00:00:00Z", "state": "merged"}
        return 200, {}, [closed, merged] if self.is_merged else [closed]


@pytest.fixture(params=["github", "gitlab"])
def host(request, remote, secret, monkeypatch):
    remote.commit({"x.yaml": "a: 1", "y.yaml": "a: 2"})
    (secret / "notify-pull-request").write_text(TOKEN)
    with _Host(request.param) as host:
        monkeypatch.setenv("GITHUB_API_URL" if host.kind == "github" else "CI_API_V4_URL", host.url)
        monkeypatch.setenv("GITHUB_REPOSITORY", "lab/jobs")
        monkeypatch.setenv("CI_PROJECT_PATH", "42")
        host.send = lambda *messages: send(remote.url, *messages)
        threading.Thread(target=host.serve_forever, args=(0.01,)).start()
        yield host
        host.shutdown()


def test_elsewhere_too_one_comment_is_updated_and_a_strangers_copy_is_left_alone(host):
    host.send(("x", "pending"), ("x", "pending"))
    host.add(host.comments[0]["body"], STRANGER)
    host.send(("x", "failure", "/merge " * 50), ("y", "success"))
    own, copy = host.texts
    assert "`ml/x` **failed**" in own and "`ml/y` **succeeded**" in own and "started" not in own
    assert "started" in copy and "\n/" not in own
    assert host.statuses[-2:] == [
        ("reconciler/ml/x", "failure" if host.kind == "github" else "failed"),
        ("reconciler/ml/y", "success"),
    ]


def test_a_commit_that_no_request_has_merged_gets_only_the_status(host):
    host.is_merged = False
    host.send(("x", "success"))
    assert (host.statuses, host.comments) == ([("reconciler/ml/x", "success")], [])


def test_a_long_comment_loses_its_oldest_lines(host, monkeypatch):
    monkeypatch.setattr(outcomes, "MAX_COMMENT", 100)
    host.send(("x", "success"), ("y", "success"))
    assert "ml/y" in host.texts[0] and "ml/x" not in host.texts[0]


def test_a_locked_request_is_no_failure_but_a_host_that_is_down_is(host):
    host.write_status = 403
    host.send(("x", "success"))
    host.write_status = 503
    with pytest.raises(ReconcilerError, match=r"answered 503\.$"):
        host.send(("x", "success"))


@pytest.mark.parametrize("host", ["github"], indirect=True)
def test_a_commit_that_takes_no_more_statuses_still_gets_its_comment(host):
    host.is_full = True
    host.send(("x", "success"))
    assert "succeeded" in host.texts[0]
