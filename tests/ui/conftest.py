"""The rich repository, readings of it, and visits to its pages in a browser."""

import os
import shutil
from contextlib import ExitStack, closing

import pytest
from filelock import FileLock

from reconciler.ui.reader import Reader
from tests.support.browsing import exported_site, live_site, visiting
from tests.support.rich_site import make_rich_site


@pytest.fixture(scope="session")
def _repositories(tmp_path_factory):
    """The folder with the rich repositories. The first worker that needs them makes them for all."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if os.environ.get("PYTEST_XDIST_WORKER") else base) / "rich-site"
    with FileLock(f"{folder}.lock"):
        if not (folder / "made").exists():
            shutil.rmtree(folder, ignore_errors=True)
            make_rich_site(folder)
            (folder / "made").touch()
    return folder


@pytest.fixture(scope="session")
def rich_repo(_repositories):
    """The rich repository, which no test may change. Its damaged record fails `status` and `usage`."""
    return _repositories / "rich"


@pytest.fixture(scope="session")
def sound_repo(_repositories):
    """The same with no damaged record, to compare the pages with the commands."""
    return _repositories / "sound"


@pytest.fixture
def own_repo(sound_repo, tmp_path):
    """A copy of the sound repository, for a test to change."""
    return shutil.copytree(sound_repo, tmp_path / "own")


@pytest.fixture(scope="session")
def rich(rich_repo):
    """A reading of the rich repository."""
    with closing(Reader(str(rich_repo))) as reader:
        yield reader.read()


@pytest.fixture(scope="session")
def sound(sound_repo):
    """A reading of the sound repository."""
    with closing(Reader(str(sound_repo))) as reader:
        yield reader.read()


@pytest.fixture(scope="session")
def rich_sites(rich_repo, tmp_path_factory):
    """The rich repository's two sites, `live` and `exported`. Both show matrix values."""
    with live_site(rich_repo) as live, exported_site(rich_repo, tmp_path_factory.mktemp("export")) as exported:
        yield {"live": live, "exported": exported}


@pytest.fixture(params=["live", "exported"])
def kind_of_site(request):
    return request.param


@pytest.fixture
def visit(browser, rich_sites, kind_of_site):
    """A visit to the rich site, once live and once exported. A console error or a request elsewhere fails the test."""
    with visiting(browser, rich_sites[kind_of_site]) as visit:
        yield visit


@pytest.fixture
def visit_to(browser, kind_of_site, tmp_path):
    """The same for any repository, as a function of its path."""
    with ExitStack() as stack:

        def start(repo, show_values=True, **settings):
            if kind_of_site == "live":
                site = live_site(repo, show_values)
            else:
                site = exported_site(repo, tmp_path / "export", show_values)
            return stack.enter_context(visiting(browser, stack.enter_context(site), **settings))

        yield start
