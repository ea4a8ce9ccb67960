"""The remedies in `explain`, as text and as JSON."""

import shlex
from collections.abc import Iterator
from typing import Any

from reconciler.model.diagnostics import first_few
from reconciler.model.jobs import namespace_of
from reconciler.model.objects import Ref
from reconciler.model.remedies import Edit, Remedies, Remedy
from reconciler.model.times import Instant, format_duration, format_instant
from reconciler.reports.money import cost_json, cost_text
from reconciler.reports.text import plain

_LISTED = 8


def remedies_json(job_id: str, remedies: Remedies | None) -> dict[str, Any]:
    """The keys that a job has for its remedies. They are null if none was sought for it."""
    if remedies is None or remedies.id != job_id:
        return {"remedies": None, "remediesNotTried": None}
    found = [_remedy_json(each, remedies) for each in remedies.found]
    return {"remedies": found, "remediesNotTried": list(remedies.not_tried)}


def remedy_lines(remedies: Remedies, explained: str, now: Instant) -> list[str]:
    """The paragraph on a job's remedies. It is empty if none helps, and nothing was left untried."""
    name = "it" if remedies.id == explained else remedies.id
    lines = [f"Each of these would start {name} sooner, if it took effect now:"] if remedies.found else []
    for remedy in remedies.found[:_LISTED]:
        start = format_instant(remedy.start) + (" (now)" if remedy.start <= now else "")
        lines.append(f"  {start}  {' and '.join(instruction(each, remedies) for each in remedy.edits)}")
        lines += (f"    {sentence}" for sentence in consequences(remedy, remedies))
    if (more := len(remedies.found) - _LISTED) > 0:
        lines.append(f"  and {more:,} more: `--format json` has them all")
    if remedies.found and remedies.shared_with:
        lines.append(f"An edit holds for every job of {remedies.shared_with}.")
    lines += (f"Not tried: {why}." for why in remedies.not_tried)
    return list(map(plain, lines))


def consequences(remedy: Remedy, remedies: Remedies) -> Iterator[str]:
    """The sentences on what a remedy costs the job, and others."""
    yield from _of_its_time(remedy, remedies)
    if remedy.kind in ("flavor", "queue"):
        places = {"queue": remedy.queue, "flavor": remedy.flavor, "cluster": remedy.new_cluster}
        yield f"It starts in {', '.join(f'{word} {name}' for word, name in places.items() if name)}."
    if remedy.kind == "flavor":
        yield "The program has to suit those nodes, and may run slower on them."
    if remedy.new_id:
        yield (
            f"Its id becomes {remedy.new_id}, and it joins the line anew. "
            f"The Secrets and the storage that it uses have to be in namespace {namespace_of(remedy.new_id)}."
        )
    if remedy.evicts:
        yield f"It evicts {first_few(remedy.evicts, 5)}."
    if remedy.is_opportunistic:
        yield "That start is opportunistic, so any job that is due the nodes evicts it at once."
    if remedy.price:
        has_price = remedy.price.amount is not None
        yield f"The attempt costs at most {cost_text(remedy.price)}." if has_price else "The attempt has no price."


def _of_its_time(remedy: Remedy, remedies: Remedies) -> Iterator[str]:
    if remedy.time_limit is None:
        if remedies.time_limit:
            yield "No time limit would end it there."
        return
    limit = format_duration(remedy.time_limit)
    if remedy.kind == "resume":
        yield f"It is stopped after {limit} and queued again, so it has to save checkpoints and carry on from them."
    elif remedies.time_limit is None or remedy.time_limit < remedies.time_limit:
        was = f"in place of {format_duration(remedies.time_limit)}" if remedies.time_limit else "where it had no limit"
        end = "and then resumes" if remedies.resumes else "and fails if it is not done by then"
        yield f"It gets {limit}, {was}, {end}."
    if remedy.settings.time_limit:
        yield "A gap shrinks as time passes, so take off the time that the change needs to take effect."


def _remedy_json(remedy: Remedy, remedies: Remedies) -> dict[str, Any]:
    return {
        "kind": remedy.kind,
        "expectedStart": format_instant(remedy.start),
        "file": remedies.file or None,
        "line": remedy.edits[0].line,
        "edits": [_edit_json(each, remedies) for each in remedy.edits],
        "queue": remedy.queue,
        "flavor": remedy.flavor or None,
        "timeLimitSeconds": remedy.time_limit,
        "newId": remedy.new_id or None,
        "sharedWith": remedies.shared_with or None,
        "evicts": list(remedy.evicts),
        "opportunistic": remedy.is_opportunistic,
        "maxCost": cost_json(remedy.price),
        "consequences": list(consequences(remedy, remedies)),
    }


def _edit_json(edit: Edit, remedies: Remedies) -> dict[str, Any]:
    return {
        "path": list(edit.path),
        "value": edit.value if isinstance(edit.value, str) else list(edit.value),
        "line": edit.line,
        "command": kubectl_command(edit, remedies.workload) if remedies.workload else None,
    }


def instruction(edit: Edit, remedies: Remedies) -> str:
    """What to do, with the place: `train.yaml:9: set spec.timeLimit to 2h`."""
    if remedies.workload:
        place = f"in cluster {remedies.cluster}: " if remedies.cluster else ""
        return place + kubectl_command(edit, remedies.workload)
    if edit.path[0] == "metadata":
        what = f'the {edit.path[1].removesuffix("s")} {edit.path[2]} to "{edit.value}"'
    else:
        value = edit.value if isinstance(edit.value, str) else f"[{', '.join(edit.value)}]"
        what = f"{'.'.join(edit.path)} to {value}"
    return f"{remedies.file}:{edit.line}: set {what}"


def kubectl_command(edit: Edit, ref: Ref) -> str:
    """The kubectl command that makes an edit on a workload."""
    verb, group = "label" if edit.path[1] == "labels" else "annotate", ref.kind.api_version.rpartition("/")[0]
    resource = ".".join(filter(None, (ref.kind.plural, group)))
    change = f"{edit.path[2]}={edit.value}"
    return shlex.join(["kubectl", verb, resource, ref.name, "--namespace", ref.namespace, "--overwrite", change])
