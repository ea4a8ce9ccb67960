"""`plan --watch`: a review at once, and another whenever a save changes the specs."""

from collections.abc import Iterator

from watchfiles import watch

from reconciler.commands.plan.review import Reviewer
from reconciler.model.errors import ReconcilerError
from reconciler.model.views.review import Review
from reconciler.service.specs.source import Source


def reviews(source: Source, reviewer: Reviewer) -> Iterator[Review | ReconcilerError]:
    """Until Ctrl-C. A failure is one more result, since the next save may mend it."""
    assert source.on_disk is not None
    root = source.on_disk.resolve()

    def is_visible(_: object, path: str) -> bool:
        return "/." not in path.removeprefix(str(root)).rpartition("/")[0]

    batches = watch(
        root,
        watch_filter=is_visible,
        raise_interrupt=False,
        rust_timeout=200,
        yield_on_timeout=True,
        ignore_permission_denied=True,
    )
    # The first review waits for the first batch, so that no save falls between it and the start of the watch.
    due = True
    for number, changes in enumerate(batches):
        if changes or number == 0:
            try:
                if source.refresh() or due:
                    due = False
                    yield reviewer()
            except ReconcilerError as error:
                due = True
                yield error
