"""A value that YAML reads as a key is still a value, and no message shows it."""

import pytest

from tests.support.trees import errors, job, load, native

SECRET = "s3cr3t7f3a"
ENVS = [
    {"TOKEN": {SECRET: None}},
    {"TOKEN": {SECRET: "x", "secretKeyRef": {"name": "n", "key": "k"}}},
    [{"name": "TOKEN", "value": "before-a-comma", SECRET: ""}],
    [{"name": "TOKEN", "valueFrom": {SECRET: ""}}],
]


@pytest.mark.parametrize("env", ENVS)
def test_an_env_value_in_braces_is_not_shown(env):
    container = {"name": "c", "image": "x", "env": env}
    for document in (job({"env": env}), native(containers=[container])):
        found = errors(load({"j.yaml": document}))
        assert found and SECRET not in str(found)


def test_a_misspelt_field_of_an_env_entry_is_still_pointed_out():
    assert 'Did you mean "secretKeyRef"?' in errors(load({"j.yaml": job({"env": {"A": {"secretKeyref": {}}}})}))[0]
