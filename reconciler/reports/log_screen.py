"""Logs for a terminal: colours and progress bars look as their program meant, and no other control code gets through.

Each line is played on a screen of one row, and what is left on that is printed. So a program can neither move the real
cursor nor draw over the name in front of its line, and only the codes for colours and styles are passed on.
"""

import re

from rich.cells import cell_len

from reconciler.model.views import Line, Writer
from reconciler.reports.escaping import log_line
from reconciler.reports.text import plain

ERASE_ROW = "\r\x1b[K"
_RESET = "\x1b[0m"
_CODE = re.compile(
    r"(?P<style>\x1b\[[0-9;:]{0,64}m)"
    r"|\x1b\[(?P<erase>[012]?)K"
    r"|\x1b\[(?P<steps>\d{0,3})(?P<move>[DG])"
    # Any other whole sequence, and the bell, are left out. What remains of a broken one is escaped.
    r"|\x1b\[[0-?]{0,64}[ -/]{0,4}[@-~]|\x1b\][^\x07\x1b]{0,2048}(?:\x07|\x1b\\)|\x1b[()][0-~]|\x1b[78]|\x07"
    r"|[\r\x08\t]"
)
_UNFINISHED_CODE = re.compile(r"\x1b(\[[0-?]*)?$")
_RESETS = re.compile(r"\x1b\[0*[;m]")
_MAX_STYLES = 16
_TAB = 8

_Style = tuple[str, ...]
"""The codes that have been in force since the last reset, oldest first."""


class _Row:
    """One row of a screen, with no right edge."""

    def __init__(self, style: _Style) -> None:
        self.style = style
        self.cells: list[tuple[str, _Style]] = []
        self._column = 0

    def play(self, text: str) -> None:
        end = 0
        for code in _CODE.finditer(text):
            self._write(text[end : code.start()])
            self._obey(code)
            end = code.end()
        self._write(text[end:])

    def _write(self, text: str) -> None:
        if text:
            cells = [(character, self.style) for character in plain(text)]
            self.cells += [(" ", ())] * (self._column - len(self.cells))
            self.cells[self._column : self._column + len(cells)] = cells
            self._column += len(cells)

    def _obey(self, code: re.Match[str]) -> None:
        if style := code["style"]:
            earlier = () if _RESETS.match(style) else tuple(each for each in self.style if each != style)
            self.style = () if style in (_RESET, "\x1b[m") else (*earlier, style)[-_MAX_STYLES:]
        elif code["erase"] == "1":
            self.cells[: self._column + 1] = [(" ", ())] * min(self._column + 1, len(self.cells))
        elif code["erase"] is not None:
            del self.cells[0 if code["erase"] == "2" else self._column :]
        elif code["move"]:
            steps = max(1, int(code["steps"] or 1))
            self._column = steps - 1 if code["move"] == "G" else max(0, self._column - steps)
        elif code[0] == "\r":
            self._column = 0
        elif code[0] == "\b":
            self._column = max(0, self._column - 1)
        elif code[0] == "\t":
            self._column += _TAB - self._column % _TAB


class LogScreen:
    """Turns lines into what is written to a terminal. A style lasts into a container's next line, as it would there."""

    def __init__(self, *, has_colour: bool) -> None:
        self._has_colour = has_colour
        self._styles: dict[Writer, _Style] = {}
        self._is_drawn = False
        """Whether an unfinished line stands on the cursor's row."""

    def text(self, line: Line, width: int) -> str:
        """What to write for a line. An unfinished one gets no line break, and is drawn over by whatever comes next.

        It is also cut to the terminal's `width`, since a line that wraps cannot be drawn over.
        """
        name = plain(f"[{line.writer.pod}/{line.writer.container}] ")
        row = _Row(self._styles.get(line.writer, ()))
        row.play(_UNFINISHED_CODE.sub("", line.text) if line.is_unfinished else line.text)
        cells = [*((character, ()) for character in name), *row.cells]
        before, self._is_drawn = self.cleared(), line.is_unfinished
        if line.is_unfinished:
            return before + self._painted(_fitted(cells, len(name), width - 1))
        self._styles[line.writer] = row.style
        return f"{before}{self._painted(cells)}\n"

    def cleared(self) -> str:
        """What to write before anything else is printed."""
        was_drawn, self._is_drawn = self._is_drawn, False
        return ERASE_ROW if was_drawn else ""

    def _painted(self, cells: list[tuple[str, _Style]]) -> str:
        parts: list[str] = []
        current: _Style = ()
        for character, style in cells:
            if self._has_colour and style != current:
                parts += (_RESET, *style) if current else style
                current = style
            parts.append(character)
        return log_line("".join(parts) + (_RESET if current else ""))


def _fitted(cells: list[tuple[str, _Style]], name_length: int, width: int) -> list[tuple[str, _Style]]:
    """The cells that fit in a width. The name goes first, since the numbers of a progress bar are at its end."""
    if cell_len("".join(character for character, _ in cells)) > width:
        cells = cells[name_length:]
    used = 0
    for index, (character, _) in enumerate(cells):
        used += cell_len(character)
        if used > width:
            return cells[:index]
    return cells
