"""Specs that Kubernetes would take, and that cannot be what was meant."""

import pytest

from tests.support.trees import API, errors, job, load


@pytest.mark.parametrize(("amount", "meant"), [(32, "32Gi"), ("4096", "4096Mi")])
def test_memory_with_no_unit_is_an_error(amount, meant):
    (error,) = errors(load({"j.yaml": job({"resources": {"memory": amount}})}))
    assert f'Did you mean "{meant}"?' in error


@pytest.mark.parametrize(
    ("task", "words"),
    [
        ({"command": ["\u201cpython\u201d", "train.py"]}, ["curly quotes"]),
        ({"command": ["python train.py --lr 1"]}, ["no shell splits"]),
        (
            {"command": ["sh", "-c", "echo \u201chello\u201d"], "args": ["two words"], "resources": {"memory": 2**30}},
            [],
        ),
    ],
)
def test_a_command_that_will_not_be_found_is_a_warning(task, words):
    specs = load({"j.yaml": job(task)})
    assert list(specs.jobs) == ["a/train"]
    assert all(word in each.message for word, each in zip(words, specs.diagnostics, strict=True))


def test_a_placeholder_in_brackets_is_told_to_take_quotes():
    text = f"apiVersion: {API}\nkind: Job\nspec:\n  tasks:\n    - command: [python, ${{{{ matrix.lr }}}}]\n"
    (error,) = errors(load({"j.yaml": text}))
    assert error.startswith("j.yaml:5:")
    assert "needs quotes" in error
