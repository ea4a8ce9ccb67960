"""Which of the comments that carry the plan's marker is ours, and what becomes of the others."""

import pytest

from tests.forges.stand_in import STRANGER, US

NEW_BOT = {"id": 3, "type": "Bot", "login": "planner[bot]", "username": "project_42_bot_77c0"}
PERSON = {"id": 4, "type": "User", "login": "ada", "username": "ada"}
WARNING = "This is the current plan"

only_github = pytest.mark.parametrize("host", ["github"], indirect=True)
only_gitlab = pytest.mark.parametrize("host", ["gitlab"], indirect=True)


def forge(host, user):
    """Adds a comment that starts as ours does, and returns a copy of it."""
    host.post("forged")
    host.add(host.comments.pop()["body"], user)
    return dict(host.comments[-1])


@pytest.mark.parametrize("user", [NEW_BOT, PERSON], ids=["bot", "person"])
def test_a_new_token_removes_the_last_bots_plan_and_then_updates_its_own(host, user):
    host.moderates = True
    host.post("stale")
    host.post("of another folder", key="elsewhere")
    host.user = user
    host.post("one")
    posted = host.comments[-1]["id"]
    host.post("two")
    assert (host.texts, host.comments[-1]["id"]) == (["of another folder", "two"], posted)


@only_gitlab
@pytest.mark.parametrize("name", ["project_42_bot", "project_42_bot2", "group_7_bot_9f", "service_account_9f", "ghost"])
def test_each_kind_of_gitlabs_bots_is_known(host, name):
    host.moderates, host.user = True, US | {"username": name}
    host.post("stale")
    host.user = NEW_BOT
    host.post("one")
    assert host.texts == ["one"]


@pytest.mark.parametrize(("last", "moderates"), [(US, False), (PERSON, True)], ids=["no right", "a person's"])
def test_a_stale_plan_that_stays_is_disowned_by_the_new_one_until_it_is_gone(host, last, moderates):
    host.user, host.moderates = last, moderates
    host.post("stale")
    host.user = NEW_BOT
    assert "by another account" in host.post("one")
    stale, current = host.texts
    assert (stale, WARNING in current, current.endswith("\n\none")) == ("stale", True, True)
    assert "up to date" in host.post("one")
    del host.comments[0]
    host.post("one")
    assert host.texts == ["one"]


@pytest.mark.parametrize("user", [STRANGER, None], ids=["stranger", "deleted"])
def test_a_strangers_copy_is_neither_taken_for_the_plan_nor_touched_nor_hides_ours(host, user):
    host.moderates = True
    before = forge(host, user)
    host.post("one")
    host.add(host.comments[-1]["body"], user)
    ours, after = host.comments[1]["id"], dict(host.comments[2])
    host.post("two")
    assert [host.comments[0], host.comments[1]["id"], *host.comments[2:]] == [before, ours, after]
    assert host.texts[1].endswith("two")


def test_our_own_quotation_of_the_plan_is_not_the_plan(host):
    host.post("one")
    host.add(f"> {host.comments.pop()['body']}", US)
    host.post("two")
    assert host.texts == ["one", "two"]


def test_another_bots_copy_does_not_become_the_plan(host):
    forge(host, NEW_BOT)
    host.post("one")
    assert [US in each.values() for each in host.comments if each["body"].endswith("one")] == [True]


def test_two_comments_from_jobs_that_ran_at_once_become_one(host):
    forge(host, US)
    host.add(host.comments[0]["body"], US)
    first = host.comments[0]["id"]
    host.post("one")
    assert (host.texts, host.comments[0]["id"]) == (["one"], first)


@only_github
@pytest.mark.parametrize("address", ["", "/absent"])
def test_a_bot_that_cannot_ask_who_it_is_keeps_its_comment_also_below_another_bots_copy(host, address):
    host.environ["GITHUB_GRAPHQL_URL"] = address and host.origin + address
    host.post("one")
    host.post("two")
    (ours,) = host.comments
    assert host.texts == ["two"]
    host.add(ours["body"], NEW_BOT)
    host.comments.reverse()
    host.post("three")
    assert (host.texts, host.comments[0]["id"]) == (["three"], ours["id"])


@only_github
def test_a_bot_that_cannot_ask_who_it_is_posts_anew_if_the_comment_proves_to_be_anothers(host):
    host.environ["GITHUB_GRAPHQL_URL"], host.moderates = "", False
    host.post("stale")
    host.user = NEW_BOT
    host.post("one")
    host.post("two")
    assert [text.rpartition("\n")[2] for text in host.texts] == ["stale", "two"]
