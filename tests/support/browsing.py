"""The pages in a real browser: served live or exported under a sub-path, and watched for errors."""

import shutil
import threading
from contextlib import closing, contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from reconciler.service.daemon.endpoints import listening
from reconciler.ui.export import export
from reconciler.ui.reader import Reader
from reconciler.ui.reading import Options
from reconciler.ui.server import PageRoutes, in_threads

SUB_PATH = "some/team/pages"
WIDE, NARROW = {"width": 1280, "height": 900}, {"width": 390, "height": 844}
ZONE = "Asia/Kolkata"
"""The reader's zone. It is five and a half hours ahead of UTC all year."""
_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@contextmanager
def chromium():
    """The Chromium on PATH, with no window."""
    from playwright.sync_api import sync_playwright

    options = {"executable_path": shutil.which("chromium"), "args": _FLAGS}
    with sync_playwright() as playwright, closing(playwright.chromium.launch(**options)) as browser:
        yield browser


class Served:
    """A site at `url`. `refresh` brings it up to date with its repository, which nothing else does."""

    def __init__(self, url, refresh):
        self.url, self.refresh = url, refresh


@contextmanager
def live_site(repo, show_values=True):
    """The repository's pages on loopback, as `reconciler ui` serves them."""
    with closing(Reader(str(repo))) as reader:
        reader.read()
        with listening(
            "127.0.0.1:0", PageRoutes(in_threads(lambda: reader.latest, Options(show_values)), True)
        ) as port:
            yield Served(f"http://127.0.0.1:{port}/", reader.read)


class _Files(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        """Logs nothing."""

    def send_head(self):
        # Its dates are in whole seconds, so a file that is written twice within one would seem unchanged.
        del self.headers["If-Modified-Since"]
        return super().send_head()


@contextmanager
def exported_site(repo, folder, show_values=True):
    """The repository's export, under a sub-path of a plain file server on loopback."""

    def refresh():
        with closing(Reader(str(repo))) as reader:
            assert not export(reader.read(), folder / SUB_PATH, Options(show_values, exported=True)).failed

    refresh()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Files, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield Served(f"http://127.0.0.1:{server.server_port}/{SUB_PATH}/", refresh)
        finally:
            server.shutdown()


class Visit:
    """One reader's tab on a site. `page` is Playwright's, and `problems` lists what no page should cause."""

    def __init__(self, context, site):
        self.site, self.page, self.problems = site, context.new_page(), []
        self.page.on("console", lambda message: message.type == "error" and self.problems.append(message.text))
        self.page.on("pageerror", lambda error: self.problems.append(str(error)))
        self.page.on("dialog", lambda dialog: (self.problems.append(f"a dialog: {dialog.message}"), dialog.dismiss()))
        self.page.on("request", self._check_request)

    def open(self, address=""):
        self.page.goto(self.site.url + address)
        return self.page

    def catch_up(self):
        """Bring the site up to date with Git, and wait until the open page has followed."""
        self.site.refresh()
        self.page.evaluate(
            """() => new Promise((done) => {
                document.addEventListener("site:updated", () => done(), {once: true});
                document.dispatchEvent(new Event("site:poll"));
            })"""
        )

    def findings(self):
        """The serious and critical findings of the accessibility checker on the page as it stands."""
        from axe_playwright_python.sync_playwright import Axe

        violations = Axe().run(self.page).response["violations"]
        serious = [each for each in violations if each["impact"] in ("serious", "critical")]
        return [f"{each['id']}: {node['html'][:200]}" for each in serious for node in each["nodes"]]

    def scrolls_sideways(self):
        """Whether the page is too wide for a phone. The tab stays that narrow."""
        self.page.set_viewport_size(NARROW)
        return self.page.evaluate("document.documentElement.scrollWidth > document.documentElement.clientWidth")

    def _check_request(self, request):
        if not request.url.startswith(self.site.url):
            self.problems.append(f"a request outside the site: {request.url}")


@contextmanager
def visiting(browser, site, **settings):
    """A Visit, which must end with no problems. The settings are those of Playwright's `new_context`."""
    defaults = {"viewport": WIDE, "timezone_id": ZONE, "locale": "en-GB"}
    with closing(browser.new_context(**defaults | settings)) as context:
        visit = Visit(context, site)
        yield visit
        assert visit.problems == []
