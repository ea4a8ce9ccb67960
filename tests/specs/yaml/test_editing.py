"""An edit changes the field that it names, and leaves every other byte of the file as it was."""

import json
import random

import pytest

from reconciler.specs.yaml.editing import EditError, patched, with_field
from reconciler.specs.yaml.reading import read

RUN, STATE = ("spec", "run"), ("spec", "state")
NOTE = ("metadata", "annotations", "a.b/run")


def edit(text, path, value, document=0):
    return with_field("a.yaml", text.encode(), document, path, value).decode()


@pytest.mark.parametrize(
    ("before", "path", "value", "after"),
    [
        ("spec:\n  run:   1   # first\n", RUN, 10, "spec:\n  run:   10   # first\n"),
        ("spec:\n  state: 'held'\n", STATE, "stopped", "spec:\n  state: 'stopped'\n"),
        ('spec:\n  "state": "held"\n', STATE, "stopped", 'spec:\n  "state": "stopped"\n'),
        ("spec:\n  run:\t1\t# tab\n", RUN, 2, "spec:\n  run:\t2\t# tab\n"),
        ("spec:\n  run: &unused !!int 1\n", RUN, 2, "spec:\n  run: &unused !!int 2\n"),
        ("spec:\n  run: # none\n  a: 1\n", RUN, 2, "spec:\n  run: 2 # none\n  a: 1\n"),
        ("spec:\n  state: >-\n    held\n\n  a: 1\n", STATE, "stopped", "spec:\n  state: stopped\n\n  a: 1\n"),
        ("spec:\n  a: 1 # c\n  # d\n  b:\n  - 1\n", RUN, 2, "spec:\n  a: 1 # c\n  run: 2\n  # d\n  b:\n  - 1\n"),
        ("spec:\r\n  a: 1", RUN, 2, "spec:\r\n  a: 1\r\n  run: 2"),
        ("spec:\n  a: |\n    text", RUN, 2, "spec:\n  run: 2\n  a: |\n    text"),
        ("spec: { a: b:1 }", RUN, 2, "spec: { a: b:1, run: 2 }"),
        ("spec: {}", RUN, 2, "spec: {run: 2}"),
        ("metadata:\n    name: a\n", NOTE, "2", 'metadata:\n    name: a\n    annotations:\n        a.b/run: "2"\n'),
        ("metadata:\n  annotations: # c\nb: 1", NOTE, "no", 'metadata:\n  annotations: # c\n    a.b/run: "no"\nb: 1'),
        ("metadata: {annotations: null}", NOTE, "2", 'metadata: {annotations: {a.b/run: "2"}}'),
        ('{\n\t"spec": {\n\t\t"a": 1\n\t}\n}', STATE, "x", '{\n\t"spec": {\n\t\t"state": "x",\n\t\t"a": 1\n\t}\n}'),
        ("spec:\n  a: 1\n  state: held", STATE, None, "spec:\n  a: 1"),
        ("spec:\n  state: held  # why\n  a: 1\n", STATE, None, "spec:\n  # why\n  a: 1\n"),
        ("spec: {state: held, a: 1}", STATE, None, "spec: {a: 1}"),
        ("spec: { a: 1, state: held }", STATE, None, "spec: { a: 1 }"),
        ('{"spec": {\n "a": 1,\n "state": "x"\n}}', STATE, None, '{"spec": {\n "a": 1\n}}'),
        ("metadata:\n  annotations:\n    # c\n    a.b/run: x\n  n: a\n", NOTE, None, "metadata:\n    # c\n  n: a\n"),
        ("spec:\n  files:\n  - a\n  - b\n  c: 1\n", ("spec", "files"), ["d e"], 'spec:\n  files: ["d e"]\n  c: 1\n'),
        ("spec:\n  t:\n  - image: a\n", ("spec", "t", 0, "image"), "b", "spec:\n  t:\n  - image: b\n"),
        ("spec: {run: 0x2}", RUN, 2, "spec: {run: 0x2}"),
        ("spec: {a: 1}", STATE, None, "spec: {a: 1}"),
        ("a: &r 1\nspec: {run: *r}", RUN, 2, "a: &r 1\nspec: {run: 2}"),
        ("a: &s {run: 1}\nspec: *s\n", RUN, 2, "a: &s {run: 1}\nspec: {<<: *s, run: 2}\n"),
        ("a: &s {run: 1}\nspec:\n  <<: *s\n", RUN, 2, "a: &s {run: 1}\nspec:\n  <<: *s\n  run: 2\n"),
    ],
)
def test_an_edit_is_written_as_a_person_would(before, path, value, after):
    assert edit(before, path, value) == after


SHARED = (
    "kind: List\nitems:\n- kind: Job\n  spec: &base\n    state: held\n    a: 1\n- kind: Job\n  spec:\n    <<: *base\n"
)


def test_an_edit_that_would_reach_another_job_through_an_anchor_is_refused():
    with pytest.raises(EditError, match=r"a.yaml:4: the anchor &base shares"):
        edit(SHARED, RUN, 2)
    assert edit(SHARED, RUN, 2, document=1) == SHARED + "    run: 2\n"


def test_a_field_that_a_merge_key_supplies_cannot_be_removed():
    with pytest.raises(EditError, match=r"a.yaml:7: .*merge key"):
        edit(SHARED, STATE, None, document=1)


def test_a_copy_that_would_change_a_typed_number_is_refused():
    with pytest.raises(EditError):
        edit("a: &job {spec: {args: [3.10]}}\n<<: *job\n", RUN, 2)


def test_a_broken_file_is_refused_with_its_own_error():
    with pytest.raises(EditError, match=r"a.yaml:3: duplicate key"):
        edit("spec:\n  run: 1\n  run: 2\n", RUN, 3)


@pytest.mark.parametrize("text", ["a: b", "it's", "# c", "1e3", "on", "", "two\nlines", "\x85\u2028\x7f", "é🙂", "*a"])
@pytest.mark.parametrize("before", ["spec:\n  state: a\n", "spec: {state: 'a'}", '{"spec": {"state": "a"}}'])
def test_any_text_stays_text(before, text):
    assert read("a", edit(before, STATE, text).encode()).documents[0].value == {"spec": {"state": text}}


@pytest.mark.parametrize("before", ["spec:\n  m:\n    a: 1\n    b: 2\n    c: 3\n", "spec: {m: {a: 1, b: 2, c: 3}}"])
@pytest.mark.parametrize("gone", ["a", "c", "ab", "bc", "ac", "abc"])
def test_one_patch_adds_and_removes_several_keys(before, gone):
    patch = {"spec": {"m": dict.fromkeys(gone) | {"d": 4, "e": 5}, "run": 2}}
    left = {key: value for key, value in zip("abcde", range(1, 6), strict=True) if key not in gone}
    assert read("a", patched("a", before.encode(), {0: patch})).documents[0].value == {"spec": {"m": left, "run": 2}}


class Writer:
    """Writes values in a style that its seed chooses."""

    def __init__(self, rng):
        self.rng, self.step, self.comments = rng, rng.choice([1, 2, 4]), 0

    def comment(self):
        self.comments += 1
        return self.rng.choice(["", "", "", "  ", f" # é🙂 run: {self.comments}, }}", f"\t# {self.comments}"])

    def scalar(self, value):
        if not isinstance(value, str):
            return str(value)
        return self.rng.choice([f"'{value}'", f'"{value}"', f'"{value}"' if value.isdigit() else value])

    def flow(self, value, indent):
        if not isinstance(value, dict | list):
            return self.scalar(value)
        if isinstance(value, dict):
            items, ends = [f"{self.scalar(key)}: {self.flow(item, indent)}" for key, item in value.items()], "{}"
        else:
            items, ends = [self.flow(item, indent) for item in value], "[]"
        if self.rng.random() < 0.3:
            return ends[0] + "".join(f"\n{indent}  {item},{self.comment()}" for item in items) + f"\n{indent} {ends[1]}"
        pad = self.rng.choice(["", " "])
        return ends[0] + pad + self.rng.choice([", ", " ,  "]).join(items) + pad + ends[1]

    def block(self, value, indent=""):
        lines = []
        for key, item in value.items():
            lines += self.rng.choice([[], [], [], [""], [f"{indent}# about {key}"]])
            start, inner = f"{indent}{self.scalar(key)}:{self.rng.choice(['', '', '  '])}", indent + " " * self.step
            if key == "script":
                lines += [f"{start} {self.rng.choice('|>')}-", f"{inner}run: 1", f"{inner}  # state: held"]
            elif not isinstance(item, dict | list) or self.rng.random() < 0.25:
                lines.append(f"{start} {self.flow(item, indent)}{self.comment()}")
            elif isinstance(item, dict):
                lines += [start + self.comment(), *self.block(item, inner)]
            else:
                dash = self.rng.choice([indent, inner])
                lines.append(start)
                for each in item:
                    first, *rest = self.block(each, dash + "  ")
                    lines += [f"{dash}- {first.lstrip()}", *rest]
        return lines

    def file(self, jobs):
        documents = [{"kind": "List", "items": jobs}] if self.rng.random() < 0.3 else jobs
        if self.rng.random() < 0.2:
            text = "\n".join(json.dumps(each, indent=self.rng.choice([None, 2, "\t"])) for each in documents)
        else:
            separator = self.rng.choice(["\n---\n", "\n--- # next\n", "\n...\n---\n", "\n---\n# empty\n---\n"])
            text = self.rng.choice(["", "---\n"]) + separator.join("\n".join(self.block(each)) for each in documents)
        text = (text + self.rng.choice(["", "\n", "\n\n"])).replace("\n", self.rng.choice(["\n", "\n", "\r\n", "\r"]))
        mark, encoding = self.rng.choice([("", "utf-8")] * 3 + [("\ufeff", f"utf-{n}") for n in (8, "16-le", "16-be")])
        return mark + text, encoding


def some_job(rng, name):
    def some(always, optional):
        entries = [*always.items(), *(entry for entry in optional.items() if rng.random() < 0.5)]
        return dict(rng.sample(entries, len(entries)))

    annotations = some({"note": "x"}, {"a.b/run": "7"})
    tasks = [{"image": "busybox", "run": 1, "script": "x"}]
    spec = some({"queue": "q", "tasks": tasks}, {"run": 7, "state": "held", "script": "x"})
    return some({"kind": "Job", "metadata": some({"name": name}, {"annotations": annotations}), "spec": spec}, {})


def difference(before, after):
    """What is left of two texts without the start and the end that they share."""
    start = next(
        (i for i, (a, b) in enumerate(zip(before, after, strict=False)) if a != b), min(map(len, (before, after)))
    )
    before, after = before[start:], after[start:]
    while before and after and before[-1] == after[-1]:
        before, after = before[:-1], after[:-1]
    return before, after


@pytest.mark.parametrize("seeds", [range(start, start + 40) for start in (0, 40, 80)], ids=str)
def test_every_other_byte_stays_in_specs_of_many_styles(seeds):
    for seed in seeds:
        rng = random.Random(seed)
        jobs = [some_job(rng, f"job-{n}") for n in range(rng.randint(1, 3))]
        text, encoding = Writer(rng).file(jobs)
        data, index = text.encode(encoding), rng.randrange(len(jobs))
        path, value, old_value = rng.choice([(RUN, 8, "7"), (STATE, "off-now", "held"), (NOTE, "8", "7")])

        expected = [each.value for each in read("a", data).documents]
        parent = expected[index]
        for step in path[:-1]:
            parent = parent.setdefault(step, {})
        was_written = path[-1] in parent
        parent[path[-1]] = value
        result = with_field("a", data, index, path, value)
        assert [each.value for each in read("a", result).documents] == expected, seed

        removed, added = difference(text, result.decode(encoding))
        without = with_field("a", result, index, path, None)
        if was_written:
            assert (removed, added) == (old_value, str(value)), seed
            assert without.decode(encoding).count("#") == text.count("#"), seed
        else:
            assert removed == "", seed
            assert without == data, seed
