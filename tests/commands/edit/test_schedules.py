"""The commands that edit take a schedule as a whole, and never repeat one of its times."""

from reconciler.model.phases import Phase
from reconciler.model.times import HOUR
from tests.support.schedules import HOURLY, at, cron_job, started


def test_a_schedule_is_stopped_with_its_running_time_and_is_archived_only_then(world):
    world.finished("a", "tick").waiting("a", "tick", schedule={"cron": HOURLY}).advance(HOUR)
    world.edit("tick", retries=1).write("cron", cron_job("cron", suspend=True)).settle()
    assert "reconciler stop ml/tick" in world.command("stop", at("0900"), status=1).err
    assert "has a schedule" in world.command("rerun", "tick", status=1).err
    assert f"{at('0900')} is running" in world.command("stop", "tick", "--yes").err
    assert world.phase(at("0900")) is Phase.TERMINATED

    world.command("release", "cron")
    world.command("archive")
    assert [path for path in world.files if "archive" in path] == [".archive/tick.yaml"]
    world.advance(HOUR).move(".archive/tick", "tick").advance(HOUR)
    assert started(world) == ["tick", "tick-0900", "cron-1000", "cron-1100"]
