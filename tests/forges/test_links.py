"""A commit is a link only on a host whose kind is known, and a link never has a credential."""

import pytest

from reconciler.forges.links import commit_url, file_url

COMMIT = "a" * 40


@pytest.mark.parametrize(
    ("remote", "expected"),
    [
        ("https://someone:secret@github.com/team/specs.git", "https://github.com/team/specs/commit/"),
        ("ssh://git@ssh.github.com:443/team/specs", "https://github.com/team/specs/commit/"),
        ("git@gitlab.example.com:group/team/specs.git", "https://gitlab.example.com/group/team/specs/-/commit/"),
        ("https://codeberg.org/team/specs", "https://codeberg.org/team/specs/commit/"),
        ("https://github.com/team/specs?token=secret", ""),
        ("https://git.example.com/team/specs", ""),
        ("file:///srv/github.com/specs", ""),
        ("/srv/specs/.git", ""),
    ],
)
def test_the_link_to_a_commit(remote, expected):
    assert commit_url(remote, COMMIT) == (expected and expected + COMMIT)


def test_a_path_is_quoted_and_a_commit_is_checked():
    remote = "https://github.com/team/specs"
    assert file_url(remote, COMMIT, "a b/#1?.yaml") == f"{remote}/blob/{COMMIT}/a%20b/%231%3F.yaml"
    assert commit_url(remote, "../../other") == ""
