"""The commands for writing specs and trying them out: `validate`, `plan`, `render`, `simulate`, `init` and `demo`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from reconciler.cli.options import Context, Kubeconfig, Output, Ref, Repo, ReviewOutput, State, given, not_empty
from reconciler.cli.output import emit, emit_quoted, has_errors, progress_bar, say, show_review, show_validation, stage
from reconciler.model.errors import ReconcilerError, UsageError
from reconciler.model.views import Review
from reconciler.reports.simulation import history_json, history_text
from reconciler.reports.status.records import status_json
from reconciler.reports.text import count, plain, tally

if TYPE_CHECKING:
    from reconciler.analysis.replay.scoring import Scorer

CHANGES_PENDING = 4
"""The exit status of `plan --exit-code` if the plan would change something."""


def validate(repo: Repo = ".", ref: Ref = None, output: ReviewOutput = "text") -> None:
    """Check the specs, with no cluster.

    Example: `reconciler validate examples/repo`
    """
    from reconciler.commands.validate import check_specs

    specs, diagnostics, folder = check_specs(repo, ref)
    flavors = f"{count(len(specs.shared.flavors), 'flavor')}, " if specs.shared.flavors else ""
    summary = f"{count(len(specs.queues), 'queue')}, {flavors}{count(len(specs.jobs), 'job')}: {tally(diagnostics)}."
    show_validation(summary, diagnostics, output, folder)
    raise typer.Exit(has_errors(diagnostics))


def plan(
    invocation: typer.Context,
    repo: Repo = ".",
    ref: Ref = None,
    base: Annotated[
        str | None,
        Option(
            metavar="REF", callback=not_empty, help="Show only what merging into this branch, tag or commit would do."
        ),
    ] = None,
    backtest: Annotated[
        str | None,
        Option(
            metavar="PERIOD",
            callback=not_empty,
            help="With --base: replay the jobs of the last PERIOD, such as 30d, without the change and with it.",
        ),
    ] = None,
    actor: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Refuse changes to jobs whose queue does not list this account. Repeatable."),
    ] = None,
    offline: Annotated[bool, Option("--offline", help="Use the snapshot on the status branch, not a cluster.")] = False,
    upstream: Annotated[
        str | None,
        Option(
            metavar="REMOTE",
            envvar="RECONCILER_UPSTREAM",
            callback=not_empty,
            help="In a fork: the remote or URL that has the base and the status branch.",
        ),
    ] = None,
    state: State = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    watch: Annotated[bool, Option("--watch", help="Plan again on each save, until Ctrl-C.")] = False,
    comment: Annotated[bool, Option("--comment", help="Post the plan on the pull or merge request.")] = False,
    exit_code: Annotated[bool, Option("--exit-code", help="Exit with 4 if changes are pending.")] = False,
    output: ReviewOutput = "text",
) -> None:
    """Show what would start, wait or stop. Writes nothing.

    Example: `reconciler plan . --base main --offline`
    """
    from reconciler.commands.plan import Planner

    if offline and (flags := given(invocation, "state", "kubeconfig", "context")):
        raise UsageError(f"--offline uses no cluster. Leave out either it or --{flags[0]}.")
    if watch and (comment or exit_code):
        raise UsageError("--watch has no final plan. Leave out either it, or --comment and --exit-code.")
    actors = [name.strip().removeprefix("@") for name in actor or ()]
    if not all(actors):
        raise UsageError("--actor is empty. Give the account on the Git host that asks for the change.")
    if actors and not base:
        raise UsageError("--actor judges a change, so it needs --base.")
    backtests = None
    if backtest:
        from reconciler.commands.plan.backtest import TIME_IN_CI, Backtester

        if not base:
            raise UsageError("--backtest compares a change with its base, so it needs --base. Try --base main.")
        time_limit = TIME_IN_CI if comment else None
        backtests = Backtester(backtest, stage, state=None if offline else state, time_limit=time_limit)
    cluster = state, kubeconfig, context
    planner = Planner(
        repo, ref, base=base, upstream=upstream, offline=offline, cluster=cluster, actors=actors, backtests=backtests
    )

    def show_and_wait(result: Review | ReconcilerError) -> None:
        if isinstance(result, ReconcilerError):
            say(f"error: {result}")
        else:
            show_review(result, output, planner.folder)
        say("Waiting for a save. Ctrl-C ends this.\n")

    if watch:
        planner.watch(show_and_wait)
        return
    review = planner.review(comments_early=comment)
    show_review(review, output, planner.folder)
    if comment:
        say(planner.comment(review))
    raise typer.Exit(has_errors(review.diagnostics) or (CHANGES_PENDING if exit_code and review.pending else 0))


def render(
    repo: Repo = ".",
    job: Annotated[str | None, Option(metavar="ID", callback=not_empty, help="Only this job or matrix.")] = None,
    ref: Ref = None,
    output: Output = "text",
) -> None:
    """Print the Kubernetes objects that jobs become, env values included.

    Example: `reconciler render examples/repo --job vision/resnet`
    """
    from reconciler.commands.render import render_jobs
    from reconciler.reports.manifests import manifests_yaml

    manifests, diagnostics = render_jobs(repo, ref, job, say)
    if output == "json":
        emit({"apiVersion": "v1", "kind": "List", "items": manifests})
    else:
        emit_quoted(manifests_yaml(manifests))
    raise typer.Exit(has_errors(diagnostics))


def simulate(
    invocation: typer.Context,
    repo: Repo = ".",
    ref: Ref = None,
    state: State = None,
    start: Annotated[
        str | None, Option(metavar="TIME", callback=not_empty, help="When the simulation starts: a time, or now.")
    ] = None,
    until: Annotated[
        str | None, Option(metavar="TIME", callback=not_empty, help="When it ends: a time, or a duration such as 7d.")
    ] = None,
    recorded: Annotated[
        bool, Option("--history", help="Replay the recorded jobs under these queues, and not the declared ones.")
    ] = False,
    since: Annotated[
        str | None,
        Option(metavar="TIME", callback=not_empty, help="With --history, from when: a time, or how long ago."),
    ] = None,
    trace: Annotated[
        Path | None, Option(metavar="FILE", help="Replay this log: the output of sacct, or an SWF file.")
    ] = None,
    sort_policy: Annotated[
        str | None, Option(metavar="NAME", callback=not_empty, help="The order of a trace's queue. Default: fifo.")
    ] = None,
    backfill: Annotated[
        str | None, Option(metavar="MODE", help="For a trace: safe (the default), opportunistic, none or any.")
    ] = None,
    queue_for: Annotated[
        list[str] | None,
        Option(metavar="NAME=QUEUE", help="The queue for a Slurm account or partition, or a pattern. Repeatable."),
    ] = None,
    score_estimates: Annotated[
        bool, Option("--score-estimates", help="With --trace or --history, say how far off the estimated starts were.")
    ] = False,
    chart: Annotated[Path | None, Option(metavar="FILE.svg", help="Also draw the jobs and the use over time.")] = None,
    output: Output = "text",
) -> None:
    """Run every job of a repository, its records or a trace to its end, in virtual time.

    Example: `reconciler simulate examples/repo --chart timeline.svg`
    """
    if chart and (chart.suffix.lower() != ".svg" or chart.is_dir() or not chart.parent.is_dir()):
        raise UsageError(f"--chart: cannot write {chart}. Name a file that ends in .svg, in a folder that exists.")
    if since and not recorded:
        raise UsageError("--since goes with --history. To say when a simulation of the specs starts, use --start.")
    if queue_for and not trace:
        raise UsageError("--queue-for goes with --trace and the output of sacct.")
    scorer = _scorer(is_replay=bool(recorded or trace)) if score_estimates else None
    replayed = None
    if recorded:
        from reconciler.commands.simulate.history import simulate_history

        if flags_of_others := given(invocation, "trace", "start", "sort_policy", "backfill"):
            flag = flags_of_others[0].replace("_", "-")
            raise UsageError(f"--history replays the records under the specs' queues. Leave out either it or --{flag}.")
        replayed = simulate_history(repo, ref, state, progress_bar, since=since, until=until, on_pass=scorer)
        history = replayed.history
    elif trace:
        from reconciler.commands.simulate.trace_flags import TraceFlags, simulate_trace

        if start or until:
            raise UsageError("A trace has its own times. Leave out either it, or --start and --until.")
        site_flags = given(invocation, "repo", "ref", "state")
        flags = TraceFlags(trace, repo, ref, state, site_flags, sort_policy, backfill, queue_for or ())
        history = simulate_trace(flags, progress_bar, scorer)
    elif sort_policy or backfill is not None:
        raise UsageError("--sort-policy and --backfill go with --trace. A Queue has sortPolicies and backfill.")
    else:
        from reconciler.commands.simulate.repository import simulate_repository

        history = simulate_repository(repo, ref, state, progress_bar, start=start, until=until)
    history = replace(history, score=scorer.score()) if scorer else history
    if replayed:
        from reconciler.reports.replays import replay_json, replay_text

        replayed = replayed._replace(history=history)
        emit(replay_json(replayed) if output == "json" else replay_text(replayed))
    else:
        emit(history_json(history) if output == "json" else history_text(history))
    if chart:
        from reconciler.reports.charts.timeline import timeline_chart

        chart.write_text(timeline_chart(history), encoding="utf-8")
    raise typer.Exit(has_errors(history.diagnostics))


def _scorer(*, is_replay: bool) -> "Scorer":
    from reconciler.analysis.replay.scoring import Scorer

    if not is_replay:
        raise UsageError("--score-estimates goes with --trace or --history, whose jobs have true run times.")
    return Scorer()


def init(
    folder: Annotated[
        str | None,
        Argument(
            metavar="DIR", callback=not_empty, help="The folder to write to. --team and --pages default to this one."
        ),
    ] = None,
    team: Annotated[
        list[str] | None,
        Option(metavar="NAME=PEOPLE", help="Add a team: NAME=@GROUP, or NAME=USER,USER for no reviewer. Repeatable."),
    ] = None,
    parent: Annotated[str | None, Option(metavar="QUEUE", help="The parent of the new teams' queues.")] = None,
    cluster: Annotated[str | None, Option(metavar="NAME", help="The Cluster of the new teams' queues.")] = None,
    ci: Annotated[
        Literal["github", "gitlab", "gitea", "forgejo"] | None,
        Option(
            case_sensitive=False, help="The Git host. Default: github, or when adding, the one that the files show."
        ),
    ] = None,
    install_from: Annotated[
        str | None, Option(metavar="URL", help="The URL that CI installs reconciler from, for pip.")
    ] = None,
    owner: Annotated[str | None, Option(metavar="NAME", help="Who reviews changes of quota, for CODEOWNERS.")] = None,
    pages: Annotated[
        bool, Option("--pages", help="Add the workflow that publishes the pages as a site, which may be public.")
    ] = False,
    from_cluster: Annotated[
        bool, Option("--from-cluster", help="Take the queues from Kueue, Volcano or ElasticQuotas.")
    ] = False,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    output: Output = "text",
) -> None:
    """Write a starter repository, or add teams or a published site to one. No file is overwritten.

    Example: `reconciler init jobs --ci gitlab --from-cluster`
    """
    from reconciler.commands.init.command import initialise
    from reconciler.commands.init.teams import Request
    from reconciler.commands.init.teams.queues import Placement

    if (kubeconfig or context) and not from_cluster:
        say("note: no cluster is read without --from-cluster.")
    imported = (kubeconfig, context) if from_cluster else None
    request = Request(folder, team or [], Placement(parent, cluster), ci, install_from, owner, imported)
    written, kept, left, source, next_steps, changed, warnings = initialise(request, pages=pages)
    say(*(f"warning: {each}" for each in warnings))
    if output == "json":
        files = {"written": written, "kept": kept, "changed": changed}
        emit({"version": 1, **files, "notCarriedOver": left, "installFrom": source, "warnings": warnings})
        return
    lines = [f"wrote {path}" for path in written] + [f"added lines to {path}" for path in changed]
    lines += [f"kept {path}, which was there" for path in kept]
    if left:
        lines += ["", "Not carried over:", *(f"  {line}" for line in left)]
    emit("\n".join(map(plain, [*lines, "", "Next:", *(f"  {step}" for step in next_steps)])))


def demo(
    folder: Annotated[Path | None, Argument(metavar="DIR", help="Where to leave the repository.")] = None,
    output: Output = "text",
) -> None:
    """Play a pull request through to its outcome, on a simulated cluster.

    Example: `reconciler demo /tmp/jobs`
    """
    from reconciler.commands.demo import run_demo

    if output == "text":
        run_demo(folder, emit)
    else:
        repository, status = run_demo(folder, lambda text: say(*text.split("\n")))
        emit({**status_json(status), "repository": str(repository)})
