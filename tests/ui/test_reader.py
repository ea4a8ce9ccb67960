"""A reading follows Git, keeps what has not changed, and says what it could not read."""

import re
from contextlib import closing

import pytest

from reconciler.commands.simulate.virtual_time import VirtualClock
from reconciler.git.status.layout import finished_path, live_path
from reconciler.ui.reader import Reader
from tests.support.pages import page, part, text_of
from tests.support.repos import git
from tests.support.rich_site import DAMAGED
from tests.support.stories import change_status


@pytest.fixture
def reader(own_repo, sound):
    with closing(Reader(str(own_repo), clock=VirtualClock(sound.now))) as reader:
        yield reader


def test_a_damaged_record_spoils_only_its_own_job(rich, sound):
    assert [each.job for each in rich.damaged] == [DAMAGED]
    assert sound.jobs.keys() - rich.jobs.keys() == {DAMAGED}
    actions = {row.id: row.action for row in sound.plan.jobs.values() if row.id != DAMAGED}
    assert {row.id: row.action for row in rich.plan.jobs.values()} == actions


def test_a_job_is_not_shown_as_skipped_for_a_damaged_record(reader, own_repo):
    change_status(own_repo, {live_path("vision/pretrain"): None, finished_path("vision/pretrain"): "{"})
    html = page(reader.read(), "job/vision/evaluate.html")
    assert "vision/evaluate is Queued" in part(html, "section", "standing") and "rerun" not in html
    assert "which is Lost" not in page(reader.latest, "index.html") + page(reader.latest, "jobs.html")


def test_a_stray_file_or_a_damaged_queue_takes_nothing_from_a_job(reader, own_repo, sound):
    change_status(own_repo, {finished_path("language/llm-large"): "{", "queues/speech.yaml": "{"})
    assert reader.read().plan.jobs["language/llm-large"].action is sound.plan.jobs["language/llm-large"].action
    html = page(reader.latest, "index.html")
    assert "timeline.html#job.speech.search" in html and "timeline/queue/speech" not in html


def test_a_record_with_an_absurd_start_or_price_counts_as_damaged(reader, own_repo):
    edits = {
        live_path("vision/pretrain"): (r"start: .*", 'start: "1970-01-01T00:00:00Z"'),
        finished_path("speech/flaky"): (r"cpu: 0.04", "cpu: 1.0e+308"),
    }
    files = {path: re.sub(*edit, git(own_repo, "show", f"status:{path}")) for path, edit in edits.items()}
    change_status(own_repo, files)
    assert {each.path for each in reader.read().damaged} == edits.keys()
    assert "GPU-hours" in page(reader.latest, "usage.html")


def test_the_records_are_shown_although_the_forecast_fails(reader, monkeypatch, contained):
    monkeypatch.setattr("reconciler.ui.reader.forecast", lambda _: 1 / 0)
    text = text_of(page(reader.read(), "jobs.html"))
    assert "vision/parked" in text and "ZeroDivisionError" in text


def test_a_shallow_clone_credits_a_spec_to_its_own_commit(sound_repo, sound, tmp_path):
    git(tmp_path, "clone", "--quiet", "--depth=1", sound_repo.as_uri(), "clone")
    with closing(Reader(str(tmp_path / "clone"))) as reader:
        assert reader.read().decision.context.specs.origins == sound.decision.context.specs.origins


def test_a_new_commit_keeps_the_records_that_it_has_not_changed(reader, own_repo):
    first = reader.read()
    assert reader.read() is first
    change_status(own_repo, {live_path("vision/parked"): "{"})
    second = reader.read()
    assert second.history is first.history
    assert [each.job for each in second.damaged] == ["vision/parked"]
    change_status(own_repo, {finished_path("speech/align"): None})
    third = reader.read()
    assert third.history.jobs["speech/flaky"] is first.history.jobs["speech/flaky"]
    assert "speech/align" in first.jobs.keys() - third.jobs.keys()


def test_the_last_records_stay_while_the_summary_is_damaged(reader, own_repo):
    first = reader.read()
    change_status(own_repo, {"reconciler.yaml": "format: 99"})
    assert reader.read().records is first.records
    assert "Upgrade reconciler" in text_of(page(reader.latest, "index.html"))
    git(own_repo, "branch", "--force", "status", first.commit)
    assert reader.read().failure is None


def test_simulated_records_stand_in_until_there_are_real_ones(reader, own_repo):
    git(own_repo, "branch", "--move", "status", "status-simulated")
    assert "The cluster is simulated." in page(reader.read(), "index.html")
    git(own_repo, "branch", "status", "status-simulated")
    assert "simulated" not in page(reader.read(), "index.html").lower()


def test_the_pages_say_when_git_does_not_answer(own_repo, tmp_path):
    git(tmp_path, "clone", "--quiet", own_repo, "clone")
    with closing(Reader(str(tmp_path / "clone"))) as reader:
        assert "may be old" not in page(reader.read(), "index.html")
        away = own_repo.rename(tmp_path / "away")
        text = text_of(page(reader.read(), "index.html"))
        assert "This data may be old. Git has not answered since" in text and "vision/parked" in text
        away.rename(own_repo)
        assert "may be old" not in page(reader.read(), "index.html")


def test_a_repository_with_no_commit_says_what_to_do_next(tmp_path):
    git(tmp_path, "init", "--initial-branch=main")
    with closing(Reader(str(tmp_path))) as reader:
        assert "reconciler init ." in page(reader.read(), "jobs.html")
