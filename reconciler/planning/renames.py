"""Which queues were renamed. Git shows only that one name went and another came, so this goes by what they share.

The new name takes over the old one's jobs and past use. Otherwise it would start out with its whole quota, budget and
fair share unspent.
"""

from collections import Counter

from reconciler.model.queues import Queue
from reconciler.model.records import Records
from reconciler.model.specs import Specs


def new_renames(specs: Specs, records: Records) -> dict[str, str]:
    """The renames that the records lack, from the old name to the new. A split or a merge is not a rename."""
    if specs.halted:
        return {}
    former, declared = records.renames(), specs.queues.keys() - specs.vanished
    # One that was removed earlier, or whose own file cannot be read, did not go for the sake of a new one.
    gone = [
        each.spec
        for name, each in records.queues.items()
        if not (name in declared or name in former or each.removed or each.spec.file in specs.unreadable)
    ]
    new = [specs.queues[name] for name in sorted(declared) if name not in records.queues or name in former]
    pairs = [(old.name, queue.name) for old in gone for queue in new if _continues(queue, old, specs, records)]
    times = Counter(name for pair in pairs for name in pair)
    return {old: name for old, name in pairs if times[old] == times[name] == 1}


def all_renames(specs: Specs, records: Records, new: dict[str, str]) -> dict[str, str]:
    """From each former name to the present one. A name that is declared again is no longer a former one."""
    declared = set() if specs.halted else specs.queues.keys() - specs.vanished
    return {old: new.get(name, name) for old, name in records.renames().items() if old not in declared} | new


def _continues(queue: Queue, old: Queue, specs: Specs, records: Records) -> bool:
    """True if a new queue has the old one's children, or its place with either its quota or one of its jobs."""
    children = (specs.queues.get(name) for name, each in records.queues.items() if each.spec.parent == old.name)
    if any(child and child.parent == queue.name for child in children):
        return True
    if (queue.namespace, queue.cluster) != (old.namespace, old.cluster):
        return False
    quota = queue.min, queue.max, queue.budget
    if any(quota) and (*quota, queue.node_selector) == (old.min, old.max, old.budget, old.node_selector):
        return True
    jobs = (specs.jobs.get(record.id) for record in records.live.values() if record.queue == old.name)
    return any(rendered.queue == queue.name for job in jobs if job for rendered in job.renderings)
