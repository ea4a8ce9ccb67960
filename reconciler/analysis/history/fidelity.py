"""How closely a replay matches what happened, which tells how far to trust a replay under other queues."""

from statistics import fmean, median
from typing import NamedTuple

from reconciler.model.phases import Phase
from reconciler.model.recorded_jobs import CLOSE, Fidelity, Miss, RecordedJobs
from reconciler.model.views import History, SimulatedJob

_NAMED = 3


class _Compared(NamedTuple):
    """One job's two waits. That of a job which did not start counts up to its stop or the end of the period."""

    real: int
    replayed: int
    shown: Miss

    @property
    def error(self) -> int:
        return abs(self.real - self.replayed)

    @property
    def is_close(self) -> bool:
        return self.error <= CLOSE and self.shown.real is not None and self.shown.replayed is not None


def fidelity(recorded: RecordedJobs, history: History) -> Fidelity:
    """Compare each job's whole wait in a replay of the recorded jobs with its real one."""
    last = history.until or max((span.end for job in recorded.real for span in job.attempts), default=0)
    compared = []
    for job, real, played in zip(recorded.scenario.jobs, recorded.real, history.jobs, strict=True):
        if real.submit >= 0 and job.id not in recorded.unmeasured and (real.attempts or played.attempts):
            end = (
                last if job.withdrawn is None else min(max(last, real.submit), job.withdrawn - recorded.scenario.start)
            )
            waits = whole_wait(real, end), whole_wait(played, end)
            shown = Miss(real.id, waits[0] if real.attempts else None, waits[1] if played.attempts else None)
            compared.append(_Compared(*waits, shown))
    if not compared:
        return Fidelity(0, 0)
    misses = sorted((each for each in compared if not each.is_close), key=lambda each: -each.error)
    return Fidelity(
        jobs=len(compared),
        close=len(compared) - len(misses),
        median_error=median(each.error for each in compared),
        max_error=max(each.error for each in compared),
        real_mean_wait=fmean(each.real for each in compared),
        replayed_mean_wait=fmean(each.replayed for each in compared),
        furthest=tuple(each.shown for each in misses[:_NAMED]),
    )


def whole_wait(job: SimulatedJob, end: int) -> int:
    """How long a job waited in all, with the time up to `end` if it was still waiting then."""
    if job.attempts and job.phase is not Phase.QUEUED:
        return job.wait
    return job.wait + max(0, end - (job.attempts[-1].end if job.attempts else job.submit))
