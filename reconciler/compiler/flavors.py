"""Compiles the Flavor documents, and checks the flavors that queues and jobs name."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from reconciler.compiler.declarations import JobDeclaration, QueueDeclaration
from reconciler.compiler.record_facts import RecordFacts
from reconciler.model.diagnostics import Diagnostic, error, warning
from reconciler.model.flavors import Flavor
from reconciler.model.pods import Toleration
from reconciler.model.queues import Queue
from reconciler.model.specs import SharedSpecs
from reconciler.scheduling.quota import QuotaTree
from reconciler.specs.documents.flavor import FlavorDocument
from reconciler.specs.problems import hint
from reconciler.specs.yaml.reading import Document


def flavor_of(document: Document, parsed: FlavorDocument) -> Flavor:
    """What a valid Flavor document declares."""
    spec = parsed.spec
    return Flavor(
        name=parsed.metadata.name,
        file=document.file,
        line=document.line(("metadata", "name")),
        node_selector=spec.node_selector,
        tolerations=tuple(Toleration(**each.model_dump(exclude_none=True)) for each in spec.tolerations),
        topology_levels=tuple(spec.topology_levels),
        levels_line=document.line(("spec", "topologyLevels")),
        prices=spec.prices,
    )


def catch_all_warnings(flavors: Mapping[str, Flavor | None]) -> Iterator[Diagnostic]:
    """A warning for each Flavor that takes in every node, and so also those of the other Flavors."""
    for flavor in flavors.values():
        if flavor and not flavor.node_selector and len(flavors) > 1:
            message = (
                f'Flavor "{flavor.name}" has an empty nodeSelector, so its jobs may take the nodes of other flavors '
                "without their quota. Add a label that only its nodes have"
            )
            yield warning(flavor.file, flavor.line, message)


def with_flavors_in_use(shared: SharedSpecs, queues: Iterable[Queue], records: RecordFacts) -> SharedSpecs:
    """The shared specs, with the last good spec of each removed Flavor that a queue in force still lists.

    Such a queue has an error and stands as it was recorded. Without the Flavor, its guarantee would protect nobody.
    """
    listed = {quota.name for queue in queues for quota in queue.flavors} - shared.flavors.keys()
    if not listed:
        return shared
    recorded = records.last_good()["Flavor"]
    return replace(shared, flavors={**shared.flavors, **{name: recorded.get(name) for name in sorted(listed)}})


def unknown_flavor(name: str, shared: SharedSpecs) -> str:
    """The message for a flavor that no file declares."""
    advice = hint(name, sorted(shared.flavors)) if shared.flavors else "Declare it as a Flavor"
    return f'unknown flavor "{name}". {advice}'


def usable_by_flavors(
    declaration: QueueDeclaration, recorded: Queue | None, shared: SharedSpecs
) -> tuple[bool, list[Diagnostic]]:
    """Whether the flavors that a queue lists let its declared spec take effect, and what is wrong with them.

    A queue in force does not take up a new flavor until that has a good spec. Its running jobs could not be charged to
    the flavor, so they would lose the guarantee that the change moves there, and could be evicted.
    """
    assert declaration.queue is not None
    had = {quota.name for quota in recorded.flavors} if recorded else set()
    found, is_usable = [], True
    for index, name in enumerate(quota.name for quota in declaration.queue.flavors):
        line = declaration.lines[f"flavors.{index}"]
        if name not in shared.flavors and not shared.has_unknown_flavor:
            # The names of GPU types are so alike that the nearest would be taken for a misspelling.
            is_gone = f'unknown flavor "{name}": its Flavor is gone. Restore that, or remove it here too'
            found.append(error(declaration.file, line, is_gone if name in had else unknown_flavor(name, shared)))
            is_usable = False
        elif recorded and name not in had and shared.flavors.get(name) is None:
            message = f'queue "{declaration.name}" keeps its earlier spec until the Flavor "{name}" has no errors'
            found.append(warning(declaration.file, line, message))
            is_usable = False
    return is_usable, found


def job_flavor_errors(job: JobDeclaration, tree: QuotaTree, shared: SharedSpecs) -> Iterator[Diagnostic]:
    """An error for each flavor that a job names and that no file declares, or that none of its queues has.

    A queue with no flavors may use any node, and so any flavor.
    """
    assert job.job_template is not None
    offered = [tree.flavors_of(queue) for queue in job.queues]
    for name, line in job.job_template.run_options.flavors:
        if name not in shared.flavors and not shared.has_unknown_flavor:
            yield error(job.file, line, unknown_flavor(name, shared))
        elif shared.flavors.get(name) and all(names and name not in names for names in offered):
            queues = " or ".join(f'"{queue}"' for queue in job.queues)
            choices = ", ".join(dict.fromkeys(each for names in offered for each in names))
            yield error(job.file, line, f'flavor "{name}" is not among those of queue {queues}. Use one of: {choices}')
