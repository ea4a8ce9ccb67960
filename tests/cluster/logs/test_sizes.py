"""What is kept of a log stays within its size, and a queue's logs within their room."""

import random

import orjson
from hypothesis import given
from hypothesis import strategies as st

from reconciler.cluster.logs.kept import MAX_POD_BYTES, KeptLog, packed
from reconciler.cluster.logs.store import without_room
from reconciler.cluster.logs.tails import Tail
from reconciler.model.queues import KEPT_LOG_BYTES

MIB = 2**20


def timed(texts):
    return [b"2027-01-05T09:00:00.%09dZ %s" % (number, text) for number, text in enumerate(texts)]


def tail_of(lines, size=1000, piece=4096):
    tail, data = Tail(size), b"".join(line + b"\n" for line in lines)
    for at in range(0, len(data), piece):
        tail.add(data[at : at + piece])
    return tail


@given(st.lists(st.sampled_from([0, 5, 80, 400, 70_000]), min_size=1, max_size=30), st.sampled_from([977, 2**16]))
def test_a_tail_is_the_end_of_its_log_and_says_if_that_is_not_all(lengths, piece):
    lines = timed([b"x" * length + b"." for length in lengths])
    tail = tail_of(lines, piece=piece)
    first, *rest = kept = tail.lines()
    assert sum(map(len, kept)) <= 1000
    assert rest == lines[len(lines) - len(rest) :]
    whole = lines[-len(kept)]
    assert whole.startswith(first[:31]) and whole.endswith(first[31:])
    assert tail.is_cut == (kept != lines)


def test_a_progress_bar_does_not_crowd_out_the_lines_before_it():
    bar = b"".join(b"\rstep %d" % step for step in range(100_000))
    first, last = tail_of(timed([b"loss 0.3", bar]), size=4096).lines()
    assert first.endswith(b"loss 0.3")
    assert last.endswith(b"\rstep 99999")


def test_reads_that_overlap_or_break_off_repeat_and_lose_nothing():
    lines = timed([b"a", b"b", b"c", b"d"])
    earlier = tail_of([*lines[:2], lines[2][:-1]])
    assert earlier.joined(tail_of(lines[1:])).lines() == lines
    assert tail_of(lines).joined(tail_of(lines[1:2])).lines() == lines
    assert tail_of(lines).joined(tail_of([b"unable to retrieve container logs"])).lines() == lines


def log(job, ended, size=MIB, parent=""):
    return KeptLog(job, 1, 1, "a", "pod", "uid", parent=parent, ended=ended, size=size, name=f"{job}-{ended}")


def test_the_oldest_logs_go_first():
    logs = [log(f"ml/job-{number}", number) for number in range(KEPT_LOG_BYTES // MIB + 2)]
    assert {each.ended for each in without_room(logs, logs[-1].family)} == {0, 1}


def test_a_huge_sweep_pushes_out_its_own_logs_and_not_all_the_others():
    kept = others = [log(f"ml/job-{number}", number) for number in range(8)]
    for number in range(100, 200):
        kept = [*kept, log(f"ml/sweep-{number}", number, parent="ml/sweep")]
        surplus = without_room(kept, "ml/sweep")
        kept = [each for each in kept if each not in surplus]
    assert kept[:8] == others
    assert [each.ended for each in kept[8:]] == list(range(192, 200))


def test_the_largest_log_fits_in_one_object_even_if_it_does_not_compress():
    kept, manifest = packed(log("ml/job", 0), {"main": random.Random(0).randbytes(MAX_POD_BYTES)}, "owner", 0)
    assert len(orjson.dumps(manifest)) <= kept.size < MIB
