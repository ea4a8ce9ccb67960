"""On a terminal, colours and progress bars look as their program meant, and no other control code gets through."""

import os
import pty
import re
import subprocess
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reconciler.cluster.logs.lines import split_lines
from reconciler.model.views import Line, Writer
from reconciler.reports.log_screen import ERASE_ROW, LogScreen
from tests.commands.logs.test_logs import running, start
from tests.support.site import command, job

WRITER = Writer("ml/train", "worker", "p", "c")
STYLE = re.compile(r"\x1b\[[0-9;:]*m")


def shown(*texts, has_colour=True):
    screen = LogScreen(has_colour=has_colour)
    return "".join(screen.text(Line(WRITER, "1", text), 80) for text in texts)


@pytest.mark.parametrize(
    ("printed", "expected"),
    [
        ("\x1b[1;31mred\x1b[0m plain", "\x1b[1;31mred\x1b[0m plain"),
        ("\x1b[38;5;208mleft on", "\x1b[38;5;208mleft on\x1b[0m"),
        ("10%\r50%\r100%", "100%"),
        ("loading...\rdone", "doneing..."),
        ("loading...\r\x1b[Kdone", "done"),
        ("loading...\x1b[2K\x1b[1Gdone", "done"),
        ("1/9\b\b\b2/9", "2/9"),
        ("\b\b\b\x1b[99Dname stays", "name stays"),
        ("a\tb", "a       b"),
        ("\x1b[2J\x1b[H\x1b[?25l\x1b[Atext\x07", "text"),
        ("\x1b]0;title\x07\x1b]52;c;ZXZpbA==\x1b\\text", "text"),
        ("\x1bPq\x9b2J\u202e", "\\x1bPq\\x9b2J\\u202e"),
    ],
)
def test_a_line_is_shown_as_a_screen_would_end_up(printed, expected):
    assert shown(printed) == f"[p/c] {expected}\n"


def test_a_colour_lasts_into_the_next_line_but_not_into_its_name():
    assert shown("\x1b[32ma", "b\x1b[m", "c") == "[p/c] \x1b[32ma\x1b[0m\n[p/c] \x1b[32mb\x1b[0m\n[p/c] c\n"
    assert shown("\x1b[32ma", has_colour=False) == "[p/c] a\n"


@given(st.lists(st.sampled_from([*"\x1b\x1b[[]0123;?:mKGDAJP\\\r\b\t\x07\x9b\x00 x", "\x1b[", "\x1b[31m"])))
def test_no_code_but_a_style_gets_through(parts):
    text = shown("".join(parts))
    assert text.startswith("[p/c] ")
    assert STYLE.sub("", text).removesuffix("\n").isprintable()


def test_a_bar_that_has_grown_for_hours_keeps_its_end_and_never_wraps():
    frames = [f"\r{'#' * 60} {step}/9999".encode() for step in range(10_000)]
    pieces = [b"2027-01-05T09:00:00Z ", *(b"".join(frames[at : at + 500]) for at in range(0, 10_000, 500)), b"\n"]
    *_, moving, last = split_lines(WRITER, pieces, is_growing=True)
    screen = LogScreen(has_colour=True)
    assert screen.text(moving, 74) == f"{'#' * 60} 9999/9999"
    assert screen.text(moving, 11) == f"{ERASE_ROW}{'#' * 10}"
    assert screen.text(last, 74) == f"{ERASE_ROW}[p/c] {'#' * 60} 9999/9999\n"


def test_following_shows_a_bar_as_it_moves(site, prints):
    prints.streams = True
    start(site, job("train"))
    (pod,) = running(site, 1)
    ours, theirs = pty.openpty()
    arguments, seen = command("logs", "train", "--follow", "--kubeconfig", site.kubeconfig), b""
    with subprocess.Popen(arguments, stdout=theirs) as process, os.fdopen(ours, "rb", buffering=0) as terminal:
        try:
            os.close(theirs)
            for frame in ("\r10%", "\r50%"):
                prints(pod, frame, end="")
                while not seen.endswith(frame[1:].encode()):
                    seen += terminal.read(4096)
            prints(pod, "\r\x1b[32m100%\x1b[0m\x1b[2J")
            site.finish("train")
            with suppress(OSError):
                while piece := terminal.read(4096):
                    seen += piece
            assert process.wait(30) == 0
        finally:
            process.kill()
    rows = [row.removeprefix(f"[{pod}/main] ") for row in seen.decode().split(ERASE_ROW)]
    assert rows == ["10%", "50%", "\x1b[32m100%\x1b[0m\r\n"]
