"""The reference names all that a user can write or meet."""

import json
import re

import pytest

from reconciler.model.phases import Action, Cause, Phase, Reason
from reconciler.specs.documents import native
from tests.support import ROOT
from tests.support.doc_pages import PAGES, PROGRAM, spans, words_in_code

SPEC_SCHEMAS = sorted(path for path in ROOT.glob("schemas/*.json") if path.stem != "plan")
# Pod templates and volume sources are Kubernetes' own, and its reference describes them.
FROM_KUBERNETES = ("podTemplate", "podDefaults", "env", "envFrom", "source")


def names_in(schema, root):
    """Its fields and enumerated values, at any depth."""
    if isinstance(schema, list):
        return {name for each in schema for name in names_in(each, root)}
    if not isinstance(schema, dict):
        return set()
    if "$ref" in schema:
        return names_in(root["$defs"][schema["$ref"].rpartition("/")[2]], root)
    fields = schema.get("properties", {})
    below = [value for key, value in schema.items() if key not in ("$defs", "properties", "default")]
    below += [value for key, value in fields.items() if key not in FROM_KUBERNETES]
    return {*fields, *(value for value in schema.get("enum", ()) if isinstance(value, str)), *names_in(below, root)}


@pytest.mark.parametrize("path", SPEC_SCHEMAS, ids=lambda path: path.stem)
def test_every_field_and_value_of_a_spec_is_in_the_reference(path):
    schema = json.loads(path.read_text())
    names = names_in(schema, schema)
    assert names
    assert names - words_in_code(PAGES["docs/specs.md"]) == set()


def test_every_annotation_of_a_native_manifest_is_in_the_reference():
    keys = {value.rpartition("/")[2] for name, value in vars(native).items() if name.endswith("_ANNOTATION")}
    code = " ".join(spans(PAGES["docs/specs.md"] + PAGES["docs/kinds.md"]))
    assert keys
    assert keys - set(re.findall(r"/([\w-]+)", code)) == set()


@pytest.mark.parametrize("verb", PROGRAM.commands)
def test_every_command_with_its_flags_and_variables_is_in_the_reference(verb):
    page, parameters = PAGES["docs/commands.md"], PROGRAM.commands[verb].params
    names = {flag for each in parameters for flag in each.opts if flag.startswith("-")}
    names |= {each.envvar for each in parameters if each.envvar}
    assert re.search(rf"^\| `{verb}\b", page, re.M)
    assert names - words_in_code(page) == set()


def test_the_table_of_flags_names_none_that_is_gone():
    table = PAGES["docs/commands.md"].partition("## Flags and variables")[2].partition("\n## ")[0]
    flags = {flag for command in (PROGRAM, *PROGRAM.commands.values()) for each in command.params for flag in each.opts}
    assert {word for word in words_in_code(table) if word.startswith("--")} - flags == {"--help"}


@pytest.mark.parametrize("words", [Phase, Reason, Cause])
def test_every_phase_and_reason_has_a_row_that_explains_it(words):
    first_cells = " ".join(re.findall(r"^\|([^|]*)\|", PAGES["docs/lifecycle.md"], re.M))
    assert set(words) - words_in_code(first_cells) == set()


def test_every_action_is_in_the_reference():
    assert set(Action) - words_in_code(PAGES["docs/commands.md"]) == set()


def test_every_package_is_in_the_architecture():
    packages = {path.parent.name for path in ROOT.glob("reconciler/*/__init__.py")}
    assert packages - set(re.findall(r"^\| `(\w+)` \|", PAGES["docs/architecture.md"], re.M)) == set()


def test_every_make_target_is_explained_to_contributors():
    targets = re.search(r"^\.PHONY:(.*)", (ROOT / "Makefile").read_text(), re.M)[1].split()
    assert {f"make {target}" for target in targets} - set(spans(PAGES["docs/contributing.md"])) == set()
