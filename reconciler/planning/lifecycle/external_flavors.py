"""What flavors mean for a job from outside Git, whose manifest no compiler has checked or rendered."""

from dataclasses import replace

from reconciler.model.jobs import RenderedJob
from reconciler.model.queues import Queue
from reconciler.model.snapshot import Submission
from reconciler.planning.policy import Policy
from reconciler.specs.problems import hint


def confined(rendered: RenderedJob, queue: Queue, policy: Policy) -> RenderedJob:
    """The job with the node selector of its queue, which it is given only in a queue that has flavors."""
    if not (queue.node_selector and _flavors_of(queue, policy)):
        return rendered
    pod_sets = []
    for each in rendered.pod_sets:
        selector = tuple(sorted({*each.shape.rules.selector, *queue.node_selector.items()}))
        pod_sets.append(replace(each, shape=replace(each.shape, rules=replace(each.shape.rules, selector=selector))))
    return replace(rendered, pod_sets=tuple(pod_sets), queue_selector=tuple(sorted(queue.node_selector.items())))


def flavor_trouble(submission: Submission, queue: Queue, policy: Policy) -> str:
    """Why a submission cannot be bound as it asks to be, or as its queue requires. Empty if it can."""
    offered = _flavors_of(queue, policy)
    if not offered:
        unused = "it names flavors, and its queue has none to bind it to. Remove the annotation, and use a nodeSelector"
        return unused if submission.flavors else ""
    for name in submission.flavors:
        if name not in offered and name in policy.flavors:
            return f'its queue has no flavor "{name}". Use one of: {", ".join(offered)}'
        if name not in offered:
            return f'unknown flavor "{name}". {hint(name, offered)}'
    for key, value in (pair for each in submission.pod_sets for pair in each.shape.rules.selector):
        if queue.node_selector.get(key, value) != value:
            return f"its queue is confined to nodes with {key}={queue.node_selector[key]}, and it selects others"
    return ""


def _flavors_of(queue: Queue, policy: Policy) -> list[str]:
    """The flavors of the nearest queue that has some, from this one upward."""
    quotas = next((each.flavors for each in policy.tree.chain(queue.name) if each.flavors), ())
    return [quota.name for quota in quotas]
