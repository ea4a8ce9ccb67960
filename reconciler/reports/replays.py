"""What a replay of the records rests on, and how close it came, as text and as JSON."""

from typing import Any

from reconciler.model.recorded_jobs import Fidelity, Miss, RecordedJobs, Replayed
from reconciler.model.times import format_duration, format_instant
from reconciler.reports.simulation import history_json, history_text
from reconciler.reports.text import count, paragraphs, plain


def replay_text(replayed: Replayed) -> str:
    """The simulation's own report, between what was replayed and how far that can be trusted."""
    recorded, fidelity = replayed.recorded, replayed.fidelity
    assumed = [
        plain(f"  {line} ({', '.join(each.examples)}{', ...' if each.jobs > len(each.examples) else ''})")
        for each, line in zip(recorded.assumptions, assumption_lines(recorded), strict=True)
    ]
    return paragraphs(
        _heading(replayed),
        history_text(replayed.history).splitlines(),
        ["Assumed:", *assumed] if assumed else [],
        [fidelity_line(fidelity), *(f"  {miss_line(each)}" for each in fidelity.furthest)],
    )


def replay_json(replayed: Replayed) -> dict[str, Any]:
    recorded = replayed.recorded
    return {
        **history_json(replayed.history),
        "simulated": recorded.simulated,
        "earlierJobs": replayed.earlier_jobs,
        "assumptions": assumptions_json(recorded),
        "fidelity": fidelity_json(replayed.fidelity),
    }


def _heading(replayed: Replayed) -> list[str]:
    scenario = replayed.recorded.scenario
    records = "simulated records" if replayed.recorded.simulated else "records"
    until = "" if scenario.until is None else f" until {format_instant(scenario.until)}"
    nodes = "the nodes of --state" if replayed.on_other_nodes else "the recorded nodes"
    lines = [f"A replay of the {records} from {format_instant(scenario.start)}{until}, on {nodes}."]
    if not replayed.history.jobs:
        lines.append("No recorded job came in this period.")
    if replayed.earlier_jobs:
        lines.append(f"Played but not listed: {count(replayed.earlier_jobs, 'job')} that ran or waited at the start.")
    return lines


def assumption_lines(recorded: RecordedJobs) -> list[str]:
    """One sentence for each assumption, with the number of jobs. It names none of them, so it holds no user's text."""
    return [f"{count(each.jobs, 'job')} {each.text}." for each in recorded.assumptions]


def assumptions_json(recorded: RecordedJobs) -> list[dict[str, Any]]:
    return [
        {"code": each.code, "jobs": each.jobs, "message": line, "examples": list(each.examples)}
        for each, line in zip(recorded.assumptions, assumption_lines(recorded), strict=True)
    ]


def fidelity_line(fidelity: Fidelity) -> str:
    """How many waits the replay gave back, and how far off it was if not all."""
    if not fidelity.jobs:
        return "There is no real wait to compare the replay with."
    line = f"The replay matches the real wait within a minute for {fidelity.close:,} of {count(fidelity.jobs, 'job')}."
    if fidelity.close == fidelity.jobs:
        return line
    real, replayed = (
        format_duration(round(fidelity.real_mean_wait)),
        format_duration(round(fidelity.replayed_mean_wait)),
    )
    median, most = format_duration(round(fidelity.median_error)), format_duration(fidelity.max_error)
    return (
        f"{line} Their mean wait was {real}, and is {replayed} in the replay. "
        f"The median difference is {median}, and the largest {most}."
    )


def miss_line(miss: Miss) -> str:
    """One job's real wait beside its replayed one."""
    real = "never started" if miss.real is None else f"waited {format_duration(miss.real)}"
    replayed = "never starts" if miss.replayed is None else f"waits {format_duration(miss.replayed)}"
    return plain(f"{miss.id} {real}, and {replayed} in the replay.")


def fidelity_json(fidelity: Fidelity) -> dict[str, Any]:
    return {
        "jobs": fidelity.jobs,
        "withinAMinute": fidelity.close,
        "medianError": round(fidelity.median_error, 3),
        "maxError": fidelity.max_error,
        "realMeanWait": round(fidelity.real_mean_wait, 3),
        "replayedMeanWait": round(fidelity.replayed_mean_wait, 3),
        "furthest": [
            {"id": each.id, "realWait": each.real, "replayedWait": each.replayed} for each in fidelity.furthest
        ],
    }
