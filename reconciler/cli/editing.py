"""The commands that edit the specs of jobs which Git has already."""

from functools import partial
from typing import Annotated

from typer import Argument, Option

from reconciler.cli.changing import Clone, DryRun, Follow, Pr, Yes, run_change
from reconciler.cli.options import Context, Kubeconfig, Output, Queues
from reconciler.model.errors import UsageError
from reconciler.model.times import parse_duration

Ids = Annotated[
    list[str], Argument(metavar="ID...", help="Jobs, matrices or trials, each as NAMESPACE/NAME or a name alone.")
]


def rerun(
    ids: Ids,
    failed: Annotated[bool, Option("--failed", help="Only the jobs and trials that have failed.")] = False,
    repo: Clone = ".",
    yes: Yes = False,
    pr: Pr = False,
    dry_run: DryRun = False,
    follow: Follow = False,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    output: Output = "text",
) -> None:
    """Run jobs again, by a commit that raises their run.

    Example: `reconciler rerun vision/sweep --failed`
    """
    from reconciler.commands.edit import runs

    edit = partial(runs.rerun, ids, failed=failed)
    run_change(edit, repo, yes=yes, pr=pr, dry_run=dry_run, follow=follow, output=output, cluster=(kubeconfig, context))


def stop(
    ids: Ids, repo: Clone = ".", yes: Yes = False, pr: Pr = False, dry_run: DryRun = False, output: Output = "text"
) -> None:
    """End jobs that wait or run, by a commit.

    Example: `reconciler stop vision/train`
    """
    from reconciler.commands.edit import states

    run_change(partial(states.stop, ids), repo, yes=yes, pr=pr, dry_run=dry_run, output=output)


def hold(
    ids: Ids, repo: Clone = ".", yes: Yes = False, pr: Pr = False, dry_run: DryRun = False, output: Output = "text"
) -> None:
    """Keep jobs from starting, by a commit.

    Example: `reconciler hold vision/train`
    """
    from reconciler.commands.edit import states

    run_change(partial(states.hold, ids), repo, yes=yes, pr=pr, dry_run=dry_run, output=output)


def pause(
    ids: Ids, repo: Clone = ".", yes: Yes = False, pr: Pr = False, dry_run: DryRun = False, output: Output = "text"
) -> None:
    """End jobs' attempts and let them wait for release, by a commit.

    Example: `reconciler pause vision/train`
    """
    from reconciler.commands.edit import states

    run_change(partial(states.pause, ids), repo, yes=yes, pr=pr, dry_run=dry_run, output=output)


def release(
    ids: Ids,
    repo: Clone = ".",
    yes: Yes = False,
    pr: Pr = False,
    dry_run: DryRun = False,
    follow: Follow = False,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    output: Output = "text",
) -> None:
    """Let held or paused jobs start, by a commit.

    Example: `reconciler release vision/train`
    """
    from reconciler.commands.edit import states

    run_change(
        partial(states.release, ids),
        repo,
        yes=yes,
        pr=pr,
        dry_run=dry_run,
        follow=follow,
        output=output,
        cluster=(kubeconfig, context),
    )


def archive(
    older_than: Annotated[
        str, Option(metavar="DURATION", help="Only the jobs that ended at least this long ago, like 30d.")
    ] = "0s",
    queue: Queues = None,
    simulated: Annotated[
        bool, Option("--simulated", help="Go by the records of simulated runs, where there are no real ones.")
    ] = False,
    repo: Clone = ".",
    yes: Yes = False,
    pr: Pr = False,
    dry_run: DryRun = False,
    output: Output = "text",
) -> None:
    """Move the specs of finished jobs out of the way, by a commit.

    Example: `reconciler archive --older-than 30d`
    """
    from reconciler.commands import archive as archiving

    try:
        seconds = parse_duration(older_than)
    except ValueError as error:
        raise UsageError(f"--older-than: {error}.") from None
    edit = partial(archiving.archive, older_than=seconds, queues=queue or (), simulated=simulated)
    run_change(edit, repo, yes=yes, pr=pr, dry_run=dry_run, output=output)
