"""The file of learnt run times on the status branch. Only estimates depend on it, so no damage to it is an error."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice

from reconciler.git.plumbing.objects import Objects
from reconciler.model.ended_attempts import new_run_times
from reconciler.model.errors import BadRecords
from reconciler.model.records import Record
from reconciler.model.run_times import RunTimes
from reconciler.model.stored import dump, load

RUN_TIMES_FILE = "run-times.json"
MAX_SAMPLED = 500
"""How many finished records are read in place of the file, on a branch that an earlier release wrote."""


def run_times_text(known: RunTimes) -> bytes:
    """The file's content. It has one attempt to a line, so that a commit's difference is short."""
    rows = ",\n".join(map(json.dumps, dump(known).get("attempts", ())))
    return f'{{"attempts": [\n{rows}\n]}}\n'.encode()


def read_run_times(objects: Objects, commit: str, finished: Callable[[str], Iterator[Record]]) -> RunTimes:
    """What a commit holds. If the file is missing or damaged, it is learnt from a sample of the `finished` records."""
    with suppress(ValueError, RecursionError):
        return RunTimes().after(load(RunTimes, json.loads(objects.file(commit, RUN_TIMES_FILE) or b"")).attempts)
    sample: list[Record] = []
    with suppress(BadRecords):
        # They come in the order of a hash of their names, so the first few are an even sample.
        sample.extend(islice(finished(commit), MAX_SAMPLED))
    return RunTimes().after(new_run_times((None, record) for record in sample))
