"""The lines that `init --team` adds to a CODEOWNERS that exists, in each host's syntax."""

import pytest

from tests.commands.init.test_teams import LISTED, REVIEWED, SETTINGS, init, old
from tests.support.repos import write_files
from tests.support.site import call

CHECK = "run: reconciler plan --base main --actor $ACTOR\n"
CI = {"github": ".github/workflows/ci.yml", "gitlab": ".gitlab-ci.yml", "gitea": ".gitea/workflows/ci.yml"}


def after_init(folder, host, text, place="CODEOWNERS", check=CHECK, files=None):
    """The file after a listed and a reviewed team were added, and the warnings. A second run must change nothing."""
    write_files(folder, SETTINGS | {"platform/old.yaml": old(), CI[host]: check, place: text} | (files or {}))
    warnings = init(folder, *LISTED, *REVIEWED, owner=None).err
    assert init(folder, *LISTED, *REVIEWED, owner=None).json["changed"] == []
    assert list(folder.rglob("CODEOWNERS")) == [folder / place]
    return (folder / place).read_bytes().decode(), warnings


@pytest.mark.parametrize("place", [".github/CODEOWNERS", "docs/CODEOWNERS"])
def test_on_github_a_listed_team_is_taken_out_of_a_catch_all(tmp_path, place):
    text = "\ufeff# ours\r\n*  @lab/all # everything"
    assert after_init(tmp_path, "github", text, place) == (
        f"{text}\r\n/teams/vision/\r\n/teams/speech/ @lab/speech\r\n",
        "",
    )


@pytest.mark.parametrize(
    ("host", "check", "gap"),
    [
        ("github", "run: reconciler plan --base main\n", "no --actor"),
        ("gitlab", "stages: [lint]\n", "does not include"),
    ],
)
def test_no_review_is_given_up_while_ci_does_not_check_the_list(tmp_path, host, check, gap):
    text, warnings = after_init(tmp_path, host, "* @lab/all\n", check=check)
    assert "vision" not in text and gap in warnings


def test_the_platforms_owners_get_its_other_paths_and_nobody_loses_any(tmp_path):
    text = "/platform/ @lab/platform\n/.github/workflows/ @lab/ci\n"
    result, _ = after_init(tmp_path, "github", text, "docs/CODEOWNERS")
    added = "".join(f"/{path} @lab/platform\n" for path in (".reconciler.yaml", ".reconciler/", "CODEOWNERS"))
    own = "/docs/CODEOWNERS @lab/platform\n"
    assert result == f"/.github/ @lab/platform\n{text}/teams/speech/ @lab/speech\n{added}{own}"


@pytest.mark.parametrize("text", ["/platform/* @lab\n", "* @lab\n/platform/queues/\n", "* @lab\n*.yaml\n"])
def test_a_line_that_leaves_some_quota_with_no_owner_is_made_up_for(tmp_path, text):
    result, _ = after_init(tmp_path, "github", text, files={"platform/queues/b.yaml": old("b")})
    assert result.startswith(text) and "\n/platform/ @lab\n" in result


def test_on_gitlab_each_section_that_is_required_gets_an_exclusion(tmp_path):
    text = "* @lab\n\n[Data][2] @lab/data\n*.yaml\n\n^[Docs]\n* @lab/docs\n"
    assert after_init(tmp_path, "gitlab", text, ".gitlab/CODEOWNERS")[0] == (
        "* @lab\n!/teams/vision/\n\n/teams/speech/ @lab/speech\n"
        "[Data][2] @lab/data\n*.yaml\n!/teams/vision/\n\n^[Docs]\n* @lab/docs\n"
    )


def test_on_gitlab_what_is_excluded_gets_its_owners_in_another_section(tmp_path):
    result, _ = after_init(tmp_path, "gitlab", "* @lab\n!.gitlab-ci.yml\n")
    assert result.endswith("[Reconciler]\n/.gitlab-ci.yml @lab\n")


def test_on_gitea_a_catch_all_can_only_be_reported(tmp_path):
    result, warnings = after_init(tmp_path, "gitea", ".* @lab/all\n", ".gitea/CODEOWNERS")
    assert result == ".* @lab/all\nteams/speech/.* @lab/speech\n"
    assert ".gitea/CODEOWNERS:1: this line covers teams/vision/" in warnings


def test_on_gitea_a_line_in_githubs_form_owns_nothing(tmp_path):
    result, warnings = after_init(tmp_path, "gitea", "/platform/ @lab/a\n\\\\.gitea/.* lab/b\n")
    assert "\nplatform/.* lab/b\n[.]reconciler[.]yaml lab/b\n" in result and not warnings


@pytest.mark.parametrize(
    ("glob", "pattern"), [("platform/", "/**/platform/"), ("teams/*/queue.yaml", "/teams/*/queue.yaml")]
)
def test_quota_within_a_teams_folder_stays_the_platforms(tmp_path, glob, pattern):
    settings = {".reconciler.yaml": f"platformPaths: [/platform/old.yaml, '{glob}']\n"}
    result, _ = after_init(tmp_path, "github", "* @lab\n", files=settings)
    assert result == f"* @lab\n/teams/vision/\n/teams/speech/ @lab/speech\n{pattern} @lab\n"


def test_where_quota_counts_everywhere_a_group_still_gets_its_folder(tmp_path):
    write_files(tmp_path, {".reconciler.yaml": "platformPaths: ['**']\n", "q.yaml": old()})
    for _ in range(2):
        assert "could grant quota" in init(tmp_path, *REVIEWED).err
        assert (tmp_path / "CODEOWNERS").read_text() == "/**/* @lab/platform\n/teams/speech/ @lab/speech\n"


def test_gitea_is_told_to_protect_every_path_that_has_to_have_owners(tmp_path):
    said = call("init", tmp_path, *LISTED, "--ci", "gitea").out
    assert "`platform/**;.reconciler.yaml;.reconciler/**;.gitea/**;CODEOWNERS`" in said
