"""What holds for every page: safe addresses, users' text as text, no secrets, and no link that leads nowhere."""

import posixpath
import re
from html import unescape

import pytest

from reconciler.git.plumbing.process import GitFailed
from reconciler.ui import addresses
from reconciler.ui.pages import PAGES, overview
from reconciler.ui.reading import Options
from reconciler.ui.site import all_addresses, respond
from reconciler.ui.wording import prose
from tests.support.rich_site import HOSTILE, SECRET, VALUE

INLINE = r'<style|<[^<>]* style="|<script(?![^>]* (src=|type="application/json))'


@pytest.fixture(scope="module")
def files(rich):
    """The text of each file of an export that shows no values."""
    options = Options(exported=True)
    answers = {address: respond(rich, address, options) for address in all_addresses(rich, options)}
    assert [address for address, each in answers.items() if each.status != 200] == []
    return {address: each.body.decode() for address, each in answers.items()}


def test_any_names_get_addresses_that_are_safe_and_distinct():
    names = ("a", "A", "..", ".", "a/b", "a-b", "a.b", "con", "é", "è", "\udc80", "x" * 300, "x" * 301, HOSTILE)
    found = [addresses.nodes(flavor=name) for name in names]
    assert all(addresses.is_address(each) and len(each) < 120 for each in found)
    assert len(set(found)) == len(names) and "nodes/flavor/con.html" not in found


def test_no_file_has_a_secret_a_value_or_markup_from_a_user(files):
    for address, text in files.items():
        assert SECRET not in text and VALUE not in text, address
        if address.endswith((".html", ".svg")):
            assert "<img" not in text, address
            assert not re.search(INLINE, text), address


def test_every_link_leads_to_a_file_of_the_export(files):
    dead = set()
    for address in (address for address in files if address.endswith(".html")):
        for link in re.findall(r'<[^<>]* (?:href|src)="([^"#?]+)', files[address]):
            target = posixpath.normpath(posixpath.join(posixpath.dirname(address), unescape(link)))
            if target not in files and re.split(r"[/.]", target)[0] in (*PAGES, "static", ""):
                dead.add((address, link))
    assert dead == set()


def test_a_message_stays_text_but_for_its_times_and_commands():
    assert prose("<b> `a <i>` 2027-01-05T06:00:00Z <u>") == (
        '&lt;b&gt; <code>a &lt;i&gt;</code> <time datetime="2027-01-05T06:00:00Z">2027-01-05 06:00 UTC</time> &lt;u&gt;'
    )


@pytest.mark.parametrize("address", ["nothing.html", "static/../site.py", "index/2.html", HOSTILE])
def test_nothing_is_at_a_wrong_address(rich, address):
    assert respond(rich, address, Options()).status == 404


def test_a_page_that_fails_says_so(rich, monkeypatch, contained):
    monkeypatch.setattr(overview, "render", lambda *_: 1 / 0)
    response = respond(rich, "", Options())
    assert response.status == 500 and b"ZeroDivisionError" in response.body


def test_a_page_that_git_fails_says_so(rich, monkeypatch):
    def render(*_):
        raise GitFailed("an object is missing")

    monkeypatch.setattr(overview, "render", render)
    response = respond(rich, "", Options())
    assert response.status == 500 and b"an object is missing" in response.body
