"""The warnings about DeviceClasses whose devices are not counted as the platform's owner may expect."""

from collections.abc import Iterable, Iterator

from reconciler.model.clusters import called
from reconciler.model.devices import OTHER_CLASSES, UNCOUNTED
from reconciler.model.diagnostics import Diagnostic, warning
from reconciler.planning.accounts.devices.claims import DeviceCosts
from reconciler.specs.problems import closest


def device_warnings(clusters: Iterable[DeviceCosts]) -> Iterator[Diagnostic]:
    """Those of all clusters. They are about the cluster itself, and so belong to no file."""
    return (warning(".", 1, f"in {called(each.cluster)}, {message}") for each in clusters for message in _of(each))


def _of(costs: DeviceCosts) -> Iterator[str]:
    classes = costs.devices.classes
    for name, each in classes.items():
        if each.trouble and costs.names.of_class(name) not in ("", UNCOUNTED):
            yield f'some devices are not counted, as a selector of DeviceClass "{name}" has no value: {each.trouble}'
    for name, resource in costs.names.clashes():
        yield (
            f'devices of DeviceClass "{name}" count as {resource}, and not as {costs.names.of_class(name)}, since '
            "another class selects them too. Give both one name under the Cluster's deviceClasses"
        )
    if not costs.devices.unreadable:
        for name in costs.declared.keys() - {*classes, OTHER_CLASSES}:
            meant = closest(name, classes)
            advice = f'Did you mean "{meant}"?' if meant else "Install its driver, or remove the entry"
            yield f'there is no DeviceClass "{name}", which deviceClasses names. {advice}'
