"""Each of these tests also shows that the memo changes no decision."""

import pytest


@pytest.fixture(autouse=True)
def _memo_checked(memo_checked):
    return memo_checked
