"""`reconciler init`."""

from contextlib import closing
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from reconciler.cli.options import Context, Format, Kubeconfig, Output, not_empty
from reconciler.cli.output import emit, say
from reconciler.model.errors import UsageError
from reconciler.reports.text import plain


class Ci(StrEnum):
    GITHUB = "github"
    GITLAB = "gitlab"


def init(
    folder: Annotated[
        str, Argument(metavar="DIR", callback=not_empty, help="The folder to write to. Made if it is missing.")
    ],
    ci: Annotated[Ci, Option(case_sensitive=False, help="The host to write a workflow for.")] = Ci.GITHUB,
    install_from: Annotated[str | None, Option(help="The URL that CI installs reconciler from, for pip.")] = None,
    owner: Annotated[str | None, Option(help="Who reviews changes of quota, for CODEOWNERS.")] = None,
    from_cluster: Annotated[
        bool, Option("--from-cluster", help="Take the queues from Kueue, Volcano or ElasticQuotas.")
    ] = False,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    output: Output = Format.TEXT,
) -> None:
    """Write a starter repository. No file is overwritten.

    Example: `reconciler init jobs --ci gitlab --from-cluster`
    """
    from reconciler.cluster.kubernetes import connect
    from reconciler.commands.init.importing.cluster import import_queues
    from reconciler.commands.init.install_source import install_source
    from reconciler.commands.init.starter import code_owners_path, starter_files, write_new

    source, imported = install_source(install_from), None
    if from_cluster:
        if (api := connect(kubeconfig, context)) is None:
            raise UsageError("--from-cluster needs a cluster. Give --kubeconfig, or set KUBECONFIG.")
        with closing(api):
            imported = import_queues(api)
    elif kubeconfig or context:
        say("note: no cluster is read without --from-cluster.")
    contents = starter_files(Path(folder), ci, source, owner, imported)
    kept = write_new(Path(folder), contents)
    written, left = sorted(contents.keys() - kept), imported.left if imported else []
    if output is Format.JSON:
        emit({"version": 1, "written": written, "kept": kept, "notCarriedOver": left, "installFrom": source})
        return
    lines = [*(f"wrote {path}" for path in written), *(f"kept {path}, which was there" for path in kept)]
    if left:
        lines += ["", "Not carried over:", *(f"  {line}" for line in left)]
    lines += ["", "Next:", f"  Run `reconciler plan {folder}`, then commit the folder as a Git repository and push it."]
    if source is None:
        lines.append("  Set the CI variable RECONCILER_INSTALL to the URL that pip installs reconciler from.")
    if ci is Ci.GITLAB:
        lines.append("  For comments, set the masked CI variable GITLAB_TOKEN: a Reporter's token with the api scope.")
    if (owners := code_owners_path(Path(folder))) in kept or owner is None:
        lines.append(f"  Name in {owners} who reviews changes of quota.")
    emit("\n".join(map(plain, lines)))
