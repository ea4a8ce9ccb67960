"""Files are read as kubectl reads them, and bad ones are refused with a line and no quotation."""

import json
import re
import subprocess

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reconciler.model.specs import MAX_FILE_BYTES
from reconciler.specs.yaml.reading import MAX_DOCUMENTS, may_hold_specs, read, read_values

SCALARS = """0644 yes No y oN ~ null 2024-01-01 2024-01-01T10:00:00Z 12:30 1e-4 1e3 1.0 1.10 .5 5. 0x1F -0x1f 1_000
0o14 0b11 089 +1 1e999 ._5 1_0.5 9223372036854775807 9223372036854775808 123456789012345678901234567890 0x 1.2.3 << =
'yes'""".split()  # noqa: SIM905
TAGGED = ["!!str 1", "!!int '7'", "!!float 1", "!!binary aGk=", "!Ref 5", "! 5", "!!python/name:os.system x"]
KEYS = "{1: a, yes: b, 0x10: c, 1.50: d, 1e6: e, 3.14159265358979: f, 2024-01-01: g, '<<': h}"
MERGES = "[&a {p: 1, q: 1}, &b {q: 2, r: 2}, {<<: [*a, *b], r: 3}, {p: 0, <<: *a}]"
HEAD = "apiVersion: example.com/v1\nkind: Thing\nmetadata: {name: x}\nspec:\n"
JSON = (
    '{\n\t"apiVersion": "example.com/v1", "kind": "Thing", "metadata": {"name": "x"},\n'
    '\t"spec"\n: ["a\\/b", "\\ud83d\\ude00", "\\ud83d", 1e2, 0.5, null, "yes"]\n}'
)


def only(text):
    (document,), errors, complete, *_ = read("f.yaml", text.encode())
    assert (errors, complete) == ([], True)
    return document


@pytest.mark.parametrize("text", [HEAD + "".join(f"- {s}\n" for s in [*SCALARS, *TAGGED, KEYS, MERGES]), JSON])
def test_values_mean_what_kubectl_makes_of_them(text, kube_binaries, tmp_path):
    (tmp_path / "config").touch()
    (tmp_path / "f.yaml").write_text(text)
    command = [kube_binaries / "kubectl", "--kubeconfig=config", "label", "--local", "-f", "f.yaml", "a=b", "-ojson"]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout
    # Go prints a float below 1e21 with no exponent, so one beyond 64 bits looks like an integer.
    expected = json.loads(printed, parse_int=lambda digits: int(digits) if int(digits) < 2**63 else float(digits))
    assert json.dumps(only(text).value["spec"], sort_keys=True) == json.dumps(expected["spec"], sort_keys=True)


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_files_come_as_people_save_them(mark, encoding):
    data = f"{mark}---\r\n---\r\na: é\r\nb: reconciler.gitops\r\n---\r\ntext\r\n".encode(encoding)
    (document,) = read("f", data).documents
    assert (document.value["a"], document.line(("b",))) == ("é", 4)
    assert may_hold_specs(data)


def test_typed_text_and_lines_are_kept():
    document = only("a:\n  - 1.10\n  - b: yes\n    c:\n")
    assert document.as_typed(("a",)) == ["1.10", {"b": "yes", "c": ""}]
    assert document.as_typed(("a", 2)) is None
    assert [document.line(path) for path in [(), ("a", 1, "c"), ("a", 1, "absent")]] == [1, 4, 3]


def test_lists_of_objects_are_flattened():
    for text in ["kind: List\nitems:\n- a: 1\n- a: 2\n", '[\n\n{"apiVersion": "v1"},\n{"apiVersion": "v1"}]']:
        assert [document.line() for document in read("f", text.encode()).documents] == [3, 4]


def test_an_alias_is_a_copy():
    value = only("a: &x {b: [1]}\nc: *x").value
    value["a"]["b"].clear()
    assert value["c"] == {"b": [1]}


@pytest.mark.parametrize("bad", ["a: 2", "b: .inf", "b: !!int hunter2", "b: !!binary hunter2", "~: 1"])
def test_a_bad_value_is_an_error_that_keeps_its_document(bad):
    (document,), (problem,), complete, *_ = read("f", f"a: 1\n{bad}\n".encode())
    assert (problem.line, complete, "a" in document.value) == (2, True, True)
    assert "hunter2" not in problem.message


@pytest.mark.parametrize(
    "bad", ["\tb: hunter2", 'b: "hunter2', "b: *hunter2", "b: &x [*x]", "b: {{ hunter2 }}", "<<: hunter2", "b: \x01"]
)
def test_a_broken_document_names_its_line_and_hides_no_other(bad):
    documents, (problem,), complete, *_ = read("f", f"x: 1\n---\na:\n{bad}\n---\nz: 1\n".encode())
    assert ([document.value for document in documents], problem.line, complete) == ([{"x": 1}, {"z": 1}], 4, False)
    assert "hunter2" not in problem.message


def test_invalid_bytes_name_their_line_and_may_hide_a_spec():
    assert [problem.line for problem in read("f", b"a: 1\nb: \xe9\n").errors] == [2]
    assert may_hold_specs(b"b: \xe9\n")
    assert not may_hold_specs(b"a: {{ .Values.b }}")


def test_a_byte_order_mark_does_not_shift_the_line_of_invalid_bytes():
    (problem,) = read("f", "a: 1\n".encode("utf-8-sig") + b"\xe9: 2\n").errors
    assert (problem.line, problem.message) == (2, "this line is not valid UTF-8. Save the file as UTF-8")


JSON_SCALARS = ["1.0", "1e2", "-0", "0.5", "1e999", "9223372036854775808", "9" * 5000, "NaN", "-Infinity", "null"]
ESCAPES = [r"\ud83d", r"\uDE00", r"\\", "ud83d", r"\u0041", r"\"", "\u00e9"]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.sampled_from(JSON_SCALARS), st.lists(st.sampled_from(ESCAPES)).map("".join))
def test_json_means_the_same_with_and_without_lines(scalar, escapes):
    text = f'{{"a": [{scalar}], "b": "{escapes}"}}'
    values, errors = read_values("f", text.encode())
    assert (repr(values), errors) == (repr([only(text).value]), [])
    assert values[0]["b"] == re.sub("[\ud800-\udfff]", "\ufffd", json.loads(f'"{escapes}"'))


BEYOND_LIMITS = {
    "MiB": "#" * (MAX_FILE_BYTES + 1),
    "nested": "[" * 100_000,
    "aliases": "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12)),
    "documents": "kind: List\nitems: [" + "{}," * (MAX_DOCUMENTS + 1) + "]",
}


@pytest.mark.parametrize("limit", BEYOND_LIMITS)
def test_a_file_beyond_a_limit_is_refused(limit):
    documents, (problem,), complete, *_ = read("f", BEYOND_LIMITS[limit].encode())
    assert (documents, complete) == ([], False)
    assert limit in problem.message


PIECES = ["a", ": ", "\n", " ", "- ", "&x ", "*x", "<<", "---", ".nan", "!!int ", "9" * 20, *"[]{},\"'\t|?%!"]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_any_text_gives_json_data_or_an_error(text):
    documents, errors, complete, *_ = read("f", f"k: {text}".encode())
    assert complete or errors
    assert all(json.loads(orjson.dumps(document.value)) == document.value for document in documents)


def test_an_image_tag_needs_no_quotes_in_a_flow_map():
    (document,) = read("f", b"tasks: [{image: registry.example/train:1.2, args: [http://a:80/b]}]").documents
    assert document.value == {"tasks": [{"image": "registry.example/train:1.2", "args": ["http://a:80/b"]}]}
