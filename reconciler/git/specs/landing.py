"""Where a commit joined a branch. Git hosts know a pull request by that commit, and show statuses on it."""

from reconciler.git.plumbing.clone import Clone


def landing_and_later(clone: Clone, commit: str, tip: str, most: int) -> list[str]:
    """The commit by which `commit` came to the branch at `tip`, and up to `most` of the branch's next ones.

    That is a merge, or else the commit itself. It is also the commit itself if the branch no longer has it.
    """
    if not clone.contains(tip, commit):
        return [commit]
    span = f"{commit}..{tip}"
    descendants = set(clone.git.lines("rev-list", "--ancestry-path", span, "--"))
    rows = [row.split() for row in clone.git.lines("rev-list", "--first-parent", "--parents", "--reverse", span, "--")]
    following = [row for row in rows if row[0] in descendants]
    was_merged = bool(following) and following[0][1] != commit
    return [*([] if was_merged else [commit]), *(row[0] for row in following)][: most + 1]
