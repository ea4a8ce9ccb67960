"""Where a folder of specs lay at an earlier commit. Git records no moves, so this goes by the paths of its files."""

import os
from collections import Counter
from collections.abc import Collection, Iterable

from reconciler.git.plumbing.clone import Clone
from reconciler.git.specs.files import printable
from reconciler.model.specs import is_spec_path


def spec_paths(clone: Clone, commit: str) -> set[str]:
    """The path of every file in the whole repository that could hold specs."""
    rows = os.fsdecode(clone.git.run("ls-tree", "-r", "-z", "--name-only", "--full-tree", commit)).split("\0")
    return {printable(path) for path in rows if is_spec_path(path.rpartition("/")[2])}


def folders_holding(files: Collection[str], paths: Iterable[str]) -> Counter[str]:
    """For each folder, how many of the `files` are among the `paths` when they are taken to lie in that folder."""
    found: Counter[str] = Counter()
    for path in paths:
        names = path.split("/")
        found.update("/".join(names[:depth]) for depth in range(len(names)) if "/".join(names[depth:]) in files)
    return found


def earlier_folder(clone: Clone, folder: str, files: Collection[str], then: str, now: str) -> str:
    """Where the `files` that are in `folder` at the commit `now` lay at the commit `then`."""
    before = spec_paths(clone, then)
    stayed = folders_holding(files, before)[folder]
    left = folders_holding(files, sorted(before - spec_paths(clone, now)))
    return next((other for other, count in left.most_common(1) if count > stayed), folder)
