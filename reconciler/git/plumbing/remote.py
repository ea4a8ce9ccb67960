"""Lists, fetches from and pushes to a clone's remote.

Every fetch starts from a listing, because `git fetch` fails alike for a missing branch and an unreachable remote.
"""

import os
from collections.abc import Collection
from contextlib import suppress

from reconciler.git.plumbing.clone import Clone
from reconciler.git.plumbing.process import GitFailed, NoAnswer, lines

_NOTHING_ELSE = (
    "--no-tags",
    "--no-prune",
    "--no-prune-tags",
    "--no-recurse-submodules",
    "--no-write-fetch-head",
    "--refmap=",
)
"""The options that keep a fetch to the refs that it names, whatever the user's settings say."""


class Remote:
    """The remote of a clone. Call the methods that use the network within `Clone.change`.

    `address` is what Git is given: a URL, or the name of a configured remote. `name` is its folder in `refs/remotes`.
    """

    def __init__(self, clone: Clone, address: str, name: str, timeout: float) -> None:
        self._clone, self.address, self.name, self._timeout = clone, address, name, timeout

    def tracking(self, branch: str) -> str:
        """The local ref that holds what was last fetched of a branch."""
        return f"refs/remotes/{self.name}/{branch}"

    def refs(self, *patterns: str) -> tuple[dict[str, str], str | None]:
        """The id of each matching ref, and the ref that HEAD names if that was asked for."""
        try:
            output = self._run("ls-remote", "--symref", "--", self.address, *patterns)
        except GitFailed as error:
            raise NoAnswer(str(error)) from None
        rows = [line.split("\t") for line in lines(output)]
        heads = [value.removeprefix("ref: ") for value, ref in rows if ref == "HEAD" and value.startswith("ref: ")]
        return {ref: value for value, ref in rows if not value.startswith("ref: ")}, next(iter(heads), None)

    def tip(self, branch: str) -> str | None:
        """The commit that a branch has on the remote now, or None if there is no such branch."""
        return self.refs(f"refs/heads/{branch}")[0].get(f"refs/heads/{branch}")

    def sync_ref(self, source: str, target: str, wanted: str | None, *, history: bool = True) -> None:
        """Make the local ref `target` follow the remote's `source`, which was listed at `wanted`.

        Without `history`, a ref that is new gets its last commit alone, which leaves the clone shallow.
        """
        current = self._clone.ref(target)
        if wanted is None:
            if current:
                self._clone.git.run("update-ref", "-d", target)
        elif current is None:
            self._clone.prepare_for(wanted)
            self._delete_conflicting_refs(target)
            self._fetch([f"+{source}:{target}"], *(() if history else ("--depth=1",)))
        elif current != wanted:
            self._fetch([f"+{source}:{target}"])
        else:
            # A clone that is damaged fails here, while it can still be repaired.
            self._clone.objects.entries(self._clone.objects.root(wanted))

    def obtain(self, commit: str, *, history: bool = True) -> None:
        """Try to fetch a commit by its id. A host may refuse, so the caller checks whether it came."""
        with suppress(GitFailed):
            self._fetch([commit], *(() if history else ("--depth=1",)))

    def deepen(self, commit: str) -> None:
        """Fetch the rest of a commit's history, if a shallow clone cut it off."""
        if not self._clone.shallow_commits() or not (cut := self._clone.cut(commit)):
            return
        try:
            self._fetch([cut], "--unshallow")
        except GitFailed:
            # Under Git's first protocol, a host serves only what it lists. Asking for any of that deepens all.
            if branches := self.refs("refs/heads/*")[0]:
                self._fetch([min(branches)], "--unshallow")
            if self._clone.cut(commit):
                raise

    def complete(self, commit: str, blobs: Collection[str] | None = None) -> None:
        """Fetch what a partial clone lacks of a commit's files, or of some. Git would connect once for each."""
        asked: set[str] = set()
        # A folder that was left out shows its files only once it has come.
        while missing := {each for each in self._missing(commit) if blobs is None or each in blobs} - asked:
            asked |= missing
            with suppress(GitFailed):
                self._fetch(missing, settings=("-c", "fetch.negotiationAlgorithm=noop"))

    def advance(self, branch: str, old: str | None, new: str) -> None:
        """Push `new`, a descendant of `old`. The lease adds a condition: the branch must still be at `old`."""
        ref = f"refs/heads/{branch}"
        options = ("--progress", "--no-verify", "--no-signed", "--no-follow-tags", "--recurse-submodules=no")
        lease = f"--force-with-lease={ref}:{old or ''}"
        settings = ("-c", f"remote.{self.name}.mirror=false", "-c", "push.pushOption=")
        self._run(*settings, "push", *options, lease, "--", self.address, f"{new}:{ref}")

    def _delete_conflicting_refs(self, target: str) -> None:
        """Delete the refs whose names rule out `target`.

        Git cannot have both `a` and `a/b`, so the remote no longer has them.
        """
        for ref in self._clone.git.lines("for-each-ref", "--format=%(refname)", "/".join(target.split("/")[:3])):
            if ref.startswith(f"{target}/") or target.startswith(f"{ref}/"):
                self._clone.git.run("update-ref", "--no-deref", "-d", ref)

    def _missing(self, commit: str) -> list[str]:
        """The ids of the objects of a commit that a partial clone lacks."""
        rows = self._clone.git.lines(
            "rev-list", "--objects", "--no-object-names", "--no-walk", "--missing=print", commit, "--"
        )
        return [row.removeprefix("?") for row in rows if row.startswith("?")]

    def _fetch(self, refspecs: Collection[str], *options: str, settings: tuple[str, ...] = ()) -> None:
        stdin = os.fsencode("".join(f"{refspec}\n" for refspec in refspecs))
        command = (*settings, "fetch", "--progress", "--stdin", *_NOTHING_ELSE, *options, "--", self.address)
        before = self._clone.partial_packs()
        try:
            self._run(*command, stdin=stdin)
        except BaseException:
            # Git cannot resume from these, and leaves them until a collection finds them two weeks old.
            for path in self._clone.partial_packs() - before:
                path.unlink(missing_ok=True)
            raise
        self._clone.note_new_objects()

    def _run(self, *args: str, stdin: bytes = b"") -> bytes:
        return self._clone.git.transfer(*args, stdin=stdin, silence=self._timeout)
