"""Asks a World's `explain` for remedies, and carries one out as a user would who had only its text."""

import re
import shlex

import yaml

from reconciler.commands.explain import explain, with_remedies
from reconciler.commands.shared.offline import Offline
from reconciler.model.objects import BATCH_JOB, Ref
from reconciler.model.times import parse_instant
from reconciler.reports.parts import Age
from reconciler.reports.status.explanations import explanation_json, explanation_text


def explanation_of(world, name):
    decision = world.reconciler.decision()
    found = explain(Offline(decision, Age(world.clock.now, 0)), name, list)
    return with_remedies(found, decision, world.reconciler.source)


def remedies(world, name):
    """The remedies in the JSON, of whichever job has them."""
    jobs = explanation_json(explanation_of(world, name))["jobs"]
    return [each for job in jobs for each in job["remedies"] or ()]


def text_of(world, name):
    return explanation_text(explanation_of(world, name))


def promises(text):
    """The start and the instructions of each remedy in the text."""
    found = re.findall(r"^  (\d{4}-\S+)(?: \(now\))?  (.+)$", text, re.M)
    return [(parse_instant(start), words.split(" and ")) for start, words in found]


def follow(world, instruction):
    """Make the edit that one instruction words, in a file or on a workload."""
    if instruction.startswith("kubectl"):
        _, verb, _, name, _, namespace, _, change = shlex.split(instruction)
        key, value = change.split("=")
        part = "labels" if verb == "label" else "annotations"
        world.api.patch(Ref(BATCH_JOB, namespace, name), {"metadata": {part: {key: value}}})
        return
    file, field, value = re.fullmatch(r"(\S+):\d+: set (.+) to (.+)", instruction).groups()
    words = field.split()
    *parents, key = ("metadata", f"{words[1]}s", words[2]) if words[0] == "the" else field.split(".")
    place = world.files[file]
    for parent in parents:
        place = place.setdefault(parent, {})
    place[key] = yaml.safe_load(value)
