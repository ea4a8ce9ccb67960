"""The commands that take nodes out of use and give them back: `drain` and `undrain`."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from reconciler.cli.changing import Clone, DryRun, Pr, Yes, run_change
from reconciler.cli.options import Output, not_empty
from reconciler.cli.output import emit

if TYPE_CHECKING:
    from reconciler.commands.changes.types import Base, Change

Nodes = Annotated[list[str], Argument(metavar="NODE...", help="Nodes, each by its name or as CLUSTER/NAME.")]


def drain(
    nodes: Nodes,
    by: Annotated[
        str | None,
        Option(
            metavar="TIME",
            callback=not_empty,
            help="Evict what would still run then: a time with a zone, a duration like 4h, or now.",
        ),
    ] = None,
    repo: Clone = ".",
    yes: Yes = False,
    pr: Pr = False,
    dry_run: DryRun = False,
    output: Output = "text",
) -> None:
    """Empty nodes for maintenance, by a commit. Shows their jobs, the work at stake and when each is free.

    Example: `reconciler drain gpu-3 gpu-4 --by 2027-01-12T09:00Z --dry-run`
    """
    from reconciler.commands.drain import edits
    from reconciler.reports.status.occupancy import drain_text, occupancy_json

    deadline = edits.Deadline.parse(by) if by else None
    shown: list[list[str]] = []

    def edit(base: "Base") -> "Change":
        """Print the jobs before any question. After a lost race, that is repeated only if they are other jobs."""
        change, occupancy = edits.drain(nodes, deadline, base)
        if occupancy is None:
            return replace(change, details={"snapshot": None, "nodes": None})
        jobs = sorted({job.id for each in occupancy.nodes for job in each.jobs})
        if output == "text" and jobs not in shown:
            shown.append(jobs)
            emit(drain_text(occupancy) + "\n")
        return replace(change, details={"jobs": jobs, **occupancy_json(occupancy)})

    run_change(edit, repo, yes=yes, pr=pr, dry_run=dry_run, output=output)


def undrain(
    nodes: Nodes, repo: Clone = ".", yes: Yes = False, pr: Pr = False, dry_run: DryRun = False, output: Output = "text"
) -> None:
    """Give drained nodes back to the jobs, by a commit.

    Example: `reconciler undrain gpu-3`
    """
    from reconciler.commands.drain import edits

    run_change(partial(edits.undrain, nodes), repo, yes=yes, pr=pr, dry_run=dry_run, output=output)
