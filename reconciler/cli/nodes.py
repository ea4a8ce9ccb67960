"""`reconciler nodes`."""

from reconciler.cli.options import Context, Format, Kubeconfig, Output, State
from reconciler.cli.output import emit


def nodes(
    state: State = None, kubeconfig: Kubeconfig = None, context: Context = None, output: Output = Format.TEXT
) -> None:
    """Show what each node has and has idle, and the largest pod that would still fit.

    Example: `reconciler nodes --context east`
    """
    from reconciler.commands.nodes import read_inventory
    from reconciler.reports.status.nodes import nodes_json, nodes_text
    from reconciler.service.target import choose_target
    from reconciler.service.wiring import wall_clock

    target = choose_target(state, kubeconfig, context, wall_clock)
    emit((nodes_json if output is Format.JSON else nodes_text)(read_inventory(target), simulated=target.simulated))
