"""Spec files as people save, paste and join them give the clean file's jobs, or a message that names the cause."""

import json

import pytest

from reconciler.git.specs.trees import working_tree
from tests.support.trees import API, errors, job, load, native

NBSP, BOM = "\u00a0", "\ufeff"
TEXT = f"""\
apiVersion: {API}
kind: Job
metadata:
  name: train
spec:
  queue: a
  tasks:
    - image: x
      args:
        - one
"""


def curly(text):
    return f"\u201c{text}\u201d"


@pytest.mark.parametrize("joint", ["---\n" + BOM, BOM + "---\n", f"---\r\n{BOM}---\r\n", f"---\n{BOM}# note\n"])
def test_files_with_byte_order_marks_can_be_joined(joint):
    other = TEXT.replace("train", "other")
    assert load({"j.yaml": BOM + TEXT + joint + other}).jobs.keys() == {"a/train", "a/other"}


@pytest.mark.parametrize(
    ("clean", "typed", "line", "cause"),
    [
        ("  ", NBSP * 2, 4, "no-break"),
        ("  ", NBSP + " ", 4, "no-break"),
        ("  queue", NBSP * 2 + "queue", 6, "no-break"),
        ("      args", f"    {NBSP}{NBSP}args", 9, "no-break"),
        ("  name", "\u3000name", 4, "wide space"),
        ("- one", f"-{NBSP}one", 10, "no-break"),
        ("- one", f"- one{NBSP}", 10, "no-break"),
        ("name: train", f"name:{NBSP}train", 4, "no-break"),
        ("queue: a", f"queue: {NBSP}a", 6, "no-break"),
        ("apiVersion", "\u200bapiVersion", 1, "invisible"),
        ("image: x", f"image: {curly('x')}", 8, "curly quotes"),
        ("image: x", "image: my\u2013image", 8, "ASCII"),
        ("queue: a", f"queue: {curly('a')}", 6, "curly quotes"),
        ("apiVersion", curly("apiVersion"), 1, "curly quotes"),
        ("  queue: a\n", "<<<<<<< HEAD\n  queue: a\n=======\n  queue: b\n>>>>>>> main\n", 6, "merge conflict"),
        ("        - one\n", "        - one\n>>>>>>> main\n", 11, "merge conflict"),
        ("- one", "- echo a: b", 10, "this is a map. If"),
        ("image: x", "image: {name: x}", 8, "this is a map. Give"),
        ("image: x", "image: [x]", 8, "this is a list. Give"),
    ],
)
def test_a_slip_is_named_at_its_line(clean, typed, line, cause):
    specs = load({"j.yaml": TEXT.replace(clean, typed)})
    assert not specs.jobs and errors(specs)
    assert any(each.line == line and cause in each.message for each in specs.diagnostics), specs.diagnostics


def test_curly_quotes_round_a_native_image_are_an_error():
    (message,) = errors(load({"j.yaml": native(containers=[{"name": "c", "image": curly("x")}])}))
    assert "curly quotes" in message


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        (job({"env": {"TOKEN": curly("hunter2")}}), "curly quotes"),
        (job({"args": [curly("hunter2")]}), "curly quotes"),
        (job({"args": ["\u2013lr", "hunter2"]}), "long dash"),
        (native(containers=[{"name": "c", "image": "x", "command": [curly("hunter2")]}]), "curly quotes"),
    ],
)
def test_what_a_word_processor_put_in_a_value_is_one_warning(document, cause):
    specs = load({"j.yaml": json.dumps(document, ensure_ascii=False)})
    (warning,) = specs.diagnostics
    assert specs.jobs and cause in warning.message and "hunter2" not in warning.message


def test_odd_spaces_within_text_are_kept():
    more = f'        - "{NBSP}a"\n        - Bonjour{NBSP}!\n        - |\n          {NBSP}b\n          =======\n'
    specs = load({"j.yaml": f"{TEXT}{more}#{NBSP}note\n"})
    assert not specs.diagnostics and specs.jobs["a/train"].renderings[0].objects.count(NBSP.encode()) == 3


def test_what_editors_and_macos_leave_beside_a_file_is_not_read(tmp_path):
    (tmp_path / "train.yaml").write_text(TEXT)
    (tmp_path / ".#train.yaml").symlink_to("me@laptop.4242:1700000000")
    (tmp_path / "._train.yaml").write_bytes(b"\0\5\26\7\0\2\0\0Mac OS X\xff")
    assert list(working_tree(tmp_path).files) == ["train.yaml"]


def test_an_object_of_another_tool_may_have_any_name():
    other = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": ["a", "b"]}}
    assert load({"j.yaml": TEXT, "other.yaml": other}).jobs
