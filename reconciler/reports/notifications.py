"""The words of notifications. They are made from records alone, which hold no matrix value, env value or pod's text."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from reconciler.model.jobs import name_of
from reconciler.model.notifications import Event, Message, State
from reconciler.model.phases import Phase
from reconciler.model.records import Attempt, Record
from reconciler.model.results import describe_result
from reconciler.model.times import format_duration
from reconciler.reports.escaping import markdown_text
from reconciler.reports.text import count, plain

MAX_TRIALS_SHOWN = 10
MAX_LINE = 400

_STATES: dict[Event | None, State] = {"succeeded": "success", "failed": "failure"}
_ENDS = {
    Phase.SUCCEEDED: "succeeded",
    Phase.FAILED: "failed",
    Phase.TERMINATED: "was stopped",
    Phase.SKIPPED: "was skipped",
    Phase.LOST: "was lost",
}
_JOINER = "\u2060"
_LOOK_ALIKES = str.maketrans("<>[]`*~|", "\u2039\u203a()'\u2217\u223c\u00a6")
_LINKABLE = re.compile(r"[@#](?=\S)|:(?=//)|\.(?=[^\W\d_]{2}|\d+/)", re.IGNORECASE)


def attempt_message(event: Event, record: Record, attempt: Attempt) -> Message:
    """The message for an attempt that has started, or that was evicted."""
    if event == "started":
        headline, why = "started", ""
    else:
        headline, why = "was evicted", _why(attempt.reason, attempt.message)
    facts = [f"Queue {attempt.queue}", f"run {attempt.run}", f"attempt {attempt.number}", *_user(record)]
    message = _about(record, record.id, "pending", headline, _lines(why, ", ".join(facts)))
    command = f"reconciler logs --follow {record.id}" if event == "started" else message.command
    return replace(message, command=command, attempt=attempt.number)


def end_message(event: Event | None, record: Record) -> Message:
    """The message for a run that has ended."""
    attempts = [each for each in record.attempts if each.run == record.run]
    facts = [f"Queue {record.queue}", f"run {record.run}", *_user(record)]
    if attempts:
        seconds = sum(max(0, (each.end or each.start) - each.start) for each in attempts)
        facts.append(f"{format_duration(seconds)} in {count(len(attempts), 'attempt')}")
    result = f"Result: {describe_result(record.result)}" if record.result else ""
    details = _lines(_why(record.reason, record.message), result, ", ".join(facts))
    return _about(record, record.id, _STATES.get(event, "error"), _ENDS[record.phase], details)


def matrix_started(matrix_id: str, trials: int, first: Record) -> Message:
    facts = ", ".join([f"A matrix of {count(trials, 'trial')} in queue {first.queue}", *_user(first)])
    return _about(first, matrix_id, "pending", "started", _lines(facts))


def matrix_summary(
    matrix_id: str, trials: Sequence[Record], outcomes: Mapping[str, Event | None], evictions: int, latest: Record
) -> Message:
    """The one message for a matrix whose trials have all ended. `latest` is one that ended last."""
    events = set(outcomes.values())
    overall: Event | None = "failed" if "failed" in events else "succeeded" if "succeeded" in events else None
    phases = Counter(each.phase for each in trials)
    tally = ", ".join(
        f"{phases[phase]:,} {words.removeprefix('was ')}" for phase, words in _ENDS.items() if phases[phase]
    )
    notable = [each for each in trials if outcomes[each.id] == "failed"]
    notable += [each for each in trials if outcomes[each.id] != "failed" and each.result]
    lines = [_trial_line(each) for each in notable[:MAX_TRIALS_SHOWN]]
    if len(notable) > MAX_TRIALS_SHOWN:
        lines.append(f"and {len(notable) - MAX_TRIALS_SHOWN:,} more")
    facts = [f"Queue {latest.queue}", *_user(latest), *([count(evictions, "eviction")] if evictions else [])]
    details = _lines(*lines, ", ".join(facts))
    return _about(latest, matrix_id, _STATES.get(overall, "error"), f"ended: {tally}", details)


def left_out_message(number: int) -> Message:
    """The message that stands for notifications which a receiver did not take in time."""
    why = "This receiver was out of reach for too long, or too many came at once"
    return Message("", "error", f"{count(number, 'notification')} could not be sent", (why,), "reconciler status")


def records_lost_message() -> Message:
    why = "The status branch was lost, and an operator has chosen to go on without it"
    return Message("", "error", "Notifications may be missing", (why,), "reconciler status")


def as_plain_text(message: Message) -> tuple[str, str]:
    """The title and the body for a chat or a mail. The body repeats the title, which some services leave out.

    A service may look for markup, mentions and addresses even in plain text, so the details are left with none. The
    title and the command hold only fixed words and a job's id.
    """
    return message.title, "\n".join([message.title, *map(_inert, message.details), f"More: {message.command}"])


def as_comment_line(message: Message) -> tuple[str, str]:
    """The start by which a job's line in a comment is found again, and the whole line, in Markdown."""
    start = f"- `{message.topic}` "
    time = f"`{name_of(message.subject)}` " if message.schedule else ""
    details = [*map(markdown_text, message.details), f"`{message.command}`"]
    return start, "<br>".join([f"{start}{time}**{markdown_text(message.headline)}**", *details])


def as_description(message: Message) -> str:
    """The text of a commit status."""
    return ". ".join(map(_inert, (message.headline.capitalize(), *message.details)))


def _inert(text: str) -> str:
    return _LINKABLE.sub(rf"\g<0>{_JOINER}", text.translate(_LOOK_ALIKES))


def _about(record: Record, subject: str, state: State, headline: str, details: tuple[str, ...]) -> Message:
    """A message about a job, or about the matrix that it is a trial of."""
    command = f"reconciler explain {subject}"
    return Message(subject, state, headline, details, command, record.commit, schedule=record.time_of)


def _trial_line(trial: Record) -> str:
    facts = filter(None, (_why(trial.reason, trial.message), describe_result(trial.result)))
    return ": ".join((f"{name_of(trial.id)} {_ENDS[trial.phase]}", *facts))


def _why(reason: str, message: str) -> str:
    return ": ".join(filter(None, (reason, message)))


def _user(record: Record) -> Iterator[str]:
    if record.user:
        yield f"user {record.user}"


def _lines(*texts: str) -> tuple[str, ...]:
    """The texts that are not empty, each on one line and of bounded length."""
    lines = (plain(text).encode(errors="replace").decode() for text in texts if text)
    return tuple(line if len(line) <= MAX_LINE else f"{line[: MAX_LINE - 1]}…" for line in lines)
