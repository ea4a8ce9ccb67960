"""Each of these tests also shows that reusing the last pass's results changes no decision."""

import pytest


@pytest.fixture(autouse=True)
def _reuse_checked(reuse_checked):
    return reuse_checked
