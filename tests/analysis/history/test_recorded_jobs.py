"""What a replay makes of the records, under the same queues and under others."""

from dataclasses import replace

from reconciler.analysis.history.fidelity import fidelity
from reconciler.model.phases import Phase
from reconciler.model.recorded_jobs import Miss
from reconciler.model.times import DAY, HOUR, MINUTE
from tests.support import schedules, site
from tests.support.flavors import typed_node
from tests.support.replays import assumed, on_gpus, replayed, starts_in, submit
from tests.support.submissions import batch
from tests.support.world import START, World


def two_in_turn():
    """`first` and `second` have run for an hour each, one after the other, because of the queue's max."""
    world = World((8, 8)).queue("a", max=8).waiting("a", "first", gpus=8, runtime="1h").advance(MINUTE)
    return world.waiting("a", "second", gpus=8, runtime="1h").advance(DAY)


def test_a_higher_max_shortens_a_wait_and_the_difference_is_reported():
    world = two_in_turn()
    recorded, history = replayed(world.queue("a", max=16))
    assert starts_in(recorded.real) == {"first": [0], "second": [HOUR]}
    assert starts_in(history) == {"first": [0], "second": [MINUTE]}
    found = fidelity(recorded, history)
    assert (found.jobs, found.close, found.max_error) == (2, 1, 59 * MINUTE)
    assert found.furthest == (Miss("ml/second", 59 * MINUTE, 0),)
    assert assumed(recorded) == {}


def test_a_job_that_the_replay_never_starts_is_not_close():
    recorded, history = replayed(two_in_turn().queue("a", max=4))
    found = fidelity(recorded, history)
    assert (found.jobs, found.close) == (2, 0)
    assert Miss("ml/first", 0, None) in found.furthest


def test_more_room_does_not_lift_dependencies_or_max_parallel():
    world = World((8, 8)).queue("a", max=8).waiting("a", "big", gpus=8, runtime="1h", priority="high")
    world.waiting("a", "sweep", runtime="10m", matrix={"seed": [1, 2, 3]}, maxParallel=2)
    world.waiting("a", "report", runtime="5m", after=["sweep"]).advance(DAY)
    starts = starts_in(replayed(world.queue("a", max=16))[1])
    assert sorted(start for name, (start,) in starts.items() if "sweep" in name) == [0, 0, 10 * MINUTE]
    assert starts["report"] == [20 * MINUTE]


def test_a_job_follows_the_run_that_it_really_followed():
    world = World().queue("a").waiting("a", "train", runtime="1h").waiting("a", "test", runtime="1m", after=["train"])
    world.advance(2 * HOUR).edit("train", run=2).edit("test", run=2).advance(DAY)
    assert starts_in(replayed(world)[1]) == {"train": [0, 2 * HOUR], "test": [HOUR, 3 * HOUR]}


def test_two_runs_of_a_job_never_overlap_when_the_first_comes_later():
    world = World((8, 8)).queue("a").waiting("a", "other", gpus=7, runtime="3h").advance(1)
    world.waiting("a", "twice", gpus=2, runtime="1h").advance(2 * HOUR).edit("twice", run=2).advance(DAY)
    assert starts_in(replayed(world.queue("a", max=8))[1])["twice"] == [3 * HOUR, 4 * HOUR]


def test_a_skipped_job_stays_skipped_and_those_after_it_follow_what_failed():
    world = World((8, 8)).queue("a", max=8).waiting("a", "big", gpus=8, runtime="1h", priority="high")
    world.waiting("a", "train", runtime="10m", fails=True).waiting("a", "test", after=["train"])
    world.waiting("a", "tidy", runtime="1m", after=[{"job": "test", "when": "finished"}]).advance(DAY)
    _, history = replayed(world.queue("a", max=16))
    assert starts_in(history) == {"big": [0], "train": [0], "test": [], "tidy": [10 * MINUTE]}
    assert next(job.phase for job in history.jobs if job.id == "ml/test") is Phase.SKIPPED


def test_a_dependency_that_was_removed_held_its_job_until_then():
    world = World().queue("a").waiting("a", "slow", runtime="5h").waiting("a", "next", runtime="1h", after=["slow"])
    world.advance(HOUR).edit("next", after=[]).advance(DAY)
    assert starts_in(replayed(world)[1]) == {"slow": [0], "next": [HOUR]}


def test_the_times_of_a_schedule_wait_for_each_other_as_they_did():
    world = schedules.scheduled(runtime="90m", overlap="wait").advance(5 * HOUR)
    recorded, history = replayed(world)
    assert [start for starts in starts_in(history).values() for start in starts] == [0, 90 * MINUTE, 3 * HOUR]
    assert starts_in(history) == starts_in(recorded.real)


def test_an_eviction_is_decided_anew():
    world = World().queue("all", max=8).queue("a", parent="all", min=8).queue("b", parent="all")
    world.waiting("b", "borrower", gpus=8, runtime="2h").advance(HOUR)
    world.waiting("a", "owner", gpus=8, runtime="30m").advance(DAY)
    assert starts_in(replayed(world)[1]) == {"borrower": [0, 90 * MINUTE], "owner": [HOUR]}
    assert starts_in(replayed(world.queue("a", parent="all"))[1]) == {"borrower": [0], "owner": [2 * HOUR]}


def test_a_renamed_queue_takes_over_the_jobs():
    world = two_in_turn().remove("first", "second", "a").queue("b", max=8)
    assert starts_in(replayed(world)[1]) == {"first": [0], "second": [HOUR]}


def test_a_trial_keeps_to_its_nodes_although_its_record_does_not_name_them():
    world = World([typed_node("h", "h100"), typed_node("a", "a100")]).queue("a")
    task, matrix = on_gpus("${{ matrix.gpu }}"), {"gpu": ["h100"], "seed": [1, 2]}
    world.write("sweep", site.job("sweep", 8, task, site.scripted("1h"), matrix=matrix)).advance(DAY)
    recorded, history = replayed(world)
    assert "h100" not in repr(recorded.scenario)
    assert sorted((span.start, span.nodes) for job in history.jobs for span in job.attempts) == [
        (0, ("h",)),
        (HOUR, ("h",)),
    ]


def test_a_job_that_skipped_the_line_is_played_and_not_compared():
    world = World().queue("a").finished("a", "first")
    submit(world, batch("rude", suspend=False)).advance(MINUTE)
    world.waiting("a", "polite", gpus=8, runtime="1m").advance(DAY)
    recorded, history = replayed(world)
    assert starts_in(history) == {"first": [0], "rude": [MINUTE], "polite": [61 * MINUTE]}
    assert fidelity(recorded, history)[:2] == (2, 2)


def test_a_period_begins_with_what_ran_and_what_had_been_used():
    world = two_in_turn()
    recorded, history = replayed(world, since=START + 30 * MINUTE)
    assert starts_in(history) == {"first": [-30 * MINUTE], "second": [30 * MINUTE]}
    assert fidelity(recorded, history).jobs == 0

    recorded, history = replayed(world, since=START + HOUR)
    assert starts_in(history) == {"second": [0]}
    assert recorded.scenario.past["a"].spent["day"].amounts[site.GPU] == 8000 * HOUR


def test_a_period_ends_where_it_is_told_to_or_where_the_records_do():
    world = two_in_turn()
    recorded, history = replayed(world, until=START + 30 * MINUTE)
    assert [job.phase for job in history.jobs] == [job.phase for job in recorded.real] == [Phase.RUNNING, Phase.QUEUED]

    recorded, history = replayed(world.running("a", "endless", gpus=8).waiting("a", "behind").advance(HOUR))
    assert recorded.scenario.until == world.record("endless").attempts[0].start + 1
    assert assumed(recorded) == {"unfinished": 2}


def test_a_job_that_was_stopped_while_it_waited_ends_then():
    world = World((8, 8)).queue("a", max=8).waiting("a", "first", gpus=8, runtime="2h").advance(MINUTE)
    world.waiting("a", "second", gpus=8).advance(HOUR).edit("second", state="stopped").advance(DAY)
    recorded, history = replayed(world.queue("a", max=16))
    assert [(span.start, span.end) for span in history.jobs[1].attempts] == [(MINUTE, 61 * MINUTE)]
    assert assumed(recorded) == {"withdrawn": 1}


def test_a_node_that_is_down_now_counts_if_jobs_ran_on_it():
    world = World((8, 8)).queue("a").waiting("a", gpus=8, count=2, runtime="1h").advance(DAY)
    world.nodes.drain("n1")
    recorded, history = replayed(world.settle())
    assert starts_in(history) == {"a-0": [0], "a-1": [0]}
    assert assumed(recorded) == {"nodesDown": 1}

    world.nodes.delete("n1")
    recorded, history = replayed(world.settle())
    assert starts_in(history) == {"a-0": [0], "a-1": [HOUR]}
    assert assumed(recorded) == {"nodesGone": 1}


def test_an_old_record_is_filled_in_from_the_spec_that_still_declares_it():
    world = World().queue("a").waiting("a", "train", runtime="1h").waiting("a", "test", runtime="1m", after=["train"])
    world.advance(DAY)
    recorded, history = replayed(world, old=True)
    assert (starts_in(history), assumed(recorded)) == ({"train": [0], "test": [HOUR]}, {"fromSpec": 2})

    recorded, history = replayed(world, old=True, with_specs=False)
    assert (starts_in(history), assumed(recorded)) == ({"train": [0], "test": [0]}, {"defaults": 2, "equalPods": 2})
    assert fidelity(recorded, history)[:2] == (2, 1)


def test_an_old_record_of_many_pods_is_split_into_pods_that_fit():
    world = World((8,) * 40).queue("a")
    world.write("wide", site.job("wide", 8, {"replicas": 40}, site.scripted("1h"))).advance(DAY)
    recorded, history = replayed(world, old=True, with_specs=False)
    assert [each.count for each in recorded.scenario.jobs[0].request.pod_sets] == [40]
    assert starts_in(history) == {"wide": [0]}


def test_an_old_run_before_the_last_is_taken_to_have_come_when_it_started():
    world = two_in_turn().edit("second", run=2).advance(DAY)
    recorded, history = replayed(world, old=True)
    assert [job.submit for job in history.jobs] == [0, HOUR, DAY + MINUTE]
    assert assumed(recorded)["noSubmit"] == 1
    assert fidelity(recorded, history).jobs == 2


def test_an_old_job_that_resumed_does_all_its_work():
    world = World().queue("a").waiting("a", "long", runtime="150m", timeLimit="1h", resume={"totalTime": "1d"})
    _, history = replayed(world.advance(DAY), old=True, with_specs=False)
    (job,) = history.jobs
    assert (job.phase, [span.end for span in job.attempts]) == (Phase.SUCCEEDED, [HOUR, 2 * HOUR, 150 * MINUTE])


def test_an_old_job_is_not_cut_off_by_a_limit_that_it_never_had():
    world = two_in_turn().queue("a", max=8, defaultTimeLimit="10m").settle()
    recorded, history = replayed(world, old=True)
    assert [replace(job, user="") for job in history.jobs] == [replace(job, user="") for job in recorded.real]
    assert assumed(recorded)["runTimeAsLimit"] == 2


def test_an_old_run_whose_arrival_a_dropped_run_has_overwritten_is_not_compared():
    world = two_in_turn().edit("second", run=2, state="held").advance(HOUR).edit("second", run=1, state="active")
    recorded, history = replayed(world.settle(), old=True)
    assert (assumed(recorded).get("noSubmit"), fidelity(recorded, history).jobs) == (1, 1)


def test_what_a_queue_used_under_both_its_names_counts_for_its_budget():
    world = World().queue("a", max=8).waiting("a", "first", gpus=8, runtime="1h", timeLimit="1h").advance(2 * HOUR)
    world.remove("first", "a").queue("b", max=8).settle()
    world.waiting("b", "second", gpus=8, runtime="1h", timeLimit="1h").advance(2 * HOUR)
    world.waiting("b", "third", gpus=8, runtime="1h", timeLimit="1h").advance(2 * HOUR)
    world.queue("b", max=8, budget={"period": "day", "hours": {site.GPU: 20}})
    # Of 20 hours, 4 are left, so it may start half an hour before midnight.
    assert starts_in(replayed(world, since=START + 4 * HOUR)[1]) == {"third": [11 * HOUR + 30 * MINUTE]}
