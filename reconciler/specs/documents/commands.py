"""Commands that are valid, and all but surely not what was meant. They would fail only once their job has waited."""

from collections.abc import Iterator

from reconciler.model.objects import Manifest, dig
from reconciler.specs.problems import Problem

_OPENING_QUOTES = ("\u201c", "\u2018", "\u201e")


def doubtful_commands(job: Manifest) -> Iterator[Problem]:
    tasks = dig(job, "spec", "tasks")
    for index, task in enumerate(tasks if isinstance(tasks, list) else ()):
        for key in ("command", "args"):
            words, path = dig(task, key), ("spec", "tasks", index, key)
            if not (isinstance(words, list) and words):
                continue
            if any(str(word).startswith(_OPENING_QUOTES) for word in words):
                yield Problem(path, f"{key} has curly quotes, which reach the program as they are. Type plain ones")
            elif key == "command" and " " in str(words[0]).strip():
                advice = "Write it like [python, train.py], or [sh, -c, LINE]"
                yield Problem(path, f"no shell splits a command, so its first item is taken for one file. {advice}")
