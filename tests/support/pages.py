"""Pages as text, with no server and no browser."""

import re
from html import unescape

from reconciler.ui.reading import Options
from reconciler.ui.site import respond


def page(reading, address, **options):
    """The HTML at an address, which must exist."""
    response = respond(reading, address, Options(**options))
    assert response.status == 200, address
    return response.body.decode()


def text_of(html):
    """The words of some HTML with single spaces, and with each time as the command line writes it."""
    html = re.sub(r'<time datetime="([^"]*)"[^>]*>[^<]*</time>', r"\1", html)
    html = re.sub(r"</?(a|code|strong)\b[^>]*>", "", html)
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", html)).split())


def part(html, tag, element_id):
    """The text of the element with this tag and id, which must hold no other of that tag."""
    return text_of(re.search(rf'<{tag} id="{re.escape(element_id)}".*?</{tag}>', html, re.S)[0])
