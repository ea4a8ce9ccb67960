"""Keeps every test away from the machine's own configuration, and offers a real control plane."""

import os
import warnings

import pytest
from hypothesis import HealthCheck, settings

from reconciler.planning.decide import decide
from tests.support.binaries import PROGRAMS, find_binaries
from tests.support.control_plane import ControlPlane
from tests.support.proxy import Proxy
from tests.support.site import Site

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


# The suite may itself run in CI, whose pull request, token and summary are not the tests' to use.
_FOREIGN = ("KUBECONFIG", "KUBERNETES_SERVICE_", "RECONCILER_", "GIT_", "GITHUB_", "GITLAB_", "CI_")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """The week takes longest by far. Started late, it would leave the other workers idle."""
    items.sort(key=lambda item: item.path.name != "test_week.py")


def _isolate(patch, home):
    for name in list(os.environ):
        if name.startswith(_FOREIGN):
            patch.delenv(name)
    patch.setenv("HOME", str(home))
    patch.setenv("XDG_CACHE_HOME", str(home / ".cache"))
    patch.setenv("XDG_CONFIG_HOME", str(home / ".config"))
    patch.setenv("GIT_CONFIG_GLOBAL", str(home / ".gitconfig"))
    patch.setenv("GIT_CONFIG_NOSYSTEM", "1")


@pytest.fixture(scope="session", autouse=True)
def _session_home(tmp_path_factory):
    """For fixtures that outlive one test."""
    with pytest.MonkeyPatch.context() as patch:
        _isolate(patch, tmp_path_factory.mktemp("home"))
        yield


@pytest.fixture(autouse=True)
def _home(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        _isolate(patch, tmp_path_factory.mktemp("home"))
        yield


@pytest.fixture(scope="session")
def kube_binaries():
    try:
        return find_binaries()
    except Exception as error:
        reason = (
            f"NOT TESTED ON KUBERNETES: its programs could not be installed from conda-forge ({error}). Set "
            f"KUBEBUILDER_ASSETS to a folder with {', '.join(PROGRAMS)}."
        )
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    warnings.warn(reason, stacklevel=1)
    pytest.skip(reason)


@pytest.fixture(scope="session")
def control_plane(kube_binaries, tmp_path_factory):
    with ControlPlane(kube_binaries, tmp_path_factory.mktemp("control-plane")) as plane:
        yield plane


@pytest.fixture
def kube(control_plane):
    control_plane.clean()
    return control_plane


@pytest.fixture
def proxy(kube, tmp_path_factory):
    with Proxy(kube, tmp_path_factory.mktemp("proxy")) as proxy:
        yield proxy


@pytest.fixture
def site(kube, tmp_path, monkeypatch):
    return Site(tmp_path, kube, monkeypatch)


@pytest.fixture
def memo_checked(monkeypatch):
    """Makes every pass twice, with its memo and without, and requires the same plan of both."""

    def both(*inputs, memo, **options):
        fast = decide(*inputs, memo=memo, **options)
        assert fast.plan == decide(*inputs, **options).plan
        return fast

    monkeypatch.setattr("reconciler.service.reconciler.decide", both)
