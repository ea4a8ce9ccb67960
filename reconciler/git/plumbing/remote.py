"""Lists, fetches from and pushes to a clone's remote.

Every fetch starts from a listing, because `git fetch` fails alike for a missing branch and an unreachable remote.
"""

import os
from collections.abc import Collection
from contextlib import suppress
from functools import partial

from reconciler.git.plumbing.clone import Clone
from reconciler.git.plumbing.location import FindTokens, Tokens, is_url, with_token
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
_WHOLE_DEPTH = f"--depth={2**31 - 2}"
"""All the history of what is asked for. One more means `--unshallow`, which brings that of the status branch too."""


class Remote:
    """The remote of a clone. Call the methods that use the network within `Clone.change`.

    `address` is what Git is given: a URL, or the name of a configured remote. `name` is its folder in `refs/remotes`.
    """

    def __init__(self, clone: Clone, address: str, name: str, timeout: float) -> None:
        self._clone, self.address, self.name, self._timeout = clone, address, name, timeout
        self._tokens: tuple[str, Tokens] | None = None
        """The remote's URL and the tokens for it, if it has any."""

    def url(self) -> str:
        """The URL or the path that the address stands for."""
        is_named = self.address == self.name
        return self._clone.git.text("config", f"remote.{self.name}.url") if is_named else self.address

    def use_tokens(self, find: FindTokens, stated: str = "") -> None:
        """Sign in with the tokens that are found for the URL, as it was `stated` with any credential of its own."""
        url = stated or self.url()
        tokens = find(url) if is_url(url) else None
        self._tokens = (url, tokens) if tokens else None

    def tracking(self, branch: str) -> str:
        """The local ref that holds what was last fetched of a branch."""
        return f"refs/remotes/{self.name}/{branch}"

    def refs(self, *patterns: str) -> dict[str, str]:
        """The id of each branch or tag that matches a pattern, which starts with `refs/heads/` or `refs/tags/`.

        Git applies patterns only to what it has received. It takes an option to make the host leave out other refs.
        """
        kinds = sorted({f"--{pattern.split('/')[1]}" for pattern in patterns})
        return {ref: value for value, ref in self._list(*kinds, "--", self.address, *patterns)}

    def all_refs(self) -> tuple[dict[str, str], str]:
        """The id of every ref, and the ref that HEAD names, which is empty if there is none."""
        rows = self._list("--symref", "--", self.address)
        heads = (value.removeprefix("ref: ") for value, ref in rows if ref == "HEAD" and value.startswith("ref: "))
        return {ref: value for value, ref in rows if not value.startswith("ref: ")}, next(heads, "")

    def tip(self, branch: str) -> str | None:
        """The commit that a branch has on the remote now, or None if there is no such branch."""
        return self.refs(f"refs/heads/{branch}").get(f"refs/heads/{branch}")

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
            self._fetch_ref(source, target, current, *(() if history else ("--depth=1",)))
        elif current != wanted:
            self._fetch_ref(source, target, current)
        else:
            # A clone that is damaged fails here, while it can still be repaired.
            self._clone.objects.entries(self._clone.objects.root(wanted))

    def obtain(self, commit: str, *, history: bool = True) -> None:
        """Try to fetch a commit by its id. A host may refuse, so the caller checks whether it came."""
        with suppress(GitFailed):
            self._fetch([commit], *(() if history else ("--depth=1",)))

    def deepen(self, commit: str) -> None:
        """Fetch the rest of a commit's history, if a shallow clone cut it off."""
        if not self._clone.shallow_commits() or not (cuts := self._clone.cuts(commit)):
            return
        try:
            self._fetch(cuts, _WHOLE_DEPTH)
        except GitFailed:
            # Under Git's first protocol, a host serves only what it lists. Asking for any of that deepens all.
            if branches := self.refs("refs/heads/*"):
                self._fetch([min(branches)], "--unshallow")
            if self._clone.cuts(commit):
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

    def _list(self, *arguments: str) -> list[list[str]]:
        """The value and the name in each row of a listing."""
        try:
            return [line.split("\t") for line in lines(self._run("ls-remote", *arguments))]
        except GitFailed as error:
            raise NoAnswer(str(error)) from None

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

    def _fetch_ref(self, source: str, target: str, current: str | None, *options: str) -> None:
        """Fetch one ref. Git fails if another command in this clone moves it meanwhile, so then it is asked again."""
        try:
            self._fetch([f"+{source}:{target}"], *options)
        except GitFailed:
            moved = self._clone.ref(target)
            if moved == current:
                raise
            self._fetch_ref(source, target, moved, *options)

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
        transfer = partial(self._clone.git.transfer, stdin=stdin, silence=self._timeout)
        if self._tokens is None:
            return transfer(*args)
        url, tokens = self._tokens
        login = with_token(url, tokens)
        try:
            return transfer(*login.options, *args, environment=login.environment)
        except GitFailed:
            tokens.note_failure()
            raise
