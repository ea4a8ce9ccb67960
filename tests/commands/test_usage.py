"""`usage`, from a status branch alone."""

import csv

import pytest

from reconciler.model.times import HOUR, format_instant, parse_instant
from reconciler.reports.status.usage import Subtotal, Usage, usage_csv
from tests.support.repos import Remote
from tests.support.site import GPU, call, job, queue
from tests.support.world import node, write_state


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("RECONCILER_CACHE", str(tmp_path / "reader"))


def hours(world, *flags):
    done = call("usage", "--repo", world.remote.url, "--format", "json", *flags)
    return {row["key"]: row["resourceHours"][GPU] for row in done.json["rows"]}


def test_usage_agrees_with_arithmetic_over_a_month_boundary_an_eviction_and_a_retry(world):
    """`borrower` holds 16 GPUs from 20:00 to 23:00, and for 5 hours after `owner` has held 4 for 2 hours, twice."""
    world.clock.now = parse_instant("2027-01-31T20:00")
    task = {"image": "train:1", "replicas": 2, "resources": {GPU: 8}}
    world.queue("a", min=8).queue("b").waiting("b", "borrower", runtime="5h", tasks=[task], framework="pytorch")
    world.files["borrower.yaml"]["metadata"]["labels"] = {"project": "atlas"}
    world.advance(3 * HOUR).waiting("a", "owner", gpus=4, runtime="2h", fails=True, retries=1).advance(24 * HOUR)
    assert [attempt.evicted_by for attempt in world.record("borrower").attempts] == ["ml/owner", ""]
    assert hours(world, "--month", "2027-01") == {"a": 4 * 1, "b": 16 * 3}
    assert hours(world, "--since", "2027-02", "--until", "2027-03", "--by", "job") == {
        "ml/owner": 4 * (1 + 2),
        "ml/borrower": 16 * 5,
    }
    assert hours(world, "--month", "2027-01", "--by", "namespace") == {"ml": 4 * 1 + 16 * 3}
    assert hours(world, "--until", "2028-01", "--by", "label:project") == {None: 16, "atlas": 128}
    spent = {name: queue.past.spent["month"].amounts[GPU] for name, queue in world.reader().records().queues.items()}
    assert spent == {"a": 12_000 * HOUR, "b": 80_000 * HOUR}
    table = call("usage", "--repo", world.remote.url, "--month", "2027-01").out
    assert table.splitlines()[3].split() == ["(total)", "2", "52.00"]


def test_a_running_attempt_counts_up_to_now(world, monkeypatch):
    now = world.queue("a").running("a", gpus=2).clock.now + HOUR
    monkeypatch.setattr("reconciler.commands.usage.wall_clock", lambda: now)
    result = call("usage", "--repo", world.remote.url, "--until", format_instant(now + HOUR), "--format", "json")
    assert result.json["rows"] == [{"key": "a", "attempts": 1, "resourceHours": {GPU: 2}}]


@pytest.mark.parametrize("author", ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1", "\r=1", 'a",=1', "a\n=1"])
def test_no_csv_cell_is_a_formula(author):
    used = Subtotal((author, author), 1, {GPU: 1_000 * HOUR}, None, 1, {})
    _, row = csv.reader(usage_csv(Usage(0, 1, ("author", "user"), [used], used)).splitlines())
    assert row[0] == row[1] and row[0][0] not in "=+-@ \t\r"
    assert row[2:] == ["1", "1.0"]


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        ("--since 2026-13", "Write it like"),
        ("--since 2026-11 --until 2026-11", "use --month"),
        ("--month 2026-11 --since 2026-10", "stands for both"),
        ("--month 9999-12", "Write it like"),
        ("--by label:", "label:KEY"),
        ("--by queue,flavour", '"flavour" is not supported'),
        ("--by queue,", "joined by commas"),
        ("--by queue", "no records yet"),
    ],
)
def test_a_bad_request_says_how_to_mend_it(world, flags, advice):
    done = call("usage", "--repo", world.remote.url, *flags.split())
    assert (done.status, done.out, advice in done.err) == (2, "", True)


def test_one_teams_usage_covers_the_queues_below_it_and_their_former_names(world):
    world.clock.now = parse_instant("2027-01-10")
    world.queue("team").queue("a", parent="team", max=4).queue("other").queue("gone", max=1)
    for name in ("a", "other", "gone"):
        world.waiting(name, f"in-{name}", runtime="1h")
    world.advance(3 * HOUR).remove("a", "in-a", "gone", "in-gone").queue("b", parent="team", max=4)
    world.waiting("b", gpus=2, runtime="1h").advance(3 * HOUR)
    month = ("--month", "2027-01")
    assert hours(world, *month) == {"b": 3, "other": 1, "gone": 1}
    assert hours(world, *month, "--queue", "team", "--by", "job") == {"ml/in-a": 1, "ml/b-0": 2}
    assert hours(world, *month, "--queue", "a", "--queue", "gone") == {"b": 3, "gone": 1}
    mistyped = call("usage", "--repo", world.remote.url, "--queue", "teem")
    assert (mistyped.status, '"team"' in mistyped.err) == (2, True)


def test_simulated_hours_reach_a_csv_only_on_request(tmp_path):
    remote = Remote(tmp_path)
    remote.commit({"queue.yaml": queue(), "train.yaml": job("train")})
    assert call("apply", remote.url, "--state", write_state(tmp_path / "state.json", [node("n0", 8)])).status == 0
    command = ("usage", "--repo", remote.url, "--format", "csv")
    refused = call(*command)
    assert (refused.status, refused.out, "Add --simulated" in refused.err) == (2, "", True)
    asked = call(*command, "--simulated")
    assert (asked.status, asked.out.startswith('"queue","attempts"')) == (0, True)
