"""Tells the author of a new pull request that the check of `permissions.users` will refuse it.

The account is known only once the host has opened the request. The check may not be required, so this is a warning.
"""

from reconciler.commands.changes.types import Base, Outcome
from reconciler.commands.permissions.alterations import Comparison
from reconciler.commands.permissions.user_lists import UserLists, has_lists
from reconciler.model.specs import Specs

_MOST_SHOWN = 3


def refusal_warnings(base: Base, specs: Specs, outcome: Outcome) -> list[str]:
    """A line for each of the first few jobs that the request's author may not alter. `specs` include the change."""
    author = outcome.request[1].author if outcome.request else ""
    if not (author and has_lists(base.specs, base.records)):
        return []
    # All that comes from other files than a job's own is put down to the platform, so that no warning is a guess.
    comparison = Comparison(base.specs, specs, specs, outcome.change.files.keys(), (), base.records)
    refusals = list(UserLists(comparison).refusals(comparison.alterations(), [author]))
    return [f"warning: the plan's check will fail. {each.message}" for each in refusals[:_MOST_SHOWN]]
