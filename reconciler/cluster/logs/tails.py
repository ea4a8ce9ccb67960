"""The end of one container's log, held within a size however much of it is read.

Logs come from the kubelet as lines that each begin with their time, in a form that sorts as text.
"""

import re

_TIME = re.compile(rb"\d{4}-\d\d-\d\dT\S{9,30}(?= |$)")
_SHORTEST_LINE = 30
"""A line is no shorter than its time."""
_LAST_FRAMES = 1024
_SLACK = 2**16
"""How far the text may outgrow its size between two cuts, so that a chatty container costs little."""


def without_old_frames(line: bytes) -> bytes:
    """Returns a line without the states of a progress bar that later ones have drawn over.

    A bar is one line that grows for hours, and only its end is ever seen.
    """
    text_begins, cut = line.find(b" ") + 1, line.rfind(b"\r", 0, -_LAST_FRAMES)
    return line[:text_begins] + line[cut:] if cut > text_begins else line


def _time_of(line: bytes) -> bytes:
    """Returns a line's time. The kubelet's own complaints, such as that a container is gone, have none."""
    match = _TIME.match(line)
    return match[0] if match else b""


class Tail:
    """The last lines of a log. One thread may add to it while another reads it."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.is_cut = False
        """Whether lines have been left out for their size."""
        self._text = b""

    @property
    def max_lines(self) -> int:
        """How many lines to ask for, so that a log which has more is sure to fill this."""
        return self.size // _SHORTEST_LINE + 1

    def add(self, piece: bytes) -> None:
        text = self._text + piece
        self._text = self._trimmed(text) if len(text) > self.size + _SLACK else text

    def lines(self) -> list[bytes]:
        """Returns the container's own lines, with no line ends."""
        return [line for line in self._trimmed(self._text).split(b"\n") if _time_of(line)]

    def is_complaint(self) -> bool:
        """True if all that was read is the kubelet's word that it has no log."""
        return bool(self._text) and not self.lines()

    def last_time(self) -> str:
        """Returns the time of the last line, or an empty string if there is none."""
        lines = self.lines()
        return _time_of(lines[-1]).decode(errors="replace") if lines else ""

    def joined(self, later: "Tail") -> "Tail":
        """Returns this log with one that was read from the time of its last line on. The two may overlap."""
        old, new = self.lines(), later.lines()
        # A read that broke off early has less than there is already.
        if not new or (old and _time_of(new[-1]) < _time_of(old[-1])):
            return self
        if later.is_cut:
            return later
        whole, begins = Tail(self.size), _time_of(new[0])
        whole.is_cut = self.is_cut
        whole._text = whole._trimmed(b"\n".join([*(line for line in old if _time_of(line) < begins), *new]))
        return whole

    def _trimmed(self, text: bytes) -> bytes:
        """Returns the last whole lines that fit. Of a last line that is too long alone, the time and the end stay."""
        if len(text) <= self.size:
            return text
        lines = text.split(b"\n")
        kept: list[bytes] = []
        room = self.size
        while lines:
            line = without_old_frames(lines.pop())
            if len(line) >= room:
                self.is_cut = True
                if not any(kept) or room > self.size // 2:
                    time = _time_of(line)
                    kept.append(time + b" " + line[len(line) - room + len(time) + 2 :])
                break
            kept.append(line)
            room -= len(line) + 1
        return b"\n".join(reversed(kept))
