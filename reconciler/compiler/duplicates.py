"""Who keeps a name that is declared more than once."""

from collections.abc import Sequence
from typing import TypeVar

from reconciler.compiler.file import JobClaim, QueueClaim
from reconciler.compiler.shared import SharedClaim
from reconciler.model.diagnostics import Diagnostic, error

Claim = TypeVar("Claim", JobClaim, QueueClaim, SharedClaim)


def settle(subject: str, claims: Sequence[Claim], home: str) -> tuple[Claim | None, list[Diagnostic]]:
    """The claim in the file `home`, if just one is there, and an error for each of the others."""
    if len(claims) == 1:
        return claims[0], []
    at_home = [claim for claim in claims if claim.file == home]
    keeper = at_home[0] if len(at_home) == 1 else None
    errors = []
    for claim in claims:
        if claim is not keeper:
            other = keeper or claims[1 if claim is claims[0] else 0]
            message = f"{subject} is also declared at {other.file}:{other.line}. Rename or remove one of them"
            errors.append(error(claim.file, claim.line, message))
    return keeper, errors
