"""`wait` and `status --watch`, on real Git. Each pause between two fetches is a step of the test."""

import json

import pytest

from reconciler.commands.apply import apply
from reconciler.service import wiring
from reconciler.service.specs.source import Source
from tests.support.repos import Remote
from tests.support.site import call, job, queue, scripted
from tests.support.world import node, write_state


class Site:
    """A repository with a simulated cluster, whose clock moves only when it is told to."""

    def __init__(self, folder, monkeypatch):
        self.remote, self.now, self.steps = Remote(folder), wiring.wall_clock(), []
        self._state, self._slept = write_state(folder / "state.json", [node("n", 8)]), 0.0
        self.remote.commit({".reconciler.yaml": "", "a.yaml": json.dumps(queue(gpus=4))})
        clock = type("Clock", (), {"sleep": self._sleep, "monotonic": lambda: self._slept})
        for module in ("wait", "status", "shared.polling"):
            monkeypatch.setattr(f"reconciler.commands.{module}.time", clock)

    def commit(self, name, fails=False, **spec):
        self.remote.commit({f"{name}.yaml": json.dumps(job(name, metadata=scripted("1m", fails), **spec))})
        return self

    def apply(self, after=0):
        self.now += after
        target = wiring.choose_target(self._state, None, None, lambda: self.now)
        with wiring.open_reconciler(
            Source(str(self.remote.work), commits_only=True), target, writes=True
        ) as reconciler:
            apply(reconciler)
        return self

    def finish(self):
        return self.apply().apply(after=60)

    def wait(self, *arguments, meanwhile=()):
        self.steps = list(meanwhile)
        done = call("wait", *arguments, "--repo", self.remote.url, "--format", "json")
        assert not self.steps, "it did not wait"
        return done

    def _sleep(self, seconds):
        self._slept += seconds
        assert self._slept < 600, "it waits for ever"
        if self.steps:
            self.steps.pop(0)()


@pytest.fixture
def site(tmp_path, monkeypatch):
    return Site(tmp_path, monkeypatch)


@pytest.mark.parametrize(("fails", "status", "phase"), [(False, 0, "Succeeded"), (True, 1, "Failed")])
def test_it_waits_from_before_there_are_records_and_exits_with_the_outcome(site, fails, status, phase):
    site.commit("x", fails)
    done = site.wait("x", "--simulated", meanwhile=[site.apply, lambda: site.apply(after=60)])
    assert (done.status, done.jobs["x"]["phase"], done.json["timedOut"]) == (status, phase, False)
    assert "no simulated records yet" in done.err
    assert "ml/x, run 1: Starting" in done.err


def test_the_outcome_of_an_earlier_run_does_not_count(site):
    site.commit("x", fails=True).finish().commit("x", run=2)
    done = site.wait("ml/x", "--simulated", meanwhile=[site.finish])
    assert (done.status, done.jobs["x"]["run"]) == (0, 2)


def test_simulated_records_count_only_when_they_are_asked_for(site):
    done = site.commit("x").finish().wait("x", "--timeout", "1m")
    assert (done.status, done.json["timedOut"], done.jobs["x"]["phase"]) == (5, True, None)


def test_a_matrix_is_over_when_all_of_its_trials_are(site):
    site.commit("s", matrix={"seed": [1, 2]}, maxParallel=1).commit("x", fails=True).apply()
    done = site.wait("s", "x", "--simulated", meanwhile=[lambda: site.apply(after=60)] * 2)
    assert (done.status, [each["phase"] for each in done.json["jobs"]]) == (1, ["Succeeded", "Succeeded", "Failed"])


@pytest.mark.parametrize(("spec", "cause"), [({"gpus": 5}, "the max of queue a"), ({"retrys": 1}, "retrys")])
def test_a_job_that_cannot_start_ends_the_wait_with_its_error(site, spec, cause):
    done = site.commit("x", **spec).apply().wait("x", "--simulated")
    assert done.status == 1
    assert "x.yaml:1" in done.jobs["x"]["message"]
    assert cause in done.jobs["x"]["message"]


def test_a_job_that_is_removed_before_it_starts_ends_the_wait(site):
    site.commit("x", state="held").commit("other").apply()
    done = site.wait("x", "--simulated", meanwhile=[lambda: site.remote.commit({"x.yaml": None}), site.apply])
    assert (done.status, done.jobs["x"]["message"]) == (1, "it was removed before it started")


def test_it_outlasts_an_outage_of_git(site):
    outage = site.commit("x").apply().remote.down()
    steps = [outage.__enter__, lambda: None, lambda: outage.__exit__(None, None, None), lambda: site.apply(after=60)]
    done = site.wait("x", "--simulated", meanwhile=steps)
    assert (done.status, done.err.count("Git does not answer")) == (0, 1)


def test_an_unknown_job_is_refused_at_once(site):
    done = site.commit("train").wait("trian")
    assert (done.status, done.out) == (2, "")
    assert "Did you mean ml/train?" in done.err


def test_status_keeps_the_users_own_jobs_current_until_it_is_interrupted(site, monkeypatch):
    def interrupt():
        raise KeyboardInterrupt

    monkeypatch.setenv("GIT_AUTHOR_NAME", "First")
    monkeypatch.setenv("GIT_AUTHOR_EMAIL", "first@example.com")
    site.commit("own", user="first").commit("other", user="second").apply()
    site.steps = [lambda: None, lambda: site.apply(after=60), interrupt]
    done = call("status", site.remote.url, "--mine", "--watch", "--format", "json")
    shown = [[(each["id"], each["phase"]) for each in json.loads(line)["jobs"]] for line in done.out.splitlines()]
    assert (done.status, shown) == (0, [[("ml/own", "Starting")], [("ml/own", "Succeeded")]])
