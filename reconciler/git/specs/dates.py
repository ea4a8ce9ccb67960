"""When commits were made, by their committers' clocks. Git does not know when they were pushed."""

from reconciler.git.plumbing.clone import Clone


def commit_time(clone: Clone, commit: str) -> int:
    return int(clone.git.text("rev-list", "--timestamp", "--max-count=1", commit, "--").split()[0])


def first_commit_after(clone: Clone, commit: str, tip: str) -> tuple[str, int] | None:
    """The commit that followed `commit` on the branch at `tip`, with its time.

    It is None if there is none yet, or if the clone does not show `commit` to be part of that branch.
    """
    if commit == tip or not clone.contains(tip, commit):
        return None
    rows = clone.git.lines("rev-list", "--timestamp", "--first-parent", f"{commit}..{tip}", "--")
    time, following = rows[-1].split()
    return following, int(time)
