"""What a reader may copy from the docs or from `--help` is accepted."""

import re
import shlex
import shutil
import subprocess
import tomllib

import pytest
import yaml

from reconciler.model.objects import QUEUE_LABEL, dig
from reconciler.model.records import Records
from reconciler.service.specs.cache import SpecCache
from tests.support import ROOT
from tests.support.doc_pages import PAGES, PROGRAM, blocks, spans
from tests.support.site import call
from tests.support.trees import MemoryTree, errors, queue


def specs_in_pages():
    for page, text in PAGES.items():
        examples = [content for language, content in blocks(text) if language == "yaml" and "apiVersion:" in content]
        yield from (pytest.param(each, id=f"{page}-{number}") for number, each in enumerate(examples, 1))


def command_lines():
    lines = set()
    for text in PAGES.values():
        lines.update(line.removeprefix("$ ") for _, content in blocks(text) for line in content.splitlines())
        lines.update(" ".join(span.split()) for span in spans(text))
    return sorted(line for line in lines if line.startswith("reconciler "))


def parse(line):
    """Raises what the command would say of its usage, and runs nothing. A synopsis loses its brackets."""
    _, verb, *arguments = shlex.split(re.sub(r"[][]", "", line), comments=True)
    if verb.startswith("-"):
        assert verb in {"--help", *(flag for each in PROGRAM.params for flag in each.opts)}
    else:
        # Prose names a command without its required arguments.
        PROGRAM.commands[verb].make_context(verb, arguments, resilient_parsing=not arguments)


@pytest.mark.parametrize("example", list(specs_in_pages()))
def test_every_whole_spec_in_the_docs_validates(example):
    documents = list(yaml.safe_load_all(example))
    declared = {each["metadata"]["name"] for each in documents if each["kind"] == "Queue"}
    named = {dig(each, "spec", "queue") or dig(each, "metadata", "labels", QUEUE_LABEL) for each in documents}
    queues = {f"{name}.yaml": queue(name) for name in named - declared if name}
    if not (declared or queues):
        queues = {"a.yaml": queue()}  # A tree with no queue and no job is an error of its own.
    specs = SpecCache().specs(MemoryTree({**queues, "example.yaml": example}), Records())
    assert errors(specs) == []
    assert bool(specs.jobs) == any(named)


@pytest.mark.parametrize("line", command_lines())
def test_every_command_line_in_the_docs_parses(line):
    parse(line)


@pytest.mark.parametrize(
    ("arguments", "named"), [("plan --bse main", "--bse"), ("usage --format xml", "xml"), ("logs -f", "job|ID")]
)
def test_a_wrong_command_line_does_not_parse(arguments, named):
    with pytest.raises(Exception, match=named):
        parse(f"reconciler {arguments}")


@pytest.mark.parametrize("verb", PROGRAM.commands)
def test_every_command_has_help_with_an_example_that_parses(verb):
    command, shown = PROGRAM.commands[verb], call(verb, "--help")
    assert shown.status == 0
    assert "Example:" in shown.out
    assert [each.name for each in command.params if not each.help] == []
    parse(re.search(rf"Example: `(reconciler {verb}\b.*)`", command.help)[1])


def test_the_version_is_the_projects():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert call("--version") == (0, f"reconciler {version}\n", "")


@pytest.mark.parametrize(
    ("typed", "offered"), [("pl", ["plan"]), ("plan --off", ["--offline"]), ("usage --format c", ["csv"])]
)
def test_the_shell_is_offered_commands_flags_and_values(monkeypatch, typed, offered):
    monkeypatch.setenv("_RECONCILER_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", f"reconciler {typed}")
    monkeypatch.setenv("COMP_CWORD", str(len(typed.split())))
    assert call().out.split() == offered


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
def test_bash_takes_the_completion_script(monkeypatch):
    monkeypatch.setenv("_RECONCILER_COMPLETE", "source_bash")
    script = f"{call().out}\ncomplete -p reconciler"
    assert "-F _reconciler_completion" in subprocess.check_output(["bash", "-c", script], text=True)
