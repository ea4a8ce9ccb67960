"""How good the estimates of starts are: a replay stops at submissions, makes both forecasts, and later compares.

A forecast here is given what a real one has at that moment: the jobs that have been submitted, and the run times of the
attempts that have ended. It shares the model and the play with `analysis/forecast.py`.
"""

from collections import deque
from collections.abc import Mapping
from itertools import groupby
from math import ceil
from statistics import median

from reconciler.analysis.forecast import MAX_LIKELY_WORK, MAX_PREEMPTIONS, MAX_STARTS, MAX_WORK, play
from reconciler.analysis.likely import LikelyEnds, traits_of
from reconciler.analysis.replay.playback import Playback
from reconciler.analysis.timeline import Timeline
from reconciler.model.ended_attempts import ran_its_course
from reconciler.model.phases import Phase
from reconciler.model.replays import ReplayJob
from reconciler.model.run_times import Predictor, RunTime, RunTimes, Traits
from reconciler.model.scores import EstimateScore, StartError
from reconciler.scheduling.types import Allocation

MAX_SAMPLE = 8000
"""Of more jobs than this, an even sample is looked at. Each that waits costs two forecasts."""
MAX_PLAYED = 100_000
"""How many jobs the sample's forecasts may have to play in all. Beyond that it is halved, as backlogs take long."""


class Scorer:
    """Give it to a replay as `on_pass`, and ask for the `score` once that is over."""

    def __init__(self) -> None:
        self._playback: Playback | None = None
        self._coming: deque[ReplayJob] = deque()
        self._sample: dict[str, None] = {}
        """The ids of the sampled jobs, in the order of submission."""
        self._played = 0
        self._submitted: list[str] = []
        """The jobs that have been submitted, of which those that are over are dropped now and then."""
        self._running: dict[str, Allocation] = {}
        self._known = RunTimes()
        self._ended: list[RunTime] = []
        """The attempts that have ended since `_known` was last needed."""
        self._expected: dict[str, int] = {}
        self._likely: dict[str, int] = {}

    def __call__(self, playback: Timeline) -> None:
        assert isinstance(playback, Playback)
        if self._playback is None:
            self._begin(playback)
        self._learn(playback)
        # A job that may not start yet causes no pass when it is submitted, so the pass before has to stand in.
        horizon, due = playback.next_time(), []
        while self._coming and (self._coming[0].submit <= playback.now or self._coming[0].submit < horizon):
            due.append(self._coming.popleft())
        for _, jobs in groupby(due, key=lambda job: max(job.submit, playback.now)):
            ids = [job.id for job in jobs]
            self._submitted += ids
            if wanted := {key for key in ids if key in self._sample and key not in playback.running}:
                self._estimate(playback, wanted)

    def score(self) -> EstimateScore:
        """The errors over the sampled jobs that started later than they were submitted."""
        starts = {}
        if playback := self._playback:
            for job_id in self._sample:
                start = playback.first_start(job_id)
                if start is not None and start > playback.played[job_id].job.submit:
                    starts[job_id] = start
        # Someone who is shown no likely start goes by the expected one. That also keeps the two medians comparable.
        likely = self._expected | self._likely if self._likely.keys() & starts.keys() else {}
        learnt = len(self._likely.keys() & starts.keys())
        return EstimateScore(len(starts), learnt, _error(self._expected, starts), _error(likely, starts))

    def _begin(self, playback: Playback) -> None:
        self._playback = playback
        self._coming = deque(sorted((each.job for each in playback.played.values()), key=lambda job: job.submit))
        ids = [job.id for job in self._coming if job.submit >= playback.now and not job.underway]
        self._sample = dict.fromkeys(ids[:: ceil(len(ids) / MAX_SAMPLE) or 1])

    def _learn(self, playback: Playback) -> None:
        """Note the run times of the attempts that have ended since the last pass."""
        running = playback.running
        for job_id, job in self._running.items():
            if job_id not in running or running[job_id].start != job.start:
                mark = playback.played[job_id].last_mark
                if mark and mark.phase is not Phase.RUNNING and ran_its_course(mark.reason):
                    self._ended.append(RunTime(playback.now - job.start, _traits(job, playback)))
        # An allocation that has been told to stop no longer shows its time limit, so the first form of each is kept.
        before = self._running
        self._running = {
            key: before[key] if key in before and before[key].start == job.start else job
            for key, job in running.items()
        }

    def _estimate(self, playback: Playback, wanted: set[str]) -> None:
        self._known, self._ended = self._known.after(self._ended), []
        self._submitted = [job_id for job_id in self._submitted if not playback.is_over(job_id)]
        expected, _ = play(playback.outlook(self._submitted, lambda job: job.end, MAX_PREEMPTIONS), wanted, MAX_WORK)
        ends = LikelyEnds(Predictor(self._known), playback.now, lambda job: _traits(job, playback))
        likely, _ = play(playback.outlook(self._submitted, ends, MAX_PREEMPTIONS), wanted, MAX_LIKELY_WORK)
        self._expected |= expected
        self._likely |= ends.informed(likely, expected)
        self._played += min(len(self._submitted), MAX_STARTS)
        if self._played > MAX_PLAYED:
            # The jobs that have been estimated are halved too, so that the sample stays even.
            self._sample, self._played = dict.fromkeys(list(self._sample)[::2]), self._played // 2


def _traits(job: Allocation, playback: Playback) -> Traits:
    replayed = playback.played[job.id].job
    return traits_of(job, replayed.shown_as or job.id, replayed.user)


def _error(estimates: Mapping[str, int], starts: Mapping[str, int]) -> StartError:
    errors = [abs(estimates[job_id] - start) for job_id, start in starts.items() if job_id in estimates]
    return StartError(len(errors), round(median(errors)) if errors else None)
