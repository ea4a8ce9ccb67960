"""The name that each trial goes by: its usual one, or a longer one if another trial has that.

The usual name holds only the start of a trial's hash. A record holds all of it, and so tells whose name it is.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace

from reconciler.compiler.file import Declarations, JobClaim
from reconciler.compiler.record_facts import RecordFacts
from reconciler.model.diagnostics import Diagnostic, error
from reconciler.model.records import Record, Records
from reconciler.specs.documents.job import job_value
from reconciler.specs.documents.matrix import long_name, short_name, trial_under
from reconciler.specs.problems import Invalid
from reconciler.workloads.blueprints import trial_blueprint

Named = tuple[JobClaim, list[Diagnostic]]


class TrialNames:
    """Finished records are slow to look up, so a name that a record has settled is kept until the file changes."""

    def __init__(self, hash_in_git: Callable[[Record], str]) -> None:
        """`hash_in_git` finds the hash for a record that has none, in the commit that it names, or gives ""."""
        self._hash_in_git = hash_in_git
        self._settled: dict[tuple[JobClaim, str], str] = {}

    def named(self, claim: JobClaim, namespace: str, records: RecordFacts) -> Named:
        """The trial under the name that it goes by, and the errors that it has under that name."""
        name = self._settled.get((claim, namespace)) or records.ask(self._name, claim, namespace)
        if name is None:
            shared = short_name(claim.parent, claim.trial)
            message = (
                f"two trials would be named {shared}, and its record does not say which of them has run. "
                "Take out the value that was added last, and give it a matrix of its own"
            )
            return replace(claim, name=shared, blueprint=None), [error(claim.file, claim.line, message)]
        return under_name(claim, name)

    def keep_only(self, files: Iterable[Declarations]) -> None:
        """Forget the trials that these files no longer declare."""
        if self._settled:
            claims = {claim for declared in files for claim in declared.jobs}
            self._settled = {key: name for key, name in self._settled.items() if key[0] in claims}

    def _name(self, records: Records, claim: JobClaim, namespace: str) -> str | None:
        key = claim, namespace
        if key not in self._settled:
            short, long = short_name(claim.parent, claim.trial), long_name(claim.parent, claim.trial)
            holder = records.find(f"{namespace}/{short}")
            if holder and holder.trial == claim.trial:
                self._settled[key] = short
            elif records.find(f"{namespace}/{long}"):
                self._settled[key] = long
            elif holder is None:
                return claim.name
            elif (is_own := self._is_own(holder, claim)) is None:
                return None
            else:
                self._settled[key] = short if is_own else long
        return self._settled[key]

    def _is_own(self, record: Record, claim: JobClaim) -> bool | None:
        """None if that cannot be told. A record with no hash is the trial's own unless something shows otherwise."""
        if record.trial:
            return record.trial == claim.trial
        has_rival = claim.name != short_name(claim.parent, claim.trial)
        if not has_rival and claim.blueprint and record.digest == claim.blueprint.digest:
            return True
        if found := self._hash_in_git(record):
            return found == claim.trial
        return None if has_rival else True


def under_name(claim: JobClaim, name: str) -> Named:
    """A trial as it is rendered under the given name, and the errors that it has under that name."""
    if name == claim.name or claim.matrix is None:
        return claim, []
    value = job_value(claim.matrix)
    try:
        blueprint = trial_blueprint(claim.matrix, value, trial_under(name, value, claim.trial))
    except Invalid as invalid:
        errors = [error(claim.file, claim.matrix.line(path), message) for path, message in invalid.problems]
        return replace(claim, name=name, blueprint=None), errors
    return replace(claim, name=name, blueprint=blueprint), []
