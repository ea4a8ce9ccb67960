"""Which of the attempts that a cluster has are meant by the arguments of `logs`."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from reconciler.cluster.logs.containers import Container
from reconciler.cluster.logs.finding import Numbers
from reconciler.model.errors import UsageError

_ID = re.compile(r"(?:[a-z0-9-]{1,63}/)?[a-z0-9](?:[a-z0-9.-]{0,61}[a-z0-9])?")


@dataclass(frozen=True, slots=True)
class Choice:
    """The job or matrix that was asked for, and the flags that narrow it down."""

    name: str
    """`NAME` or `NAMESPACE/NAME`."""
    role: str | None = None
    run: int | None = None
    attempt: int | None = None

    def __post_init__(self) -> None:
        if not _ID.fullmatch(self.name):
            raise UsageError(f'"{self.name}" is not the id of a job. Give NAME or NAMESPACE/NAME.')

    def among(self, attempts: Collection[Numbers], run: int | None = None) -> list[Numbers]:
        """Those of a job's attempts that fit, in order. Without `--run` they are of `run`, or else of the latest."""
        run = self.run or run or max(attempts, default=(0, 0))[0]
        return [each for each in attempts if each[0] == run and self.attempt in (None, each[1])]

    def of_role(self, containers: Iterable[Container]) -> list[Container]:
        """Only the containers of the role asked for, and of the roles that start with it and a hyphen."""
        prefix = f"{self.role.lower()}-" if self.role else ""
        return [each for each in containers if f"{each.writer.role.lower()}-".startswith(prefix)]

    def require_role(self, job_id: str, containers: Collection[Container]) -> None:
        """Raise UsageError if there are containers, but none of the role asked for."""
        if containers and not self.of_role(containers):
            roles = ", ".join(sorted({each.writer.role for each in containers}))
            raise UsageError(f'{job_id} has no pod with the role "{self.role}". Give one of: {roles}.')

    def numbers(self) -> str:
        """The run and the attempt that were asked for, in words: `run 2, attempt 1`."""
        stated = (("run", self.run), ("attempt", self.attempt))
        return ", ".join(f"{word} {number}" for word, number in stated if number)
