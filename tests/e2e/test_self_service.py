"""Teams that merge their own jobs, on a real Gitea, in a repository that `init --team` wrote."""

from types import SimpleNamespace

import pytest

from tests.commands.submit.clones import sign_in
from tests.support import eventually
from tests.support.gitea import PullRequest, Refused
from tests.support.gitea_jobs import run_next_job
from tests.support.repos import git
from tests.support.site import call

pytestmark = pytest.mark.long

JOB, LIST = "teams/vision/hello.yaml", "platform/queues/vision.yaml"
RULES = {
    "enable_status_check": True,
    "status_check_contexts": ["plan / plan (pull_request)"],
    "block_on_official_review_requests": True,
    "block_on_rejected_reviews": True,
    "dismiss_stale_approvals": True,
}
"""What the docs ask of the default branch."""


@pytest.fixture
def lab(gitea, tmp_path):
    """Two teams of one member each, an operator who owns the platform's files, and a job of each team that runs."""
    member, stranger, operator = map(gitea.add_user, ("member", "stranger", "operator"))
    folder = tmp_path / "jobs"
    teams = ["--team", f"vision={member.name.upper()}", "--team", f"speech={stranger.name}"]
    assert call("init", folder, "--ci", "gitea", "--owner", f"@{operator.name}", *teams).status == 0
    repository = gitea.add_repository(folder)
    for user in (member, stranger, operator):
        repository.call("PUT", f"/collaborators/{user.name}", permission="write")
    assert call("apply", folder).status == 0
    repository.protect("main", **RULES)
    runner = repository.add_runner()

    def as_user(user, *command):
        """Runs a command that edits in the user's own clone. Returns what it said, and its pull request."""
        clone = tmp_path / user.name
        git(tmp_path, "clone", repository.url(user), clone)
        done = call(*command, "--repo", sign_in(clone, user.name), "--yes", "--format=json")
        assert done.status == 0, done.err
        number = int(done.json["pullRequest"].rpartition("/")[2])
        return done.err, PullRequest(repository, number, user, repository, done.json["branch"])

    return SimpleNamespace(
        member=member,
        stranger=stranger,
        operator=operator,
        repository=repository,
        as_user=as_user,
        check=lambda **options: run_next_job(runner, tmp_path, **options),
        stopped={JOB: f"{(folder / JOB).read_text()}  state: stopped\n"},
        listing={LIST: (folder / LIST).read_text().replace("    users:\n", f"    users:\n    - {stranger.name}\n")},
    )


def assert_refused(ran, pull, name):
    assert (ran.status, f'"{name}" is not in permissions.users of queue "vision"' in ran.log) == (1, True), ran.log
    with pytest.raises(Refused, match="status checks"):
        pull.merge()


def test_a_team_merges_its_own_jobs_and_nobody_elses_and_a_change_of_its_list_waits_for_an_owner(lab):
    said, pull = lab.as_user(lab.stranger, "stop", "vision/hello")
    assert "permissions.users" in said
    assert_refused(lab.check(), pull, lab.stranger.name)
    assert "this change stops it" in pull.comments()[0]["body"]

    pull.push(lab.listing)
    ran = lab.check()
    eventually(lambda: pull.details()["requested_reviewers"])
    pull.approve(lab.operator)
    assert_refused(ran, pull, lab.stranger.name)

    said, pull = lab.as_user(lab.member, "stop", "vision/hello")
    assert ("permissions.users" in said, pull.details()["merged"], lab.check().status) == (False, False, 0)
    eventually(lambda: pull.details()["merged"])
    assert not pull.details()["requested_reviewers"]

    pull = lab.repository.open_pull(lab.listing, lab.stranger)
    assert lab.check().status == 0
    with pytest.raises(Refused, match="official review"):
        pull.merge(lab.stranger)
    pull.approve(lab.operator)
    pull.merge(lab.stranger)


def test_what_a_stranger_pushes_to_a_members_request_fails_until_a_member_accepts_it(lab):
    pull = lab.repository.open_pull({"teams/vision/README.md": "Ours"}, lab.member)
    late = lab.check(meanwhile=lambda: _push_and_wait(lab, pull))
    assert (late.status, "newer commit" in late.log) == (1, True)
    assert_refused(lab.check(), pull, lab.stranger.name)
    for field in ("title", "body"):
        lab.repository.call("PATCH", f"/pulls/{pull.number}", lab.stranger, **{field: "Look again"})
        assert_refused(lab.check(), pull, lab.stranger.name)
    lab.repository.call("PATCH", f"/pulls/{pull.number}", lab.member, title="Stop it")
    assert lab.check().status == 0
    pull.merge(lab.member)


def _push_and_wait(lab, pull):
    commit = lab.repository.commit(lab.stopped, pull.branch, lab.stranger)
    eventually(lambda: lab.repository.call("GET", f"/commits/{commit}/statuses"))


def test_an_author_can_withdraw_the_request_for_a_review_but_not_merge_a_protected_file(lab):
    patterns = "platform/**;.reconciler.yaml;.reconciler/**;.gitea/**;CODEOWNERS"
    rule = {"enable_status_check": False, "protected_file_patterns": patterns}
    lab.repository.call("PATCH", "/branch_protections/main", **rule)
    pull = lab.repository.open_pull(lab.listing, lab.stranger)
    reviewers = f"/pulls/{pull.number}/requested_reviewers"
    lab.repository.call("DELETE", reviewers, lab.stranger, reviewers=[lab.operator.name])
    with pytest.raises(Refused, match="protected files"):
        pull.merge(lab.stranger)
    lab.repository.call("POST", f"/pulls/{pull.number}/merge", Do="merge", force_merge=True)
    assert pull.details()["merged"]
