"""Expands a Job with a `matrix` into one Job document for each combination of its values."""

import hashlib
import json
import math
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from itertools import product
from typing import Any

from reconciler.model.objects import Manifest
from reconciler.specs.names import MAX_NAME
from reconciler.specs.problems import Invalid, Path, Problem, hint, quoted, refuse, texts_in

MAX_TRIALS = 10_000

_PLACEHOLDER = re.compile(r"\$\{\{\s*matrix\.([\w-]*)\s*\}\}")
_NEARLY_A_PLACEHOLDER = re.compile(r"\$\{\{\s*matrix\b|(\{\{|\$[{(])\s*matrix\.[\w-]+\s*[})]", re.IGNORECASE)
_WHOLE_NUMBERS = ("replicas", "retries", "minAvailable")
"""The fields in which a filled placeholder becomes a number."""
_TEXT_MAPS = ("env", "labels", "annotations", "nodeSelector")
"""The maps whose values stay text, whatever their keys are called."""
_MATRIX: Path = ("spec", "matrix")
_SUFFIX = 8
_KEPT_OF_NAME = 24


def trial_hash(values: Mapping[str, str]) -> str:
    """The hash that identifies a trial by its values.

    Records keep it for ever, so a change here would run every trial again.
    """
    text = json.dumps(values, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:32]


def short_name(matrix_name: str, trial: str) -> str:
    """The usual name of the trial with that hash. Among 10,000 trials, two share one with a chance of 1 in 90."""
    return f"{matrix_name}-{trial[:_SUFFIX]}"


def long_name(matrix_name: str, trial: str) -> str:
    """The name of a trial whose usual name is taken.

    A long matrix name gives up its end for the further digits, so that this name fits wherever the usual one does.
    """
    stem = matrix_name[: max(len(matrix_name) - _SUFFIX, _KEPT_OF_NAME)].rstrip("-.")
    further = hashlib.sha256(f"{matrix_name}/{trial}".encode()).hexdigest()[:_SUFFIX]
    return short_name(stem, trial) + further


def expand(job: Manifest) -> Iterator[tuple[str, Manifest]]:
    """The hash and the document of each trial, for a Job with a valid name and its matrix as typed. Raises Invalid."""
    matrix, name = job["spec"]["matrix"], job["metadata"]["name"]
    refuse(_problems(matrix, name))
    refuse(unknown_placeholders(_without_matrix(job), matrix))
    if _PLACEHOLDER.search(str(job["spec"].get("queue"))):
        raise Invalid([Problem(("spec", "queue"), "all trials share their queue. Name it, or write a job for each")])
    combinations = _combinations(job)
    hashes = _by_name(name, combinations.keys())
    for own, trial in hashes.items():
        yield trial, _document(job, combinations[trial], own)
    runs = job["spec"].get("trialRuns")
    if isinstance(runs, dict) and runs:
        known = {form(name, trial) for trial in combinations for form in (short_name, long_name)}
        for stated in runs:
            if stated not in known:
                message = f"{quoted(stated)} is no trial. {hint(stated, hashes)}"
                raise Invalid([Problem(("spec", "trialRuns", stated), message)])


def _by_name(name: str, hashes: Collection[str]) -> dict[str, str]:
    """The hashes by the names of their trials. Trials that would share a name each get their long one."""
    times = Counter(short_name(name, trial) for trial in hashes)
    return {(short_name if times[short_name(name, each)] == 1 else long_name)(name, each): each for each in hashes}


def trial_under(name: str, job: Manifest, trial: str) -> Manifest:
    """The document of the trial with that hash, under the given name."""
    return _document(job, _combinations(job)[trial], name)


def _combinations(job: Manifest) -> dict[str, dict[str, str]]:
    """The values of each trial, by its hash."""
    matrix = job["spec"]["matrix"]
    combinations = (dict(zip(matrix, each, strict=True)) for each in product(*matrix.values()))
    return {trial_hash(values): values for values in combinations}


def _without_matrix(job: Manifest) -> Manifest:
    return job | {"spec": {key: value for key, value in job["spec"].items() if key not in ("matrix", "trialRuns")}}


def _document(job: Manifest, values: Mapping[str, str], name: str) -> Manifest:
    """The document of one trial: the Job with its placeholders filled, under the trial's name."""
    trial: Manifest = _filled(_without_matrix(job), values, "")
    trial["metadata"]["name"] = name
    runs = job["spec"].get("trialRuns")
    # Only its own entry, or a long list would be validated once for each trial. What is no map stays, to be refused.
    if isinstance(runs, dict) or runs is None:
        runs = {name: runs[name]} if runs and name in runs else {}
    trial["spec"]["trialRuns"] = runs
    return trial


def unknown_placeholders(value: Any, matrix: Mapping[str, object], path: Path = ()) -> Iterator[Problem]:
    """A problem for each placeholder that the matrix would not fill, because it is misspelt or names no key.

    It runs for every job, so it walks the value itself: `texts_in` would hand each text up through every level.
    """
    if isinstance(value, str):
        if "{" not in value and "$(" not in value:
            return
        for key in _PLACEHOLDER.findall(value):
            if key not in matrix:
                advice = hint(key, matrix) if matrix else "Add a matrix"
                yield Problem(path, f"the matrix has no key {quoted(key)}. {advice}")
        if matrix and _NEARLY_A_PLACEHOLDER.search(_PLACEHOLDER.sub("", value)):
            yield Problem(path, "a placeholder here would not be filled. Write it like ${{ matrix.lr }}")
    elif isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from unknown_placeholders(item, matrix, (*path, step))


def without_values(problem: Problem, job: Manifest, trial: Manifest) -> Problem:
    """A trial's problem, quoting the placeholder: the value that filled it may be an argument or an env value too."""
    typed, filled = dict(texts_in(job)).get(problem.path), dict(texts_in(trial)).get(problem.path)
    if typed is None or filled is None or typed == filled:
        return problem
    message = problem.message.replace(quoted(filled), quoted(typed)).replace(f'"{filled}"', quoted(typed))
    return Problem(problem.path, message)


def _problems(matrix: object, name: str) -> Iterator[Problem]:
    """The mistakes in the matrix itself, and a name that leaves no space for a trial's suffix."""
    if not isinstance(matrix, dict) or not matrix:
        raise Invalid([Problem(_MATRIX, "matrix must be a map of lists, like {lr: [0.1, 0.01]}")])
    for key, values in matrix.items():
        if not re.fullmatch(r"[\w-]+", key):
            yield Problem((*_MATRIX, key), "a matrix key has only letters, digits, - and _")
        elif not (isinstance(values, list) and values and all(isinstance(value, str) for value in values)):
            yield Problem((*_MATRIX, key), f"{quoted(key)} must be a list of plain values, like [0.1, 0.01]")
        elif len(set(values)) < len(values):
            yield Problem((*_MATRIX, key), f"{quoted(key)} has a value twice. Remove one")
    count = math.prod(len(values) for values in matrix.values() if isinstance(values, list))
    if count > MAX_TRIALS:
        yield Problem(_MATRIX, f"the matrix has {count:,} combinations, and the limit is {MAX_TRIALS:,}. Split it")
    most = MAX_NAME - _SUFFIX - 1
    if len(name) > most:
        yield Problem(("metadata", "name"), f"trials add {_SUFFIX + 1} characters to the name. Use at most {most}")


def _filled(value: Any, values: Mapping[str, str], field: str) -> Any:
    """A copy of the value with its placeholders filled. `field` is the key that the value lies under."""
    if isinstance(value, dict):
        return {key: _filled(item, values, "" if field in _TEXT_MAPS else key) for key, item in value.items()}
    if isinstance(value, list):
        return [_filled(item, values, "") for item in value]
    if not isinstance(value, str) or "${{" not in value:
        return value
    text = _PLACEHOLDER.sub(lambda match: values[match[1]], value)
    return int(text) if field in _WHOLE_NUMBERS and re.fullmatch(r"[0-9]{1,9}", text) else text
