"""`logs`: one container after another, so that memory does not grow with the logs. A page is cut from each."""

import logging
import re
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from typing import NamedTuple

from reconciler.cluster.api import Rejected
from reconciler.cluster.logs import Container, Found, LogApi, find, read
from reconciler.model.errors import ReconcilerError, Unreachable, UsageError
from reconciler.model.views.logs import Line

log = logging.getLogger(__name__)

_ID = re.compile(r"(?:([a-z0-9-]{1,63})/)?([a-z0-9](?:[a-z0-9.-]{0,61}[a-z0-9])?)")


class Page(NamedTuple):
    number: int
    size: int
    from_end: bool


class Logs:
    """`has_next_page` and `failures` are known once the lines have been read."""

    def __init__(self, api: LogApi, wanted: str, role: str | None) -> None:
        if not (match := _ID.fullmatch(wanted)):
            raise UsageError(f'"{wanted}" is not the id of a job. Give NAME or NAMESPACE/NAME.')
        self.api, self._role = api, role
        self.has_next_page = False
        self.failures: list[ReconcilerError] = []
        self._noted: set[str] = set()
        try:
            found = find(api, match[1] or "", match[2])
        except Rejected as rejection:
            advice = "" if match[1] else " NAMESPACE/NAME needs rights in that namespace only."
            raise ReconcilerError(f"cannot look for the pods: {rejection}.{advice}") from None
        if len(found.ids) > 1:
            raise UsageError(f"Several jobs are named {wanted}. Give one of: {', '.join(sorted(found.ids))}.")
        record = f"`reconciler explain {wanted}` shows its record, with each pod's exit code and reason."
        if not found.ids:
            raise ReconcilerError(
                f"The cluster has no job {wanted}: it has not started, or its pods and their logs are gone. {record} "
                "If it runs in another cluster, name that with --context."
            )
        if found.over and not found.containers:
            raise ReconcilerError(f"The pods of {wanted} are gone, and their logs with them. {record}")
        (self.id,) = found.ids
        self.found = self._of_role(found)
        self._roles = ", ".join(sorted({each.writer.role for each in found.containers}))
        if not found.containers:
            log.info("%s has no pods yet", self.id)

    def require_role(self) -> None:
        if self._roles and not self.found.containers:
            raise UsageError(f'{self.id} has no pod with the role "{self._role}". Give one of: {self._roles}.')

    def look_again(self) -> Found:
        namespace, _, name = self.id.partition("/")
        return self._of_role(find(self.api, namespace, name))

    def lines(self, tail: int | None, page: Page | None) -> Iterator[Line]:
        for container in filter(self.has_log, self.found.containers):
            try:
                yield from self._page(container, page) if page else read(self.api, container, tail=tail)
            except (Rejected, Unreachable) as error:
                self.fail(container, error)

    def has_log(self, container: Container) -> bool:
        note = f"{container.pod.name}/{container.writer.container} has not started: {container.waiting}"
        if container.waiting and note not in self._noted:
            self._noted.add(note)
            log.info("%s", note)
        return not container.waiting

    def fail(self, container: Container, error: ReconcilerError) -> None:
        """One lost node must not hide the logs on the others."""
        name = f"{container.pod.name}/{container.writer.container}"
        if isinstance(error, Rejected):
            why = str(error) if error.status == 403 else "its pod is gone, or its node no longer has it"
            self.failures.append(ReconcilerError(f"cannot read the log of {name}: {why}"))
        else:
            self.failures.append(Unreachable(f"cannot read the log of {name} from its node: {error}"))

    def _page(self, container: Container, page: Page) -> Iterator[Line]:
        before, through = (page.number - 1) * page.size, page.number * page.size
        with closing(read(self.api, container, tail=through + 1 if page.from_end else None)) as lines:
            if not page.from_end:
                yield from islice(lines, before, through)
                self.has_next_page |= next(lines, None) is not None
                return
            oldest = list(islice(lines, page.size + 1))
            total = len(oldest) + sum(1 for _ in lines)
        self.has_next_page |= total > through
        yield from oldest[int(total > through) : max(0, total - before)]

    def _of_role(self, found: Found) -> Found:
        if not self._role:
            return found
        prefix = f"{self._role.lower()}-"
        chosen = [each for each in found.containers if f"{each.writer.role.lower()}-".startswith(prefix)]
        return found._replace(containers=chosen)
