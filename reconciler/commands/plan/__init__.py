"""`plan`: what the specs, or a change to them, would start, hold back or stop. It writes nothing."""

import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress

from reconciler.commands.plan.proposal import Proposal
from reconciler.commands.plan.review import Backtests, Meanwhile, Reviewer, live_reviewer, offline_reviewer
from reconciler.model.errors import ReconcilerError, UsageError
from reconciler.model.views import Review
from reconciler.reports.review.markdown import review_markdown
from reconciler.reports.set_aside import render_review
from reconciler.service.specs.source import Source
from reconciler.service.wiring import ClusterFlags, choose_target, wall_clock


class Planner:
    """One use of `plan`: a repository, perhaps a base to compare with, and a cluster or the stored snapshot.

    `folder` is the path from the repository's root to the specs. What only `--watch` or `--comment` needs is imported
    late, to keep an ordinary plan quick.
    """

    def __init__(
        self,
        repo: str,
        ref: str | None,
        *,
        base: str | None,
        upstream: str | None,
        offline: bool,
        cluster: ClusterFlags,
        actors: Sequence[str] = (),
        backtests: Backtests = None,
    ) -> None:
        self._source = (
            Proposal(repo, ref, base, upstream=upstream, actors=actors)
            if base
            else Source(repo, ref, upstream=upstream)
        )
        self._offline, self._cluster, self._backtests = offline, cluster, backtests
        self.folder = self._source.folder
        self._early_mark: str | None = None
        """The hidden last line of the comment that was posted before the backtest, by which that is known again."""

    def review(self, *, comments_early: bool = False) -> Review:
        """With `comments_early`, the plan is posted before a long backtest, which then cannot delay or lose it."""
        with self._reviewer(self._comment_early if comments_early else lambda _: None) as reviewer:
            return reviewer()

    def watch(self, show: Callable[[Review | ReconcilerError], None]) -> None:
        """Show a review at once, and another after each save that changes the specs, until Ctrl-C.

        A failure is shown like a review, since the next save may fix it.
        """
        from watchfiles import watch

        if self._source.on_disk is None:
            raise UsageError("--watch follows a working tree. Give a folder, and leave out --ref.")
        root = self._source.on_disk.resolve()

        def is_visible(_: object, path: str) -> bool:
            return "/." not in path.removeprefix(str(root)).rpartition("/")[0]

        with self._reviewer() as reviewer, suppress(KeyboardInterrupt):
            batches = watch(
                root,
                watch_filter=is_visible,
                raise_interrupt=False,
                rust_timeout=200,
                yield_on_timeout=True,
                ignore_permission_denied=True,
            )
            # The first review waits for the first batch, so that no save falls between it and the start of the watch.
            result: Review | ReconcilerError | None = None
            for changes in batches:
                if result is not None and not changes:
                    continue
                try:
                    if not self._source.refresh() and isinstance(result, Review):
                        continue
                    result = reviewer()
                except ReconcilerError as error:
                    result = error
                show(result)

    def comment(self, review: Review) -> str:
        """Post the review on the pull or merge request that CI runs for. Returns a line that says what was done."""
        from reconciler.forges.comments import post_comment

        markdown = render_review(review_markdown, review)
        return post_comment(markdown, self.folder, os.environ, in_place_of=self._early_mark)

    def _comment_early(self, review: Review) -> None:
        """If this fails, the comment that follows the backtest tries again, and tells of it."""
        from reconciler.forges.comments import NOT_POSTED, post_comment

        mark = f"<!-- before backtest {os.urandom(8).hex()} -->"
        with suppress(ReconcilerError):
            done = post_comment(f"{render_review(review_markdown, review)}\n\n{mark}", self.folder, os.environ)
            self._early_mark = None if done.startswith(NOT_POSTED) else mark

    def _reviewer(self, meanwhile: Meanwhile = lambda _: None) -> AbstractContextManager[Reviewer]:
        if self._offline:
            return offline_reviewer(self._source, wall_clock, self._backtests, meanwhile)
        return live_reviewer(self._source, choose_target(*self._cluster), self._backtests, meanwhile)
