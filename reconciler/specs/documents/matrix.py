"""Expands a Job with a `matrix` into one Job document for each combination of its values."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import islice, product
from typing import Any

from reconciler.model.objects import Manifest
from reconciler.specs.names import MAX_NAME
from reconciler.specs.problems import Invalid, Path, Problem, hint, quoted, refuse, texts_in

MAX_TRIALS = 10_000
BY_TRIAL = ("trialRuns", "trialStates")
"""The fields that say something of single trials, by their names."""

_PLACEHOLDER = re.compile(r"\$\{\{\s*matrix\.([\w-]*(?:\.[\w-]+)?)\s*\}\}")
_NEARLY_A_PLACEHOLDER = re.compile(r"\$\{\{\s*matrix\b|(\{\{|\$[{(])\s*matrix\.[\w-]+(\.[\w-]+)?\s*[})]", re.IGNORECASE)
_KEY = re.compile(r"[\w-]+")
_ONLY_KEY_CHARACTERS = "a matrix key has only letters, digits, - and _"
_WHOLE_NUMBERS = ("replicas", "retries", "minAvailable")
"""The fields in which a filled placeholder becomes a number."""
_TEXT_MAPS = ("env", "labels", "annotations", "nodeSelector")
"""The maps whose values stay text, whatever their keys are called."""
_MATRIX: Path = ("spec", "matrix")
_SUFFIX = 8
_KEPT_OF_NAME = 24
_COUNTLESS = 10**9
MAX_MATRIX_NAME = MAX_NAME - _SUFFIX - 1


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


def trial_count(matrix: object) -> int:
    """How many combinations a matrix has, which may have any mistake. Counting stops once it is above a billion."""
    count = 1
    for values in matrix.values() if isinstance(matrix, dict) else ():
        if isinstance(values, list) and values and count <= _COUNTLESS:
            count *= len(values)
    return count


def filled_length(text: str, lengths: Mapping[str, int]) -> int:
    """About the length of a text once its placeholders are filled with values of these lengths, by key."""
    return len(text) + sum(lengths.get(key.partition(".")[0], 0) for key in _PLACEHOLDER.findall(text))


def expand(job: Manifest) -> Iterator[tuple[str, Manifest]]:
    """The hash and the document of each trial, for a Job with a valid name and its matrix as typed. Raises Invalid."""
    matrix, name = job["spec"]["matrix"], job["metadata"]["name"]
    refuse(_problems(matrix))
    refuse(unknown_placeholders(_without_matrix(job), _values([choices[0] for choices in _choices(matrix)])))
    if len(name) > MAX_MATRIX_NAME:
        raise Invalid([name_too_long(MAX_MATRIX_NAME)])
    if _PLACEHOLDER.search(str(job["spec"].get("queue"))):
        raise Invalid([Problem(("spec", "queue"), "all trials share their queue. Name it, or write a job for each")])
    if _PLACEHOLDER.search(str(job["spec"].get("notify"))):
        raise Invalid([Problem(("spec", "notify"), "all trials share one summary. Name its receivers and events")])
    combinations = _combinations(job)
    hashes = _by_name(name, combinations.keys())
    for own, trial in hashes.items():
        yield trial, _document(job, combinations[trial], own)
    for field in BY_TRIAL:
        entries = job["spec"].get(field)
        if isinstance(entries, dict) and entries:
            known = {form(name, trial) for trial in combinations for form in (short_name, long_name)}
            for stated in entries:
                if stated not in known:
                    message = f"{quoted(stated)} is no trial. {hint(stated, hashes)}"
                    raise Invalid([Problem(("spec", field, stated), message)])


def _by_name(name: str, hashes: Collection[str]) -> dict[str, str]:
    """The hashes by the names of their trials. Trials that would share a name each get their long one."""
    times = Counter(short_name(name, trial) for trial in hashes)
    return {(short_name if times[short_name(name, each)] == 1 else long_name)(name, each): each for each in hashes}


def trial_under(name: str, job: Manifest, trial: str) -> Manifest:
    """The document of the trial with that hash, under the given name."""
    return _document(job, _combinations(job)[trial], name)


def widest_trial(job: Manifest, name: str) -> Manifest:
    """The trial with the longest values and highest numbers, if the matrix had that name. It has the most pods."""
    values = {
        key: max((each[key] for each in choices), key=lambda value: (len(value), value))
        for choices in _choices(job["spec"]["matrix"])
        for key in choices[0]
    }
    return _document(job, values, short_name(name, trial_hash(values)))


def trial_values(job: Manifest) -> dict[str, dict[str, str]]:
    """The values of each trial by its hash, or nothing if the matrix has a mistake."""
    return {} if any(_problems(job["spec"]["matrix"])) else _combinations(job)


def _combinations(job: Manifest) -> dict[str, dict[str, str]]:
    """The values of each trial, by its hash."""
    combinations = map(_values, product(*_choices(job["spec"]["matrix"])))
    return {trial_hash(values): values for values in combinations}


def _choices(matrix: Manifest) -> list[list[dict[str, str]]]:
    """For each key, the values that each of its entries stands for. Those of a map are named like `shape.lr`."""
    return [
        [{key: each} if isinstance(each, str) else {f"{key}.{k}": v for k, v in each.items()} for each in entries]
        for key, entries in matrix.items()
    ]


def _values(chosen: Iterable[Mapping[str, str]]) -> dict[str, str]:
    return {key: value for each in chosen for key, value in each.items()}


def _without_matrix(job: Manifest) -> Manifest:
    return job | {"spec": {key: value for key, value in job["spec"].items() if key not in ("matrix", *BY_TRIAL)}}


def _document(job: Manifest, values: Mapping[str, str], name: str) -> Manifest:
    """The document of one trial: the Job with its placeholders filled, under the trial's name."""
    trial: Manifest = _filled(_without_matrix(job), values, "")
    trial["metadata"]["name"] = name
    for field in BY_TRIAL:
        entries = job["spec"].get(field)
        # Only its own entry, or a long list would be validated for each trial. What is no map stays, to be refused.
        if isinstance(entries, dict) or entries is None:
            entries = {name: entries[name]} if entries and name in entries else {}
        trial["spec"][field] = entries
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
                yield Problem(path, _why_unknown(key, matrix))
        if matrix and _NEARLY_A_PLACEHOLDER.search(_PLACEHOLDER.sub("", value)):
            yield Problem(path, "a placeholder here would not be filled. Write it like ${{ matrix.lr }}")
    elif isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from unknown_placeholders(item, matrix, (*path, step))


def _why_unknown(key: str, known: Collection[str]) -> str:
    """Why a placeholder names no value. The keys of a map are not told: one may be a value that was typed in braces."""
    outer, _, inner = key.partition(".")
    outer_keys = dict.fromkeys(each.partition(".")[0] for each in known)
    if outer not in outer_keys:
        return f"the matrix has no key {quoted(outer)}. {hint(outer, outer_keys) if known else 'Add a matrix'}"
    if outer in known:
        return f"the values of {quoted(outer)} are no maps, so this would not be filled. Remove {quoted('.' + inner)}"
    if inner:
        return f"the maps of {quoted(outer)} have no key {quoted(inner)}. Name one that they have"
    return f"the values of {quoted(outer)} are maps. Name one of their keys, like ${{{{ matrix.{outer}.KEY }}}}"


def without_values(problems: Iterable[Problem], job: Manifest, trial: Manifest) -> Iterator[Problem]:
    """A trial's problems, quoting placeholders: the value that filled one may be an argument or an env value too."""
    typed_at, filled_at = dict(texts_in(job)), dict(texts_in(trial))
    for path, message in problems:
        typed, filled = typed_at.get(path), filled_at.get(path)
        if typed is not None and filled is not None and typed != filled:
            message = message.replace(quoted(filled), quoted(typed)).replace(f'"{filled}"', quoted(typed))
        yield Problem(path, message)


def name_too_long(most: int) -> Problem:
    more = "" if most == MAX_MATRIX_NAME else ", and their pods add more for their host names"
    return Problem(("metadata", "name"), f"trials add {_SUFFIX + 1} characters to the name{more}. Use at most {most}")


def _problems(matrix: object) -> Iterator[Problem]:
    """The mistakes in the matrix itself."""
    if not isinstance(matrix, dict) or not matrix:
        yield Problem(_MATRIX, "matrix must be a map of lists, like {lr: [0.1, 0.01]}")
        return
    for key, values in matrix.items():
        if not _KEY.fullmatch(key):
            yield Problem((*_MATRIX, key), _ONLY_KEY_CHARACTERS)
        elif isinstance(values, list) and any(isinstance(value, dict) for value in values):
            yield from islice(_problems_of_maps(key, values), 1)
        elif not (isinstance(values, list) and values and all(isinstance(value, str) for value in values)):
            yield Problem((*_MATRIX, key), f"{quoted(key)} must be a list of plain values, like [0.1, 0.01]")
        elif len(set(values)) < len(values):
            yield Problem((*_MATRIX, key), f"{quoted(key)} has a value twice. Remove one")
    count = trial_count(matrix)
    if count > MAX_TRIALS:
        amount = f"more than {_COUNTLESS:,}" if count > _COUNTLESS else f"{count:,}"
        yield Problem(_MATRIX, f"the matrix has {amount} combinations, and the limit is {MAX_TRIALS:,}. Split it")


def _problems_of_maps(key: str, entries: list[Any]) -> Iterator[Problem]:
    """The mistakes in a list whose values go together, each set of them in a map."""
    seen = set()
    for index, entry in enumerate(entries):
        path = (*_MATRIX, key, index)
        if not (isinstance(entry, dict) and entry and all(isinstance(value, str) for value in entry.values())):
            yield Problem(
                path, f"each entry of {quoted(key)} must be a map of plain values, like {{lr: 0.1, batch: 32}}"
            )
        elif not all(map(_KEY.fullmatch, entry)):
            yield Problem(path, _ONLY_KEY_CHARACTERS)
        elif entry.keys() != set(entries[0]):
            yield Problem(path, f"this entry of {quoted(key)} has other keys than the first. Give all the same keys")
        elif frozenset(entry.items()) in seen:
            yield Problem(path, f"{quoted(key)} has a value twice. Remove one")
        else:
            seen.add(frozenset(entry.items()))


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
