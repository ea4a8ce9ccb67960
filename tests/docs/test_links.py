"""Links within the project lead somewhere."""

import re

import pytest

from tests.support import ROOT
from tests.support.doc_pages import PAGES, prose


def links(text):
    return [target for target in re.findall(r"\]\(([^)\s]+)\)", prose(text)) if "://" not in target]


def anchors(path):
    """As GitHub and GitLab make them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(path.read_text(encoding="utf-8")), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(page, link):
    file, _, anchor = link.partition("#")
    path = page.parent / file if file else page
    return path.exists() and (not anchor or anchor in anchors(path))


@pytest.mark.parametrize("page", PAGES)
def test_every_link_and_anchor_resolves(page):
    assert [link for link in links(PAGES[page]) if not resolves(ROOT / page, link)] == []


def test_the_readme_lists_every_page():
    assert PAGES.keys() - set(links(PAGES["README.md"].partition("\n## Docs\n")[2])) == {"README.md"}
