"""The journal of starts: which attempts were sent to which cluster, kept until a pushed record says the same.

It guards against a job starting in two clusters. Within one cluster, a workload's fixed name prevents a second start.
With several, if the reconciler dies after a start and that cluster is then cut off, nothing else would tell its
successor that the job may be running there. So each start is first written to a ConfigMap beside the leader's lease, in
the one cluster that has to answer anyway.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import orjson

from reconciler.cluster.api import IN_FLIGHT_FOR, Api, Rejected, read_object
from reconciler.cluster.namespaces import create_in_system_namespace
from reconciler.model import stored
from reconciler.model.errors import Unreachable
from reconciler.model.objects import CONFIG_MAP, SYSTEM_NAMESPACE, Ref, dig, ref_of
from reconciler.model.plan import Start
from reconciler.model.records import Records
from reconciler.model.snapshot import SentStart, Snapshot
from reconciler.model.stamps import Stamp

MAX_BYTES = 900_000
"""The most that the starts may take, of the 1 MiB in a ConfigMap. That is some 4,000, and more wait for a push."""


@dataclass(frozen=True, slots=True)
class Journal:
    """The journal's content. Its field names are a stored format."""

    clusters: tuple[str, ...] = ()
    """The identities of the clusters that the journal covers: they have had no unrecorded start but those below."""
    starts: tuple[SentStart, ...] = ()


@dataclass(frozen=True, slots=True)
class StoredJournal:
    """A journal with the version of the ConfigMap that holds it, which the next write must match."""

    journal: Journal
    ref: Ref
    """The ConfigMap. Its UID is empty while it does not exist."""


def journal_ref(owner: str) -> Ref:
    """Returns the journal's ConfigMap. An installation's name has no dot, so this cannot be another's anchor."""
    return Ref(CONFIG_MAP, SYSTEM_NAMESPACE, f"reconciler-{owner}.starts")


def read_journal(api: Api, owner: str) -> StoredJournal:
    """Returns the stored journal. One that is missing or damaged covers no cluster, which makes jobs wait."""
    ref = journal_ref(owner)
    found = read_object(api, ref)
    if found is None:
        return StoredJournal(Journal(), ref)
    try:
        journal = stored.load(Journal, orjson.loads(dig(found, "data", "journal") or ""))
    except ValueError:
        journal = Journal()
    return StoredJournal(journal, ref_of(CONFIG_MAP, found))


def write_journal(api: Api, before: StoredJournal, journal: Journal) -> StoredJournal:
    """Stores the journal. Raises Unreachable if that fails, or if someone else has changed it since it was read."""
    ref, body = before.ref, {"data": {"journal": orjson.dumps(stored.dump(journal)).decode()}}
    try:
        written = api.patch(ref, body) if ref.uid else create_in_system_namespace(api, ref, body)
    except Rejected as rejection:
        raise Unreachable(f"cannot write {ref}: {rejection}") from None
    return StoredJournal(journal, ref_of(CONFIG_MAP, written))


def brought_up_to_date(journal: Journal, snapshot: Snapshot, pushed: Records, now: int, *, several: bool) -> Journal:
    """Returns the journal with every attempt that the answering clusters hold and the pushed records lack.

    Unless there are `several` clusters, no start is written down, so the journal then stops covering the only one.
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
    """Returns the journal with as many of the starts as fit, and the starts that are left over and must wait."""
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
    """Returns the journal once the operator has accepted that the `lost` clusters may run unrecorded jobs."""
    starts = tuple(each for each in journal.starts if each.cluster not in lost)
    return Journal(tuple(sorted({*journal.clusters, *lost})), starts)


def sent_to_unreachable(starts: Iterable[SentStart], snapshot: Snapshot) -> tuple[SentStart, ...]:
    """Returns those of the starts that went to a cluster which did not answer for this snapshot."""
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
        flavor=stamp.flavor,
        user=stamp.user,
    )


def _is_recorded(records: Records, job_id: str, run: int, attempt: int) -> bool:
    """True if the records tell of that attempt or a later one."""
    record = records.find(job_id)
    return record is not None and record.has_reached(run, attempt)


def _key(sent: SentStart) -> tuple[str, str, int, int]:
    return sent.id, sent.cluster, sent.run, sent.attempt


def _size(sent: SentStart) -> int:
    return len(orjson.dumps(stored.dump(sent))) + 1
