"""Makes a change on the remote's tip, checks it, asks if need be, and pushes it.

The commit is written straight into the clone's objects. So until it has arrived, nothing that the user works on has
been touched, and a command that fails or is interrupted has nothing to undo.
"""

import random
import time
from contextlib import suppress
from dataclasses import replace

from reconciler.commands.changes.checks import Verdict, check
from reconciler.commands.changes.types import Base, Change, Console, Edit, Outcome
from reconciler.commands.changes.workspace import Workspace, open_workspace
from reconciler.git.editing.branch import Pushed
from reconciler.git.editing.checkout import Submitted, fast_forward
from reconciler.git.editing.commits import diff_text, draft_commit, final_commit
from reconciler.model.absence import Absence
from reconciler.model.errors import ReconcilerError, Unreachable, UsageError
from reconciler.model.specs import Specs
from reconciler.reports.review.effects import entries_by_effect
from reconciler.reports.text import count, diagnostic_lines

MAX_TRIES = 100
"""How often a change is made before the command gives up. Each lost race is one that another push has won."""
_LONGEST_PAUSE = 20.0
_MOST_SHOWN = 10


def make_change(edit: Edit, location: str, console: Console, *, pr: bool = False, dry_run: bool = False) -> Outcome:
    """Commit what `edit` returns, in the clone around `location`. Raises ReconcilerError if it was not pushed."""
    with open_workspace(location, console) as workspace:
        if pr and workspace.repository.remote is None:
            raise UsageError("This clone has no remote to open a pull request on. Leave out --pr.")
        clone, branch, dialogue = workspace.clone, workspace.branch, _Dialogue(console)
        for tries in range(1, MAX_TRIES + 1):
            began = time.monotonic()
            base = workspace.base()
            change = edit(base)
            draft = _draft(base, change)
            is_empty = clone.objects.root(draft) == clone.objects.root(base.commit)
            specs = base.specs if is_empty else workspace.specs_at(draft, base.records)
            scheduled = [each for each in change.jobs if each in specs.jobs and specs.jobs[each].schedule]
            outcome = Outcome(change, branch.name, workspace.location, scheduled=scheduled, absence=base.absence)
            dialogue.warn(base.absence)
            if is_empty:
                console.say(*change.notes)
                return outcome
            verdict = check(base, change, specs)
            dialogue.report(change, verdict, specs)
            if dry_run:
                console.say(*change.questions, *verdict.endings.values())
                return replace(outcome, diff=diff_text(clone, base.commit, draft))
            took = time.monotonic() - began
            dialogue.confirm(change, verdict)
            commit = final_commit(clone, base.commit, draft, change.message)
            pushed = Pushed.PROTECTED if pr else _push(workspace, commit, _submitted(base, change), console)
            if pushed is not Pushed.RACED:
                return _finish(workspace, base, specs, replace(outcome, commit=commit), pushed, console)
            # The pause grows with the time that a try takes, so that many users at once come to take turns.
            time.sleep(random.uniform(0, min(_LONGEST_PAUSE, took * (2 ** min(tries, 5) - 2))))
            branch.fetch()
    raise Unreachable(f"Other pushes came first {MAX_TRIES} times, so nothing was pushed. Try again, or use --pr.")


class _Dialogue:
    """Tells and asks the user. A change that is made again repeats no line, and no question that has had its yes."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._shown: set[str] = set()
        self._agreed: set[str] = set()

    def warn(self, absence: Absence | None) -> None:
        """Say that nothing may act on the change, if there is a sign of that."""
        if absence and absence.message not in self._shown:
            self._console.say(f"warning: {absence.message}")
            self._shown.add(absence.message)

    def report(self, change: Change, verdict: Verdict, specs: Specs) -> None:
        """Say what the change would do. Raises ReconcilerError if it has errors."""
        lines = [*change.notes, *_plan_lines(verdict), *diagnostic_lines(verdict.diagnostics)]
        if specs.halted:
            lines.append(f"warning: no job starts for now: {specs.halted}")
        self._console.say(*(line for line in lines if line not in self._shown))
        self._shown.update(lines)
        if errors := sum(each.severity == "error" for each in verdict.diagnostics):
            raise ReconcilerError(f"the change has {count(errors, 'error')}, so nothing was committed.")

    def confirm(self, change: Change, verdict: Verdict) -> None:
        questions = {each: each for each in change.questions} | verdict.endings
        if new := [text for key, text in questions.items() if key not in self._agreed]:
            self._console.confirm(new)
            self._agreed.update(questions)


def _finish(
    workspace: Workspace, base: Base, specs: Specs, outcome: Outcome, pushed: Pushed, console: Console
) -> Outcome:
    """Propose a commit that may not go straight to the default branch, or bring the clone up to one that has."""
    if pushed is Pushed.PROTECTED:
        from reconciler.commands.changes.foreseeing import refusal_warnings
        from reconciler.commands.changes.proposing import propose

        if workspace.branch.refusal:
            console.say(f"{outcome.branch} takes no direct push. {workspace.branch.refusal}")
        outcome = propose(workspace, outcome, console)
        console.say(*refusal_warnings(base, specs, outcome))
    else:
        _catch_up(workspace, _submitted(base, outcome.change), console)
    # The commit is on the remote, so nothing may fail the command any more: its user would repeat it.
    with suppress(OSError, ReconcilerError):
        outcome.change.on_pushed()
    return outcome


def _draft(base: Base, change: Change) -> str:
    files = {base.full_path(path): content for path, content in change.files.items()}
    executable = {base.full_path(path): True for path in change.executable}
    return draft_commit(base.repository.clone, base.commit, files, executable)


def _submitted(base: Base, change: Change) -> Submitted:
    return {base.full_path(path): content for path, content in change.submitted.items()}


def _plan_lines(verdict: Verdict) -> list[str]:
    """A line for each of the first few jobs that the change has an effect on."""
    effects = entries_by_effect(verdict.review) if verdict.review else {}
    lines = [
        "  ".join(filter(None, (effect, entry.name, entry.requests, entry.details)))
        for effect, entries in effects.items()
        for entry in entries
    ]
    return lines if len(lines) <= _MOST_SHOWN else [*lines[:_MOST_SHOWN], f"and {len(lines) - _MOST_SHOWN:,} more"]


def _push(workspace: Workspace, commit: str, submitted: Submitted, console: Console) -> Pushed:
    try:
        return workspace.branch.push(commit, submitted)
    except KeyboardInterrupt:
        console.say(workspace.branch.doubt(commit))
        raise


def _catch_up(workspace: Workspace, submitted: Submitted, console: Console) -> None:
    """Fast-forward the default branch if it is checked out here, or else say to pull."""
    clone, name = workspace.clone, workspace.branch.name
    if workspace.top is None or workspace.repository.remote is None:
        return
    if clone.git.ask("symbolic-ref", "--quiet", "HEAD") != f"refs/heads/{name}":
        console.say(f"{name} is not checked out here. Run `git pull` on it to get the commit.")
    elif obstacle := fast_forward(clone, workspace.top, name, workspace.branch.tip, submitted):
        console.say(f"Your {name} was left as it is: {obstacle}. Run `git pull` to get the commit.")
        if submitted:
            console.say("If Git finds your copy of a submitted file in the way, discard that copy: the commit has it.")
