"""The outbox that each status commit holds: what the last one held and is still unsent, and what this one records."""

import hashlib
import logging
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

import orjson

from reconciler.cluster.leader.receipts import Receipt
from reconciler.git.status.branch import StatusBranch
from reconciler.model.containment import contain
from reconciler.model.errors import ReconcilerError
from reconciler.model.notifications import PULL_REQUEST, Message, Notice, OpenMatrix, Outbox
from reconciler.model.queues import Queue
from reconciler.model.records import Record, Records
from reconciler.model.stored import dump, load
from reconciler.model.times import DAY
from reconciler.reports.notifications import attempt_message, end_message, left_out_message, records_lost_message
from reconciler.service.notifications.events import Happening, audience_of, happenings
from reconciler.service.notifications.matrices import Addressed, matrix_news
from reconciler.service.notifications.receipts import Receipts
from reconciler.service.publishing.dashboard import Commit

log = logging.getLogger(__name__)

OUTBOX_FILE = "outbox.json"
MAX_PENDING = 1000
MAX_AGE = 7 * DAY
"""How many notices are kept for one receiver, and for how long. One further notice counts those that are given up."""


class OutboxFile:
    """Reads the outbox of a status commit, and gives the record store that of the next."""

    def __init__(self, receipts: Receipts) -> None:
        self.receipts = receipts
        self._told_of_loss: tuple[str, ...] | None = None
        self._read: tuple[bytes | None, Outbox] = None, Outbox()

    @contextmanager
    def replacing_lost_records(self, queues: Iterable[Queue]) -> Iterator[None]:
        """Within this, a commit's records stand for old runs, which are no news. Each receiver is told of the loss."""
        self._told_of_loss = _receivers_of(queues)
        try:
            yield
        finally:
            self._told_of_loss = None

    def at(self, branch: StatusBranch, commit: str | None) -> Outbox:
        """The outbox of a commit. A damaged one reads as empty, since it must not keep records from being pushed."""
        content, (last, outbox) = branch.file(commit, OUTBOX_FILE) if commit else None, self._read
        if content != last:
            try:
                outbox = load(Outbox, orjson.loads(content)) if content else Outbox()
            except ValueError:
                log.error("%s:%s is damaged, so the notifications in it are not sent", branch.name, OUTBOX_FILE)
                outbox = Outbox()
            self._read = content, outbox
        return outbox

    def files(self, branch: StatusBranch, commit: Commit, generation: int) -> dict[str, bytes | None]:
        """The outbox's file for a commit that is about to be made, if it changes. None deletes it."""
        before = self.at(branch, commit.base.commit)
        taken: Collection[Receipt] | None = ()
        if before.notices:
            try:
                self.receipts.load(generation)
                taken = self.receipts.known
            except ReconcilerError:
                taken = None
        if self._told_of_loss is not None:
            messages, matrices = [Addressed(self._told_of_loss, records_lost_message())], before.matrices
        else:
            messages, matrices = _news(commit, before.matrices)
        notices = [*_unsent(before.notices, taken or ()), *_notices(messages, commit)]
        # Without the receipts, what was sent long ago would be counted as given up.
        after = Outbox(tuple(notices if taken is None else _bounded(notices, commit)), matrices)
        if after == before:
            return {}
        return {OUTBOX_FILE: orjson.dumps(dump(after), option=orjson.OPT_INDENT_2) if after != Outbox() else None}


def _news(commit: Commit, open_matrices: Mapping[str, OpenMatrix]) -> tuple[list[Addressed], dict[str, OpenMatrix]]:
    """The messages for what a commit records, and the matrices that are open after it."""
    before, after = commit.base.records, commit.records
    has_receivers = any(each.spec.notify_to for records in (before, after) for each in records.queues.values())
    messages: list[Addressed] = []
    trials: dict[str, dict[str, list[Happening]]] = {key: {} for key in open_matrices}
    for job_id, record in commit.changes.jobs.items():
        if record is None or not (has_receivers or record.notify):
            continue
        try:
            messages += _of_job(record, before, after, trials)
        except Exception as error:
            contain(error, f"the notifications of {job_id}")
    still_open = {}
    for matrix_id, news in sorted(trials.items()):
        known = open_matrices.get(matrix_id)
        if known is None and not any(news.values()):
            continue
        declared = commit.inputs.specs.matrices.get(matrix_id, ()) if commit.inputs else ()
        if known is None:
            known = OpenMatrix(tuple(key for key, each in after.live.items() if each.parent == matrix_id))
        try:
            found = matrix_news(matrix_id, known, declared, news, before, after)
        except Exception as error:
            contain(error, f"the notifications of {matrix_id}")
            continue
        messages += found.messages
        if found.still_open:
            still_open[matrix_id] = found.still_open
    return messages, still_open


def _of_job(
    record: Record, before: Records, after: Records, trials: dict[str, dict[str, list[Happening]]]
) -> list[Addressed]:
    """The messages of one job. A trial has none, and its events are added to `trials`, by matrix and by trial."""
    audience = audience_of(record, after.queues, before.queues)
    if not audience.to:
        return []
    found = happenings(before.find(record.id), record)
    if record.parent:
        trials.setdefault(record.parent, {})[record.id] = found
        return []
    return [Addressed(audience.of(each), _message(each)) for each in found]


def _message(happening: Happening) -> Message:
    event, record, attempt = happening
    return attempt_message(event, record, attempt) if event and attempt else end_message(event, record)


def _receivers_of(queues: Iterable[Queue]) -> tuple[str, ...]:
    return tuple(sorted({name for queue in queues for name in queue.notify_to}))


def _notices(messages: Iterable[Addressed], commit: Commit) -> Iterator[Notice]:
    """A notice for each message that someone is to get. A job from outside Git has no commit, and so no request."""
    for to, message in messages:
        to = tuple(name for name in to if message.commit or name != PULL_REQUEST)
        try:
            if to:
                yield Notice(_key(commit, to, message), commit.now, to, message)
        except Exception as error:
            contain(error, f"the notifications of {message.subject}")


def _key(commit: Commit, to: Sequence[str], message: Message) -> str:
    """A key that no other message has, also after the branch was set back and went another way."""
    return hashlib.sha256(orjson.dumps([commit.base.commit, to, dump(message)])).hexdigest()[:12]


def _unsent(notices: Iterable[Notice], taken: Collection[Receipt]) -> Iterator[Notice]:
    """The notices without the receivers that have taken them."""
    for notice in notices:
        if to := tuple(name for name in notice.to if (name, notice.key) not in taken):
            yield notice if to == notice.to else replace(notice, to=to)


def _bounded(notices: Sequence[Notice], commit: Commit) -> list[Notice]:
    """The newest notices of each receiver, after one that counts those which are given up."""
    pending, given_up, kept = Counter[str](), Counter[str](), []
    for notice in reversed([each for each in notices if not each.left_out]):
        pending.update(notice.to)
        is_recent = commit.now - notice.at <= MAX_AGE
        to = tuple(name for name in notice.to if is_recent and pending[name] <= MAX_PENDING)
        given_up.update(name for name in notice.to if name not in to)
        if to:
            kept.append(notice if to == notice.to else replace(notice, to=to))
    counts = {each.to[0]: each for each in notices if each.left_out}
    listed = _receivers_of(each.spec for each in commit.records.queues.values()) if counts else ()
    # The count waits for as long as a queue lists its receiver.
    counts = {name: each for name, each in counts.items() if name in listed or commit.now - each.at <= MAX_AGE}
    for name, number in sorted(given_up.items()):
        number += counts[name].left_out if name in counts else 0
        message = left_out_message(number)
        counts[name] = Notice(_key(commit, (name,), message), commit.now, (name,), message, left_out=number)
    return [*counts.values(), *reversed(kept)]
