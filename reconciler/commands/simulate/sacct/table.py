"""The output of `sacct` as a table: a header that names the columns, in any order, and rows with any separator."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from reconciler.commands.simulate.trace_lines import Line
from reconciler.model.errors import ReconcilerError

Cells = Mapping[str, str]
"""The text of one row by the name of each known column that the header has."""

_NEEDED = {
    "ids": ("JobID", "JobIDRaw"),
    "submit times": ("Submit",),
    "run times": ("ElapsedRaw", "Elapsed", "End"),
    "sizes": ("AllocTRES", "ReqTRES", "AllocCPUS", "NCPUS", "ReqCPUS"),
}
"""A header must have one column for each of these."""
_OPTIONAL = ("Account", "Cluster", "Eligible", "NNodes", "Partition", "Start", "State", "Timelimit", "TimelimitRaw")
_COLUMNS = {name.lower(): name for names in (*_NEEDED.values(), _OPTIONAL, ("User",)) for name in names}

_MAY_BE_HEADER = re.compile(r"jobid|submit", re.IGNORECASE)
_NOTE = re.compile(r"#|[^|;,\t]*\bsacct +-")
"""A comment, or the command that made an export, whose list of fields would pass for a header."""
_ROW = re.compile(r'"?[0-9][\w.+\[\]%-]*"?[|;,\t ].*[0-9]{4}-[0-9]{2}-[0-9]{2}T|[0-9][^|]*(\|[^|]*){4}')
"""What is taken for a job's row, and not for a title, where no header has come yet."""
_FEWEST_COLUMNS = 3


def is_sacct(first_lines: Iterable[Line]) -> bool:
    """Whether a trace that starts with these lines is the output of `sacct`. In SWF, a comment starts with `;`."""
    texts = (text for _, text in first_lines if not text.lstrip().startswith(";"))
    return any(_Header.of(text) or _ROW.match(text.strip()) for text in texts)


def rows(path: Path, lines: Iterable[Line]) -> Iterator[tuple[int, Cells]]:
    """Each row with the number of its line. A header may come again, as it does where exports were joined."""
    header = None
    for number, text in lines:
        try:
            if not text.strip(' \t|,;"\u00a0') or (_NOTE.match(text) and not (header and header.fits(text))):
                continue
            if found := _Header.of(text):
                found.check()
                header = found
            elif header and not text.strip("- "):
                header.underline(text)
            elif header:
                yield number, header.cells(text)
            elif _ROW.match(text.strip()):
                raise ValueError("no line above this row names the columns. Run sacct without --noheader")
        except (ValueError, csv.Error) as error:
            raise ReconcilerError(f"{path}:{number}: {error}.") from None


class _Header:
    """Cuts rows into cells in the way that one header line shows."""

    def __init__(self, text: str) -> None:
        gaps = Counter(gap.strip(' "\u00a0') for gap in re.findall(r"\W+", text.strip()))
        self._separator = next((gap for gap, _ in gaps.most_common() if gap), None)
        """None stands for spaces."""
        self._spans: list[tuple[int, int]] = []
        """Where each column is, if the rows are padded to fixed widths."""
        self._width = 0
        names = self._split(text)
        self._width = len(names)
        known = ((_COLUMNS.get(name.strip().lower()), index) for index, name in enumerate(names))
        self._columns = {name: index for name, index in known if name}

    @classmethod
    def of(cls, text: str) -> "_Header | None":
        """The header that a line is, or None if it is none."""
        if not _MAY_BE_HEADER.search(text):
            return None
        header = cls(text)
        return header if len(header._columns) >= _FEWEST_COLUMNS else None

    def check(self) -> None:
        """Raise ValueError if a column is missing that a replay needs."""
        for what, names in _NEEDED.items():
            if self._columns.keys().isdisjoint(names):
                raise ValueError(f"no column has the jobs' {what}. Add {names[0]} to the --format of sacct")
        if self._columns.keys().isdisjoint(("ElapsedRaw", "Elapsed", "Start")):
            raise ValueError("no column has the jobs' run times. Add ElapsedRaw to the --format of sacct")

    def underline(self, text: str) -> None:
        """Take the widths of the columns from the dashes that `sacct` prints without `--parsable2`."""
        if self._separator is None:
            self._spans = [dashes.span() for dashes in re.finditer("-+", text)]

    def fits(self, text: str) -> bool:
        """Whether a line has as many fields as a row. A job's name may look like a comment."""
        return len(self._split(text)) == self._width

    def cells(self, text: str) -> Cells:
        values = self._cut(text) if self._spans else self._split(text)
        if len(values) > self._width:
            raise ValueError(
                f"this row has {len(values)} fields, and the header has {self._width}, so a value holds the separator. "
                "Run sacct with --parsable2, no --delimiter, and no free text such as JobName"
            )
        if len(values) < self._width:
            raise ValueError(
                f"this line has {len(values)} of the header's {self._width} fields. Remove it, or export it again"
            )
        cells = {name: values[index].strip() for name, index in self._columns.items()}
        # A state is told by its first word, and `CANCELLED by 1000` never fits the usual width.
        if self._spans and (cut := [name for name, cell in cells.items() if cell.endswith("+") and name != "State"]):
            raise ValueError(f"sacct has cut the {cut[0]} short. Run it with --parsable2")
        return cells

    def _cut(self, text: str) -> Sequence[str]:
        if any(text[end : end + 1].strip() for _, end in self._spans):
            raise ValueError("this line does not keep to the header's columns. Run sacct with --parsable2")
        return [text[start:end] for start, end in self._spans]

    def _split(self, text: str) -> Sequence[str]:
        """A spreadsheet quotes values. `sacct` does not, so its rows may have a quote that is only text."""
        values = text.split(self._separator)
        if '"' in text and self._separator and len(self._separator) == 1:
            unquoted = next(csv.reader([text], delimiter=self._separator, skipinitialspace=True))
            return unquoted if self._width in (0, len(unquoted)) else values
        return values
