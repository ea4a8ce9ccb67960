"""What `explain` says of the logs of a job's attempts that have ended.

Git does not hold the logs, nor whether one was pushed out early for lack of room. `logs` asks the cluster.
"""

from typing import NamedTuple

from reconciler.model.records import Attempt, Record
from reconciler.model.times import Duration, Instant, format_duration, format_instant


class LogKeeping(NamedTuple):
    """On what terms a job's queue keeps logs."""

    keep: Duration
    is_refused: bool
    """The reconciler lacks a right that it needs to keep any."""
    now: Instant

    def until(self, attempt: Attempt) -> Instant | None:
        """Until when an attempt's logs are kept at most. None if it has not ended, never ran, or none are kept."""
        if attempt.end is None or attempt.unstarted or not self.keep or self.is_refused:
            return None
        return attempt.end + self.keep


def kept_logs_text(record: Record, keeping: LogKeeping) -> list[str]:
    """The sentences on the logs of the attempts that ran and have ended."""
    ended = [each for each in record.attempts if each.end is not None and not each.unstarted]
    if not ended:
        return []
    if not keeping.keep:
        return ["Its logs go with its pods, as its queue has keepLogs: 0s."]
    if keeping.is_refused:
        return ["Its logs go with its pods, as the reconciler lacks a right to keep them. `status` names the rule."]
    gone = [each for each in ended if (keeping.until(each) or 0) <= keeping.now]
    sentences = []
    if gone:
        which = f"{_numbers(gone[-1])}{', and earlier,' if gone[:-1] else ''}"
        sentences.append(f"The kept logs of {which} are gone: its queue's keepLogs is {format_duration(keeping.keep)}.")
    last = ended[-1]
    if last not in gone:
        until = format_instant(keeping.until(last) or 0)
        sentences.append(
            f"The end of each log of {_numbers(last)} is kept until {until}, while its queue has room: "
            f"`reconciler logs {record.id} --run {last.run} --attempt {last.number}`."
        )
    return sentences


def _numbers(attempt: Attempt) -> str:
    return f"attempt {attempt.number} of run {attempt.run}"
