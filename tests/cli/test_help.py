"""What `--help` shows after each flag."""

import re

import pytest

from reconciler.cli.main import app
from tests.support.site import call


@pytest.mark.parametrize("verb", ["", *(each.callback.__name__ for each in app.registered_commands)])
def test_help_shows_no_python_type_and_no_value_after_a_flag_that_takes_none(verb):
    done = call(*verb.split(), "--help")
    assert done.status == 0
    assert re.findall(r"--\S+ .*<(?:bool|str|path|int|list)\b|\[\[", done.out) == []
    assert re.search(r"--help +Show this", done.out)


def test_help_names_the_value_of_a_flag_that_takes_one():
    shown = call("plan", "--help").out
    assert re.search(r"--state +FILE", shown)
    assert re.search(r"--offline +Use the", shown)
