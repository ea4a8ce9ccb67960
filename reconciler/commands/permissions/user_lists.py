"""Says who may alter the jobs of each queue, and words the error for anyone else."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from reconciler.commands.permissions.alterations import Alteration, Comparison
from reconciler.model.diagnostics import Diagnostic, error, first_few, warning
from reconciler.model.queues import Queue
from reconciler.model.records import Records
from reconciler.model.specs import Specs
from reconciler.model.users import user_key
from reconciler.specs.problems import quoted

_NO_ACTOR = "Have this CI job pass the request's author with --actor, as the one that `reconciler init` writes does"


def has_lists(specs: Specs, records: Records) -> bool:
    """Whether any queue lists its users. Without one, there is nothing to compare."""
    queues = (*specs.queues.values(), *(record.spec for record in records.queues.values()))
    return any(queue.permissions.users is not None for queue in queues)


def is_listed(actor: str, queue: Queue) -> bool:
    return user_key(actor) in map(user_key, queue.permissions.users or ())


class UserLists:
    """The `permissions.users` of the base's queues. A change to a list counts only once it is merged."""

    def __init__(self, comparison: Comparison) -> None:
        self._comparison, base, records = comparison, comparison.base, comparison.records
        # A record may name a queue that was renamed, or that was removed and stays until its jobs have ended.
        self._queues = {name: record.spec for name, record in records.queues.items()}
        self._queues |= {old: base.queues[new] for old, new in records.renames().items() if new in base.queues}
        self._queues |= base.queues

    def guarding(self, alteration: Alteration) -> list[Queue]:
        """The queues whose lists have a say in an alteration."""
        found = (self._as_in_the_base(name) for name in sorted(alteration.queues))
        return [queue for queue in found if queue and queue.permissions.users is not None]

    def refusals(self, alterations: Iterable[Alteration], actors: Sequence[str]) -> Iterator[Diagnostic]:
        """An error for each job or matrix that one of the actors may not alter. With no actors, none may be altered."""
        refused = set()
        for each in alterations:
            for queue in self.guarding(each):
                strangers = [actor for actor in actors if not is_listed(actor, queue)]
                if (strangers or not actors) and each.subject not in refused:
                    refused.add(each.subject)
                    why = self._why(queue, strangers, actors) if actors else _unnamed(queue)
                    yield error(each.file, each.line, f"{each.subject}: this change {each.how}, and {why}")

    def notices(self, actors: Sequence[str]) -> Iterator[Diagnostic]:
        """A warning for each queue of others whose jobs the platform's files alter. It is for those files' owners."""
        jobs = self._comparison.altered_by_the_platform()
        counts = Counter(each.queue for job in jobs for each in job.renderings)
        for name, number in counts.items():
            queue = self._queues.get(name)
            if queue and queue.permissions.users is not None and not all(is_listed(each, queue) for each in actors):
                message = (
                    f'the platform\'s files alter the pods or storage of {number:,} of the jobs of queue "{name}". '
                    "permissions.users does not cover those files, so have their owner review this"
                )
                yield warning(queue.file, queue.line, message)

    def _as_in_the_base(self, name: str | None) -> Queue | None:
        """The queue, or for a new one the nearest above it that the base has. Its own list is not yet merged."""
        declared = self._comparison.head.queues
        while name is not None and name not in self._queues:
            name = declared[name].parent if name in declared else None
        return None if name is None else self._queues[name]

    def _why(self, queue: Queue, strangers: Sequence[str], actors: Sequence[str]) -> str:
        users, stranger = queue.permissions.users, strangers[0]
        cause = f'{quoted(stranger)} is not in permissions.users of queue "{queue.name}"'
        changed = self._comparison.head.queues.get(queue.name)
        if changed and (changed.permissions.users is None or is_listed(stranger, changed)):
            return f"{cause}, as the base has it. A change to that list has to be merged first"
        if not users:
            return f"{cause}, which lists nobody. Have the list changed first"
        if len(strangers) < len(actors):
            return f"{cause}. Its author and whoever last pushed to or edited the request must both be listed"
        return f"{cause}. Have it requested by one who is: {first_few(users, 5)}"


def _unnamed(queue: Queue) -> str:
    return f'queue "{queue.name}" has permissions.users. {_NO_ACTOR}'
