"""Replaying the output of Slurm's `sacct`."""

import csv
import gzip
import io
import json
import os
from datetime import UTC, datetime

import pytest

from reconciler.specs.fields import API_VERSION
from tests.support.site import call

ZERO = 1_767_225_600
COLUMNS = (
    "JobID User Account Partition Submit Eligible Start End ElapsedRaw TimelimitRaw NNodes ReqTRES AllocTRES State"
)
HEADER = COLUMNS.replace(" ", "|")


def at(seconds):
    return datetime.fromtimestamp(ZERO + seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S")


def row(job_id, submit, start, seconds, gpus=8, nodes=1, **cells):
    tres = f"billing=8,cpu={2 * nodes},gres/gpu:a100={gpus},gres/gpu={gpus},gres/gpumem=80G,mem={nodes}G,node={nodes}"
    values = (job_id, "first", "vision", "gpu", at(submit), at(submit), at(start), at(start + seconds), seconds, 60)
    whole = dict(zip(COLUMNS.split(), (*values, nodes, "cpu=1,node=1", tres, "COMPLETED"), strict=True))
    return "|".join(map(str, (whole | cells).values()))


CLEAN = [HEADER, row(9, 0, 0, 600), row(10, 0, 600, 300, State="CANCELLED by 1000"), row("11_2", 5, 900, 60, 4)]
NEVER = {"Start": "None", "AllocTRES": ""}


@pytest.fixture
def replay(tmp_path):
    """Replays these lines or bytes. `queues` makes a repository, and `nodes` a state with these labels on each node."""

    def run(content, *flags, queues=None, nodes=None, more=(), gpu="nvidia.com/gpu"):
        (path := tmp_path / "jobs.txt").write_bytes(content if isinstance(content, bytes) else saved(content))
        if queues:
            (tmp_path / "specs").mkdir(exist_ok=True)
            documents = [document("Queue", name, spec) for name, spec in queues.items()]
            (tmp_path / "specs/all.yaml").write_text("\n---\n".join(map(json.dumps, (*documents, *more))))
            flags = (tmp_path / "specs", *flags)
        if nodes:
            items = [node(f"n{number}", labels, gpu) for number, labels in enumerate(nodes)]
            (tmp_path / "state.json").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
            flags = (*flags, "--state", tmp_path / "state.json")
        return call("simulate", "--trace", path, "--format", "json", *flags)

    return run


def document(kind, name, spec):
    return {"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec}


def node(name, labels, gpu):
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels},
        "spec": {"taints": [{"key": gpu, "effect": "NoSchedule"}]},
        "status": {
            "allocatable": {"cpu": "32", "memory": "256Gi", "pods": "110", gpu: "8"},
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    }


def saved(lines, end="\n", encoding="utf-8"):
    return end.join([*lines, ""]).encode(encoding)


def spans(result):
    return {job["id"]: [(each["start"], each["end"]) for each in job["attempts"]] for job in result.json["jobs"]}


def as_csv(**dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(line.split("|") for line in CLEAN)
    return text.getvalue().encode()


def padded(widths=(12, 9, 10, 10, 19, 19, 19, 19, 10, 12, 8, 20, 90, 10)):
    """The table as `sacct` prints it without --parsable2."""
    lines = [line.split("|") for line in CLEAN]
    lines.insert(1, ["-" * width for width in widths])
    fitted = (zip(cells, widths, strict=True) for cells in lines)
    return ["".join(f"{c if len(c) <= w else c[: w - 1] + '+':>{w}} " for c, w in cells) for cells in fitted]


def test_alone_an_export_plays_in_one_pool_as_large_as_its_peak(replay):
    result = replay(CLEAN)
    assert spans(result) == {"trace/9": [(0, 600)], "trace/10": [(600, 900)], "trace/11_2": [(900, 960)]}
    assert [job["phase"] for job in result.json["jobs"]] == ["Succeeded", "Terminated", "Succeeded"]
    assert (result.status, result.json["start"]) == (0, "2026-01-01T00:00:00Z")
    assert "2 cpu, 1Gi memory, 8 nvidia.com/gpu" in result.out


FORMS = {
    "BOM and CRLF": saved(CLEAN, "\r\n", "utf-8-sig"),
    "gzipped UTF-16": gzip.compress(saved(CLEAN, encoding="utf-16")),
    "titles": ["Jobs of 2026", f"$ sacct -P -o {COLUMNS.replace(' ', ',')}", "", *CLEAN, "|||"],
    "--parsable": [f"{line}|" for line in CLEAN],
    **{f"--delimiter={each!r}": [line.replace("|", each) for line in CLEAN] for each in (";", "\t", "^|^", " | ")},
    "CSV": as_csv(),
    "all quoted": as_csv(delimiter=";", quoting=csv.QUOTE_ALL),
    "fixed widths": padded(),
    "any order": ["|".join(line.split("|")[::-1]) for line in (HEADER.lower(), *CLEAN[:0:-1])],
    "a quote in a name": [f"JobName|{HEADER}", *(f'"submit|{line}' for line in CLEAN[1:])],
    "comments": [f"JobName|{HEADER}", "# January", *(f"#1|{line}" for line in CLEAN[1:])],
    "steps": [*CLEAN, *(row(step, 0, 0, 600, TimelimitRaw="") for step in ("9.batch", "9.0", "11_2.extern"))],
    "joined": [HEADER, row(9, 0, 0, 70, State="RUNNING"), row(10, 0, 0, 0, State="PENDING", **NEVER), *CLEAN, *CLEAN],
    "epoch": [HEADER, row(9, 0, 0, 600, Submit=ZERO), *CLEAN[2:]],
    "start and end": [HEADER.replace("ElapsedRaw", "Other"), *CLEAN[1:]],
}


@pytest.mark.parametrize("form", FORMS)
def test_an_export_gives_the_same_result_in_any_form(replay, form):
    assert replay(FORMS[form]).json == replay(CLEAN).json


def test_an_export_may_come_through_a_pipe(replay):
    reading, writing = os.pipe()
    os.write(writing, saved(CLEAN))
    os.close(writing)
    result = call("simulate", "--trace", f"/dev/fd/{reading}", "--format", "json")
    os.close(reading)
    assert spans(result) == spans(replay(CLEAN))


def test_jobs_with_no_known_run_time_are_counted_and_change_nothing(replay):
    result = replay(
        [
            *CLEAN,
            row("12_[1-9%2]", -50, 0, 0, State="PENDING", Eligible="Unknown", TimelimitRaw="Partition_Limit", **NEVER),
            row(13, -50, 0, 0, State="CANCELLED by 0", **NEVER),
            row(14, -50, 0, 99, State="RUNNING", End="Unknown"),
        ]
    )
    assert (spans(result), result.json["summary"]["skippedRows"]) == (spans(replay(CLEAN)), 3)
    assert "jobs that still ran are left out, since their run times are not known: 14" in result.out


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (row(1, 0, 0, 9, State="DONE"), 'State "DONE" is unknown'),
        (row(1, 0, 0, 9, Submit="01/02/2026 10:00"), "is not a time like"),
        (row(1, 0, 0, 9, Submit="Unknown"), "no Submit time"),
        (row(1, 0, 0, 9, ElapsedRaw="3.600"), "not a whole number"),
        (row(1, 0, 0, 9, ElapsedRaw=10**9), "more than 10 years"),
        (row(1, 0, 0, 9, AllocTRES="cpu=many"), 'has "cpu=many"'),
        (row(1, 0, 0, 9, AllocTRES="node=1"), "no CPU or GPU"),
        (row(1, 0, 0, 9, nodes=10**6), "more than 100,000 nodes"),
        (row(1, 0, 0, 9, User="a|b"), "holds the separator"),
        (row("Total", 0, 0, 9), 'job id "Total"'),
        (row(1, 0, 0, 9)[:30], "of the header's 14 fields"),
        (row(9, 0, 300, 300), "same Submit, in line 2"),
        (HEADER.replace("Submit", "Other"), "Add Submit"),
    ],
)
def test_what_cannot_be_read_is_named_by_its_line(replay, line, cause):
    result = replay([*CLEAN, line])
    assert (result.status, "jobs.txt:5: " in result.err, cause in result.err) == (1, True, True)


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (CLEAN[1:], ":1: no line above this row names the columns"),
        ([line.replace("|", ",") for line in CLEAN], ":2: this row has 21 fields"),
        (padded((*[19] * 13, 10)), ":3: sacct has cut the AllocTRES short"),
        ([HEADER], ":1: no job has run and ended"),
    ],
)
def test_an_export_with_the_wrong_flags_is_told_the_right_ones(replay, lines, cause):
    assert cause in replay(lines).err


def test_limits_are_in_minutes_and_durations_may_have_days(replay):
    raw = [HEADER, row(1, 0, 0, 90_000, TimelimitRaw="UNLIMITED"), row(2, 0, 0, 3620, State="TIMEOUT")]
    clock = [
        HEADER.replace("Raw", ""),
        row(1, 0, 0, 90_000, ElapsedRaw="1-01:00:00", TimelimitRaw="UNLIMITED"),
        row(2, 0, 0, 3620, State="TIMEOUT", ElapsedRaw="01:00:20", TimelimitRaw="01:00:00"),
    ]
    assert spans(replay(raw)) == spans(replay(clock)) == {"trace/1": [(0, 90_000)], "trace/2": [(0, 3600)]}


@pytest.mark.parametrize(
    ("state", "expected"),
    [
        ("NODE_FAIL", {"trace/1": [(40, 140), (140, 440)]}),
        ("PREEMPTED", {"trace/1": [(40, 340)]}),
        ("RESIZING", {"trace/1": [(40, 440)]}),
        ("COMPLETED", {"trace/1": [(40, 140)], "trace/1#2": [(500, 800)]}),
    ],
)
def test_rows_with_one_id_are_one_job_unless_it_had_ended(replay, state, expected):
    assert spans(replay([HEADER, row(1, 0, 50, 100, State=state, Eligible=at(40)), row(1, 500, 500, 300)])) == expected


def test_a_guarantee_of_the_repository_evicts_a_borrower_from_the_nodes_of_the_state(replay):
    lines = [HEADER, row(1, 0, 0, 1000, 15, 2, Account="Speech_Lab"), row(2, 100, 1000, 200, Account="other")]
    result = replay(lines, queues={"speech-lab": {}, "gpu": {"min": {"nvidia.com/gpu": 8}}}, nodes=[{}, {}])
    assert spans(result) == {"speech-lab/1": [(0, 100), (300, 1300)], "gpu/2": [(100, 300)]}
    assert result.json["jobs"][0]["attempts"][0]["nodes"] == ["n0", "n1"]
    assert result.json["summary"]["utilization"]["nvidia.com/gpu"] == round((15 * 1100 + 8 * 200) / (16 * 1300), 4)


def test_a_state_alone_gives_one_queue_on_its_own_kind_of_gpu(replay):
    result = replay(CLEAN, nodes=[{}, {}], gpu="amd.com/gpu")
    assert spans(result) == {"trace/9": [(0, 600)], "trace/10": [(0, 300)], "trace/11_2": [(300, 360)]}


def test_a_type_of_gpu_that_was_asked_for_picks_the_flavor_of_that_name(replay):
    lines = [HEADER, row(1, 0, 0, 9, 1), row(2, 0, 0, 9, 1, ReqTRES="cpu=1,gres/gpu:a100=1")]
    site = {
        "queues": {"vision": {"flavors": [{"name": "h100"}, {"name": "a100"}]}},
        "more": [document("Flavor", name, {"nodeSelector": {"type": name}}) for name in ("h100", "a100")],
    }
    jobs = replay(lines, nodes=[{"type": "a100"}, {"type": "h100"}], **site).json["jobs"]
    assert [job["attempts"][0]["flavor"] for job in jobs] == ["h100", "a100"]
    assert "Add --state" in replay(lines, **site).err


def test_an_account_with_no_queue_is_an_error_until_a_rule_gives_it_one(replay):
    lines, queues = [*CLEAN, row(20, 0, 0, 9, Account="physics")], {"vision": {}, "rest": {}}
    result = replay(lines, queues=queues)
    [found] = (each for each in result.json["diagnostics"] if each["severity"] == "error")
    assert (result.status, found["line"], len(spans(result))) == (1, 5, 3)
    assert 'account "physics" or partition "gpu", which leaves out 1 job' in found["message"]
    assert "jobs.txt:2: no job has a queue" in replay(lines, queues={"rest": {}}).err
    for rule, expected in (("*=rest", ["rest", "vision", "vision", "vision"]), ("gpu=rest", ["rest"] * 4)):
        assert (
            sorted(job["queue"] for job in replay(lines, "--queue-for", rule, queues=queues).json["jobs"]) == expected
        )


@pytest.mark.parametrize("flags", [("--queue-for", "a"), ("--queue-for", "a=missing"), ("--sort-policy", "fifo")])
def test_flags_that_do_not_fit_the_repository_are_refused(replay, flags):
    assert replay(CLEAN, *flags, queues={"vision": {}}).status == 2
