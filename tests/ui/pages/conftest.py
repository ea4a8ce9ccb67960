"""The repository of odd cases, a reading of it, and visits to its pages."""

from contextlib import closing

import pytest

from reconciler.ui.reader import Reader
from tests.support.browsing import exported_site, live_site, visiting
from tests.support.odd_site import make_odd_site


@pytest.fixture(scope="session")
def odd_repo(tmp_path_factory):
    return make_odd_site(tmp_path_factory.mktemp("odd") / "odd")


@pytest.fixture(scope="session")
def odd(odd_repo):
    with closing(Reader(str(odd_repo))) as reader:
        yield reader.read()


@pytest.fixture(scope="session")
def _odd_sites(odd_repo, tmp_path_factory):
    with live_site(odd_repo) as live, exported_site(odd_repo, tmp_path_factory.mktemp("export")) as exported:
        yield {"live": live, "exported": exported}


@pytest.fixture
def odd_visit(browser, _odd_sites, kind_of_site):
    """A visit to the odd site, once live and once exported."""
    with visiting(browser, _odd_sites[kind_of_site]) as visit:
        yield visit
