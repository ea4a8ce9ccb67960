"""The journal of starts: which attempts were sent to which cluster, until a pushed record says so.

With several clusters, a job's fixed name no longer keeps it from starting twice. If the reconciler dies after a start
and that cluster is then cut off, nothing else would tell its successor that the job may be running there. So each start
is first written to a ConfigMap beside the leader's lease, in the one cluster that has to answer anyway.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import orjson

from reconciler.cluster.api import Api, Rejected
from reconciler.cluster.execute.creates import IN_FLIGHT_FOR
from reconciler.cluster.execute.namespaces import create_in_system_namespace
from reconciler.model import stored
from reconciler.model.errors import Unreachable
from reconciler.model.objects import CONFIG_MAP, SYSTEM_NAMESPACE, Ref, dig, ref_of
from reconciler.model.plan import Start
from reconciler.model.records import Records
from reconciler.model.snapshot import SentStart, Snapshot
from reconciler.model.stamps import Stamp

MAX_BYTES = 900_000
"""A ConfigMap holds 1 MiB. That is some 4,000 starts, and further ones wait for a push."""


@dataclass(frozen=True, slots=True)
class Journal:
    clusters: tuple[str, ...] = ()
    """The identities of the clusters that have had no unrecorded start but those below."""
    starts: tuple[SentStart, ...] = ()


@dataclass(frozen=True, slots=True)
class StoredJournal:
    journal: Journal
    ref: Ref
    """Its UID is empty while the ConfigMap does not exist."""


def journal_ref(owner: str) -> Ref:
    """An installation's name has no dot, so this is no installation's checkpoint."""
    return Ref(CONFIG_MAP, SYSTEM_NAMESPACE, f"reconciler-{owner}.starts")


def read_journal(api: Api, owner: str) -> StoredJournal:
    """A damaged journal reads as one that speaks for no cluster."""
    ref = journal_ref(owner)
    try:
        found = api.get(ref)
    except Rejected as rejection:
        raise Unreachable(f"cannot read {ref}: {rejection}") from None
    if found is None:
        return StoredJournal(Journal(), ref)
    try:
        journal = stored.load(Journal, orjson.loads(dig(found, "data", "journal") or ""))
    except ValueError:
        journal = Journal()
    return StoredJournal(journal, ref_of(CONFIG_MAP, found))


def write_journal(api: Api, before: StoredJournal, journal: Journal) -> StoredJournal:
    """Raises Unreachable, also if someone else has changed it since it was read."""
    ref, body = before.ref, {"data": {"journal": orjson.dumps(stored.dump(journal)).decode()}}
    try:
        written = api.patch(ref, body) if ref.uid else create_in_system_namespace(api, ref, body)
    except Rejected as rejection:
        raise Unreachable(f"cannot write {ref}: {rejection}") from None
    return StoredJournal(journal, ref_of(CONFIG_MAP, written))


def brought_up_to_date(journal: Journal, snapshot: Snapshot, pushed: Records, now: int, *, several: bool) -> Journal:
    """The journal with every attempt that the answering clusters hold and the pushed records lack.

    With one cluster no start is written down, so the journal then stops speaking for that cluster.
    """
    seen = set(snapshot.identities.values())
    # A create that was sent a moment ago may still land in a cluster that does not show it yet.
    starts = {_key(each): each for each in journal.starts if each.cluster not in seen or now < each.at + IN_FLIGHT_FOR}
    if several:
        written = {_key(each): each for each in journal.starts}
        for workload in snapshot.workloads.values():
            identity, stamp = snapshot.identities.get(workload.cluster), workload.stamp
            if identity and not stamp.admitted and not _is_recorded(pushed, stamp.id, stamp.run, stamp.attempt):
                sent = _sent(stamp, identity, workload.created)
                starts[_key(sent)] = written.get(_key(sent), sent)
    clusters = {*journal.clusters, *seen} if several else set(journal.clusters) - seen
    unrecorded = (each for each in starts.values() if not _is_recorded(pushed, each.id, each.run, each.attempt))
    return Journal(tuple(sorted(clusters)), tuple(sorted(unrecorded, key=_key)))


def with_starts(journal: Journal, starts: Sequence[Start], snapshot: Snapshot, now: int) -> tuple[Journal, list[Start]]:
    """The journal with as many of the starts as it has room for, and the starts that are left over."""
    entries = {_key(each): each for each in journal.starts}
    size = sum(map(_size, entries.values()))
    left_over = []
    for start in starts:
        sent = _sent(start.stamp, snapshot.identities[start.cluster], now)
        if _key(sent) not in entries:
            size += _size(sent)
        if size <= MAX_BYTES:
            entries[_key(sent)] = sent
        else:
            left_over.append(start)
    return Journal(journal.clusters, tuple(sorted(entries.values(), key=_key))), left_over


def without_starts_in(journal: Journal, lost: Collection[str]) -> Journal:
    """The journal once the operator has accepted that the clusters of these identities may run unrecorded jobs."""
    starts = tuple(each for each in journal.starts if each.cluster not in lost)
    return Journal(tuple(sorted({*journal.clusters, *lost})), starts)


def out_of_sight(starts: Iterable[SentStart], snapshot: Snapshot) -> tuple[SentStart, ...]:
    seen = set(snapshot.identities.values())
    return tuple(each for each in starts if each.cluster not in seen)


def _sent(stamp: Stamp, cluster: str, at: int) -> SentStart:
    return SentStart(
        id=stamp.id,
        run=stamp.run,
        attempt=stamp.attempt,
        queue=stamp.queue,
        cluster=cluster,
        at=at,
        requests=stamp.requests,
        time_limit=stamp.time_limit,
        parent=stamp.parent,
    )


def _is_recorded(records: Records, job_id: str, run: int, attempt: int) -> bool:
    record = records.find(job_id)
    return record is not None and record.has_reached(run, attempt)


def _key(sent: SentStart) -> tuple[str, str, int, int]:
    return sent.id, sent.cluster, sent.run, sent.attempt


def _size(sent: SentStart) -> int:
    return len(orjson.dumps(stored.dump(sent))) + 1
