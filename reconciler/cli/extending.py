"""The `extend` command."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from reconciler.cli.changing import Clone, DryRun, Pr, Terminal, Yes, run_change
from reconciler.cli.options import Context, Kubeconfig, Output
from reconciler.cli.output import emit, say
from reconciler.model.errors import UsageError
from reconciler.model.times import format_duration, format_instant, parse_duration

if TYPE_CHECKING:
    from reconciler.commands.changes.types import Base
    from reconciler.commands.extend.locating import Located


def extend(
    job: Annotated[
        str, Argument(metavar="ID", help="A job, a matrix or a session, as NAMESPACE/NAME or a name alone.")
    ],
    duration: Annotated[str, Argument(metavar="DURATION", help="How much to add, like 2h.")],
    repo: Clone = ".",
    yes: Yes = False,
    pr: Pr = False,
    dry_run: DryRun = False,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    output: Output = "text",
) -> None:
    """Add to a job's time limit, by a commit or on a submitted job's object.

    Example: `reconciler extend vision/train 2h`
    """
    from reconciler.commands.changes.workspace import open_workspace
    from reconciler.commands.extend import declared
    from reconciler.commands.extend.locating import locate

    more = _seconds(duration)
    with open_workspace(repo, Terminal(yes=yes), commits=False) as workspace:
        base = workspace.base()
        if located := locate(job, more, base):
            if pr:
                raise UsageError(f"{job} is not in Git, so there is no commit to propose. Leave out --pr.")
            _extend_object(located, more, base, (kubeconfig, context), dry_run=dry_run, output=output)
            return
    run_change(partial(declared.extend, job, more), repo, yes=yes, pr=pr, dry_run=dry_run, output=output)


def _seconds(duration: str) -> int:
    try:
        seconds = parse_duration(duration.removeprefix("+"))
    except ValueError as error:
        raise UsageError(f"{error}.") from None
    if not seconds:
        raise UsageError(f"{duration} adds nothing. Give a duration like 2h.")
    return seconds


def _extend_object(
    job: "Located", more: int, base: "Base", cluster: tuple[Path | None, str | None], *, dry_run: bool, output: str
) -> None:
    from reconciler.commands.extend.locating import cluster_of
    from reconciler.commands.extend.submitted import extend_object, is_taken_up

    job_id = f"{job.ref.namespace}/{job.ref.name}"
    with cluster_of(job, base, *cluster) as api:
        extended = extend_object(api, job.ref, more, base, job.dated, dry_run=dry_run)
        say(*extended.notes, *(f"warning: {each}" for each in extended.warnings))
        if extended.ends and not dry_run and not is_taken_up(api, job.ref, extended.ends):
            say(f"The reconciler has yet to confirm it. For the limit in force: reconciler explain {job_id}")
    limit, ends = format_duration(extended.limit), extended.ends and format_instant(extended.ends)
    if output == "json":
        emit({"version": 1, "jobs": [job_id], "commit": None, "timeLimit": limit, "end": ends, "dryRun": dry_run})
    else:
        emit("Nothing was changed." if dry_run else f"Extended {job_id} by {format_duration(more)}, to {limit}.")
