"""Helpers for the kinds whose operators make numbered pods from one plain template for each role.

Plug-ins import these functions, so their names and signatures are public.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from reconciler.model.objects import dig
from reconciler.model.pod_traits import VARIES
from reconciler.model.pods import Container, PodSet, amounts
from reconciler.model.quantities import parse_resources
from reconciler.specs.documents.pods import whole_pod_problems
from reconciler.specs.fields import MAX_REPLICAS
from reconciler.specs.problems import Path, Problem, below
from reconciler.workloads.adapter import Template
from reconciler.workloads.host_names import last_pod
from reconciler.workloads.live import maps


def role_template(role: str, count: int, holder: object, path: Path) -> list[Template]:
    """The pod template in the field `template` of `holder`, which is at `path`. Empty if it has none with a spec."""
    pod = dig(holder, "template")
    return [Template(role, count, pod, (*path, "template"))] if isinstance(dig(pod, "spec"), dict) else []


def pod_problems(holder: object, path: Path) -> list[Problem]:
    """The problems of the pod template in the field `template` of `holder`, which is at `path`."""
    pod = dig(holder, "template")
    return below((*path, "template"), whole_pod_problems(pod)) if isinstance(pod, dict) else []


def size_problems(templates: Sequence[Template], path: Path) -> Iterator[Problem]:
    """A problem if a job has no pods, and one for each role that has too many."""
    if not any(template.count for template in templates):
        yield Problem(path, "this job has no pods. Give a role at least one replica")
    for template in templates:
        if template.count > MAX_REPLICAS:
            yield Problem(template.path, f"{template.role} has more than {MAX_REPLICAS} pods. Use fewer")


def numbered(templates: Sequence[Template]) -> list[str]:
    """The suffix of the last pod's name in each role, for `name_problems`."""
    return [last_pod(template.role, template.count) for template in templates if template.count]


def index_label(count: int) -> str:
    """The value of a label that numbers so many pods, for `Adapter.added_labels`."""
    return "0" if count == 1 else VARIES


def default_port(template: Template, name: str, port: int) -> int:
    """The port that an operator adds to a pod which has none of that name, or 0, for `Adapter.added_port`."""
    stated = (
        each for container in maps(dig(template.pod, "spec", "containers")) for each in maps(container.get("ports"))
    )
    return 0 if any(each.get("name") == name for each in stated) else port


def with_init_container(pod_set: PodSet, requests: dict[str, str]) -> PodSet:
    """The pod set with an init container that the operator adds after the template's own."""
    added = Container(amounts(parse_resources(requests)), init=True)
    return replace(pod_set, shape=replace(pod_set.shape, containers=(*pod_set.shape.containers, added)))


def twin_problems(names: Sequence[str], path: Path) -> Iterator[Problem]:
    """A problem for each role that repeats an earlier one's name, in the list at `path`."""
    for index, name in enumerate(names):
        if name in names[:index]:
            yield Problem((*path, index, "name"), f'two roles are named "{name}". Rename one')
