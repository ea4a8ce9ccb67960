"""The fields of one document that say whether its jobs run, and how new values for them get into its file."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from reconciler.model.errors import ReconcilerError
from reconciler.model.objects import QUEUE_LABEL, Manifest, dig
from reconciler.model.times import format_duration
from reconciler.specs.documents.native import RESUME_ANNOTATION, RUN_ANNOTATION, STATE_ANNOTATION, TIME_LIMIT_ANNOTATION
from reconciler.specs.kinds import is_meant_as_spec
from reconciler.specs.yaml.editing import EditError, patched

_ANNOTATIONS = {
    "run": RUN_ANNOTATION,
    "state": STATE_ANNOTATION,
    "timeLimit": TIME_LIMIT_ANNOTATION,
    "resume": RESUME_ANNOTATION,
}


@dataclass
class Controls:
    """The `run`, `state`, `trialRuns`, `trialStates` and time limits of a Job, or a native manifest's annotations.

    A command changes the attributes, and `with_controls` writes what then differs from the document.
    """

    file: str
    index: int
    """The document's place in its file."""
    value: Manifest = field(repr=False)
    """The document as it is committed."""
    state: str = field(init=False)
    trial_states: dict[str, str] = field(init=False)
    run: int | None = None
    """The new `run`, if it is raised."""
    trial_runs: dict[str, int] = field(default_factory=dict)
    """The entries of `trialRuns` that are raised."""
    time_limit: int | None = None
    total_time: int | None = None
    """The new `timeLimit` and `resume.totalTime` in seconds, if they are raised."""
    ends_suspension: bool = False
    """It is a CronJob whose own `suspend` is to become false."""

    def __post_init__(self) -> None:
        self.state, self.trial_states = self._committed()

    def state_of(self, trial: str) -> str:
        """The state that holds for a trial, by its name."""
        return "stopped" if self.state == "stopped" else self.trial_states.get(trial, self.state)

    def set_state_of(self, trial: str, state: str) -> None:
        """Give a trial a state. It has an entry only where that differs from its matrix's."""
        if state == self.state:
            self.trial_states.pop(trial, None)
        else:
            self.trial_states[trial] = state

    def drop_entries(self, *states: str) -> None:
        """Let the trials that have one of these states follow their matrix again."""
        self.trial_states = {trial: state for trial, state in self.trial_states.items() if state not in states}

    def patch(self, *, removes: bool) -> dict[str, Any]:
        """The patch for the document. Without `removes`, a default is written out where a field would be removed."""
        old_state, old_entries = self._committed()
        fields: dict[str, Any] = {} if self.run is None else {"run": self.run}
        if self.state != old_state:
            is_default = self.state == "active" and self._inner_state() == "active"
            fields["state"] = None if removes and is_default else self.state
        if self.time_limit:
            fields["timeLimit"] = format_duration(self.time_limit)
        if self.total_time:
            total = format_duration(self.total_time)
            fields["resume"] = {"totalTime": total} if is_meant_as_spec(self.value) else total
        if not is_meant_as_spec(self.value):
            annotations = {_ANNOTATIONS[key]: None if value is None else str(value) for key, value in fields.items()}
            spec = {"suspend": False} if self.ends_suspension else {}
            return {"metadata": {"annotations": annotations}, "spec": spec}
        entries = dict.fromkeys(old_entries, None if removes else self.state) | self.trial_states
        return {"spec": fields | {"trialRuns": self.trial_runs, "trialStates": entries}}

    def _committed(self) -> tuple[str, dict[str, str]]:
        """The document's own `state` and `trialStates`."""
        if is_meant_as_spec(self.value):
            return dig(self.value, "spec", "state") or "active", dict(dig(self.value, "spec", "trialStates") or {})
        return dig(self.value, "metadata", "annotations", STATE_ANNOTATION) or self._inner_state(), {}

    def _inner_state(self) -> str:
        """The state in a CronJob's job template, which holds unless the CronJob has one itself."""
        return dig(self.value, "spec", "jobTemplate", "metadata", "annotations", STATE_ANNOTATION) or "active"


def queues_of(value: Manifest) -> list[str]:
    """The queues that a document names for its job. There are none if it declares no job."""
    if not is_meant_as_spec(value):
        stated = dig(value, "metadata", "labels", QUEUE_LABEL)
    else:
        stated = dig(value, "spec", "queue") if value.get("kind") == "Job" else None
    return stated if isinstance(stated, list) else [stated] if stated else []


def with_controls(contents: Mapping[str, bytes], documents: Iterable[Controls]) -> dict[str, bytes]:
    """The files that these controls change, with their new content. Raises ReconcilerError."""
    by_file: dict[str, list[Controls]] = {}
    for each in documents:
        by_file.setdefault(each.file, []).append(each)
    edited = {file: _edited(file, contents[file], some) for file, some in by_file.items()}
    return {file: content for file, content in edited.items() if content != contents[file]}


def _edited(file: str, data: bytes, documents: list[Controls]) -> bytes:
    # A field that a merge key supplies cannot be removed, but it can be overridden.
    with suppress(EditError):
        return patched(file, data, {each.index: each.patch(removes=True) for each in documents})
    try:
        return patched(file, data, {each.index: each.patch(removes=False) for each in documents})
    except EditError as error:
        raise ReconcilerError(f"{error}.") from None
