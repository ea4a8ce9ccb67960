"""Keeps every test away from the machine's own configuration, and offers a real control plane and Git host."""

import gc
import os
import shutil
import tempfile
import warnings
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from reconciler.cli.main import GC_THRESHOLDS
from reconciler.planning.decide import decide
from tests.support.binaries import PROGRAMS, find_binaries, find_gitea
from tests.support.browsing import chromium
from tests.support.containment import note_what_is_contained, raise_what_is_contained
from tests.support.control_plane import ControlPlane
from tests.support.gitea import Gitea
from tests.support.proxy import Proxy
from tests.support.repos import Remote
from tests.support.site import Site

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


# The suite may itself run in CI, whose pull request, token and summary are not the tests' to use.
_FOREIGN = ("KUBECONFIG", "KUBERNETES_SERVICE_", "RECONCILER_", "GIT_", "GITHUB_", "GITLAB_", "CI_")
_FOREIGN += ("GITEA_", "FORGEJO_", "GH_")


def pytest_configure():
    """Sets the garbage collector as the command does, since the tests make the same many small objects."""
    gc.set_threshold(*GC_THRESHOLDS)


@pytest.hookimpl(wrapper=True, optionalhook=True)
def pytest_xdist_auto_num_workers():
    """Makes `-n auto` one worker more than there are cores, so that no core idles while a test waits for Git."""
    return (yield) + 1


def pytest_itemcollected(item):
    """Marks each test whose fixtures need Kubernetes or Gitea, so that `make test-fast` can leave it out."""
    if {"kube_binaries", "gitea"}.intersection(item.fixturenames):
        item.add_marker(pytest.mark.control_plane)
    if "browser" in item.fixturenames:
        item.add_marker(pytest.mark.browser)


def pytest_collection_finish():
    """Exempts the imported modules and the collected tests from garbage collection, which would scan them in vain."""
    gc.freeze()


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Puts the week first. It takes longest by far, so a late start would leave the other workers idle."""
    items.sort(key=lambda item: item.path.name != "test_week.py")


def _isolate(patch, home):
    """Points the environment at `home`, and removes the variables that belong to the machine or to its CI."""
    for name in list(os.environ):
        if name.startswith(_FOREIGN):
            patch.delenv(name)
    patch.setenv("HOME", str(home))
    patch.setenv("XDG_CACHE_HOME", str(home / ".cache"))
    patch.setenv("XDG_CONFIG_HOME", str(home / ".config"))
    patch.setenv("GIT_CONFIG_GLOBAL", str(home / ".gitconfig"))
    patch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    # No test cuts the power, so Git need not wait for the disk.
    patch.setenv("GIT_TEST_FSYNC", "0")


@pytest.fixture(scope="session", autouse=True)
def _session_home(tmp_path_factory):
    """The home folder of the fixtures that outlive one test."""
    with pytest.MonkeyPatch.context() as patch:
        _isolate(patch, tmp_path_factory.mktemp("home"))
        yield


@pytest.fixture(scope="session")
def _homes(tmp_path_factory):
    """The parent of the tests' home folders. `mktemp` lists all its earlier folders each time, so they lie apart."""
    return tmp_path_factory.mktemp("homes")


@pytest.fixture(autouse=True)
def _home(_homes):
    """Gives each test an empty home folder of its own."""
    with pytest.MonkeyPatch.context() as patch:
        _isolate(patch, Path(tempfile.mkdtemp(dir=_homes)))
        yield


@pytest.fixture(autouse=True)
def _no_hidden_errors():
    """Fails a test in which the product contains an unforeseen exception, unless that test asks for `contained`."""
    with pytest.MonkeyPatch.context() as patch:
        raised = raise_what_is_contained(patch)
        yield raised
    if raised:
        raise raised[0]


@pytest.fixture
def contained(_no_hidden_errors):
    """Lets the product contain unforeseen exceptions, and lists them."""
    with pytest.MonkeyPatch.context() as patch:
        yield note_what_is_contained(patch)


@pytest.fixture
def remote(tmp_path):
    """A real Git repository whose one commit holds `a.yaml`."""
    remote = Remote(tmp_path)
    remote.commit({"a.yaml": "a: 1"})
    return remote


@pytest.fixture(scope="session")
def kube_binaries(pytestconfig):
    """The folder with the programs of Kubernetes, which are installed if need be."""
    # A fixture that is asked for at run time, by `getfixturevalue`, escapes the automatic marker.
    if "not control_plane" in pytestconfig.getoption("markexpr"):
        pytest.fail("This test asks for Kubernetes at run time. Mark it with `pytest.mark.control_plane`.")
    try:
        return find_binaries()
    except Exception as error:
        reason = (
            f"NOT TESTED ON KUBERNETES: its programs could not be installed from conda-forge ({error}). Set "
            f"KUBEBUILDER_ASSETS to a folder with {', '.join(PROGRAMS)}."
        )
    return _go_without(reason)


def _go_without(reason):
    """Skips a test whose programs are missing, with a warning. In CI it fails."""
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    warnings.warn(reason, stacklevel=1)
    pytest.skip(reason)


@pytest.fixture(scope="session")
def gitea():
    """The real Gitea that the tests of one worker share. It is installed if need be."""
    try:
        program = find_gitea()
    except Exception as error:
        _go_without(f"NOT TESTED ON GITEA: it could not be installed from conda-forge ({error}). Set TEST_GITEA.")
    with Gitea(program) as server:
        yield server


@pytest.fixture(scope="session")
def browser():
    """The real Chromium that the tests of one worker share."""
    if not shutil.which("chromium"):
        _go_without("NOT TESTED IN A BROWSER: there is no `chromium` on PATH. Install it.")
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="session")
def control_plane(kube_binaries, tmp_path_factory):
    """The real control plane that the tests of one worker share."""
    with ControlPlane(kube_binaries, tmp_path_factory.mktemp("control-plane")) as plane:
        yield plane


@pytest.fixture
def kube(control_plane):
    """The shared control plane, emptied of what earlier tests made."""
    control_plane.clean()
    return control_plane


@pytest.fixture
def proxy(kube, tmp_path_factory):
    """A proxy in front of `kube` that can inject faults."""
    with Proxy(kube, tmp_path_factory.mktemp("proxy")) as proxy:
        yield proxy


@pytest.fixture
def site(kube, tmp_path, monkeypatch):
    """A new Git repository, `kube`, and the command between them."""
    return Site(tmp_path, kube, monkeypatch)


@pytest.fixture
def reuse_checked(monkeypatch):
    """Makes every pass twice, with the last one's results and without, and requires the same plan of both."""

    def both(*inputs, reuse, **options):
        fast = decide(*inputs, reuse=reuse, **options)
        assert fast.plan == decide(*inputs, **options).plan
        return fast

    monkeypatch.setattr("reconciler.service.reconciler.decide", both)
