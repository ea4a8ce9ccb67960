"""A job's matrix values and its result, as `status` and `explain` show them side by side."""

from collections.abc import Mapping, Sequence
from typing import Any

from reconciler.model.records import Record
from reconciler.model.results import describe_result
from reconciler.reports.text import table

MOST_RESULTS = 100
"""Up to this many trials with a result each get a line, unless an order is asked for. Then all do."""
_LONGEST_VALUE = 40
_ONLY_IF_FILLED = ("VALUES", "RESULT", "LIKELY START")


def values_text(values: Mapping[str, str]) -> str:
    """The values in a line, such as `lr=0.1, seed=2`. A long one is cut."""
    cut = (text if len(text) <= _LONGEST_VALUE else f"{text[: _LONGEST_VALUE - 1]}…" for text in values.values())
    return ", ".join(f"{key}={text}" for key, text in zip(values, cut, strict=True))


def result_text(record: Record | None) -> str:
    """The job's numbers, and why something was left out of them."""
    if record is None:
        return ""
    note = f"(left out: {record.result_note})" if record.result_note else ""
    return " ".join(filter(None, (describe_result(record.result), note)))


def trial_json(values: Mapping[str, str] | None, record: Record | None) -> dict[str, Any]:
    return {
        "values": dict(values) if values else None,
        "result": dict(record.result) if record and record.result else None,
        "resultNote": (record and record.result_note) or None,
    }


def table_of_columns(columns: Mapping[str, Sequence[str]]) -> list[str]:
    """A table of these columns by heading, without those for values, results and likely starts if they are empty."""
    shown = {heading: cells for heading, cells in columns.items() if heading not in _ONLY_IF_FILLED or any(cells)}
    return table(list(shown), zip(*shown.values(), strict=True))
