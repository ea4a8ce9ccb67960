"""Tells whether a file's text is an earlier version of it, cut short.

Deleting a file's last lines or its last documents gives the very bytes that a cut there would give, so those count as
edits. Only a cut that no edit is likely to make is reported.
"""

from reconciler.model.diagnostics import Diagnostic, error
from reconciler.specs.yaml.reading import read
from reconciler.specs.yaml.syntax import TextError, decode


def truncation_error(file: str, earlier: bytes, data: bytes) -> Diagnostic | None:
    """An error where `data` breaks off, if it is the start of `earlier` and does not end as an edit would."""
    try:
        whole, kept = decode(earlier), decode(data)
    except TextError:
        return None
    if not kept or whole == kept or not whole.startswith(kept):
        return None
    then, now = read("", earlier), read("", data)
    before, after = [each.value for each in then.documents], [each.value for each in now.documents]
    lost_documents = len(after) < len(before)
    lost_part_of_a_document = after != before[: len(after)]
    rest = whole[len(kept) :]
    ends_within_a_line = not kept.endswith("\n") and "\n" in rest and not rest.startswith("\n")
    lost_its_last_line_end = whole.endswith("\n") and not kept.endswith("\n")
    ends_with_a_key = kept.rstrip().endswith(":")
    # Some tools end every document with `---`. In a file of theirs, that is no sign of a cut.
    ends_at_a_separator = now.ends_at_separator and not then.ends_at_separator
    if lost_part_of_a_document:
        is_cut = lost_documents or ends_within_a_line or lost_its_last_line_end or ends_with_a_key
    else:
        is_cut = lost_documents and (ends_within_a_line or ends_at_a_separator)
    line = kept.rstrip("\n").count("\n") + 1
    message = (
        f"the file is its earlier version cut short at line {line}. "
        "Restore the rest. If it is meant to end here, add a comment as its last line"
    )
    return error(file, line, message) if is_cut else None
