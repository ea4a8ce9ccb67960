"""Asks a remote for its branches, and for the one that its HEAD names.

Git can ask a host for its branches alone, but learns HEAD only from a list of all refs. GitHub and GitLab keep two refs
for every pull request there has ever been. So where that list is long, a poll reuses the last answer about HEAD.
"""

import math
import time
from collections.abc import Collection

from reconciler.git.plumbing.remote import Remote

RECHECK_AFTER = 600
"""After how many seconds HEAD is asked for again, although no branch that could be the default has moved."""
_FEW_REFS = 100
"""Up to this many refs that are not branches, the whole list costs about as much as the branches alone."""


class DefaultBranchPoll:
    """Polls one remote. A new commit on the default branch is never reported without a new look at HEAD."""

    def __init__(self) -> None:
        self._tips: dict[str, str] = {}
        self._named = ""
        self._asked_at = -math.inf
        """When the whole list was last read, if it was long."""

    def poll(self, remote: Remote, stand_ins: Collection[str | None]) -> tuple[dict[str, str], str]:
        """The commit of each branch by name, and the branch that HEAD names, which is empty if there is none.

        `stand_ins` are the branches that the caller may read if HEAD names none.
        """
        if time.monotonic() - self._asked_at < RECHECK_AFTER:
            tips = _branches(remote.refs("refs/heads/*"))
            if all(tips.get(name) == self._tips.get(name) for name in (self._named, *stand_ins) if name):
                return tips, self._named
        listed, head = remote.all_refs()
        self._tips, self._named = _branches(listed), head.removeprefix("refs/heads/")
        self._asked_at = time.monotonic() if len(listed) - len(self._tips) > _FEW_REFS else -math.inf
        return self._tips, self._named


def _branches(refs: dict[str, str]) -> dict[str, str]:
    return {ref.removeprefix("refs/heads/"): tip for ref, tip in refs.items() if ref.startswith("refs/heads/")}
