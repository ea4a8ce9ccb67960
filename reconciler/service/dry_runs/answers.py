"""Remembers what dry runs have shown, says for how long that holds, and writes it into snapshots."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from reconciler.cluster.execute.pod_probe import Answer, Outcome
from reconciler.model.clusters import qualified
from reconciler.model.mutations import PodVerdict
from reconciler.model.phases import Reason
from reconciler.model.snapshot import Refusal, Snapshot
from reconciler.model.times import HOUR, MINUTE, Instant
from reconciler.service.dry_runs.subjects import Key

FRESH_FOR = MINUTE
"""How old an answer may be for a job to start on it. A webhook can change its ways with no sign in the API."""
KEPT_FOR = HOUR
"""How old an answer may get while the jobs of its shape wait."""
_AS_PREDICTED = PodVerdict()
_FIRST_RETRY = 4
_SETTLES_IN = 2
"""Within how many seconds an API server acts on a new webhook or LimitRange that a watch has shown."""
_SPARE_SHAPES = 20
"""How many shapes of which no job waits are kept for each namespace, for the plans of jobs that are yet to come."""


@dataclass(slots=True)
class Known:
    """The last that was learnt about one key."""

    verdict: PodVerdict | None
    """None if nothing has told yet."""
    outcome: Outcome = Outcome.ANSWERED
    why_untold: str = ""
    basis: object = None
    """As in `Answer`. It is None for what was stored, or is in doubt."""
    at: Instant = 0
    fresh_until: Instant = 0
    """Until when a job may start on it, or, if it keeps jobs waiting, when to ask again."""
    failures: int = 0
    """How many answers in a row have kept jobs waiting."""

    @property
    def is_accepted(self) -> bool:
        return self.verdict is not None and self.verdict.is_accepted


class Answers:
    """The last answer for each key, oldest first."""

    def __init__(self) -> None:
        self.known: dict[Key, Known] = {}
        self._longest_pause = FRESH_FOR
        """The most time between two tries of a shape that fails. Many such shapes together get one try a second."""

    def add_stored(self, stored: Snapshot) -> None:
        """Takes in what an earlier command has learnt. It serves only until a cluster can be asked."""
        for place, verdicts in stored.pod_verdicts.items():
            cluster, _, namespace = place.rpartition("/")
            for pod_key, verdict in verdicts.items():
                key = Key(cluster, namespace, pod_key)
                if (
                    key not in self.known
                    or self.known[key].basis is None
                    or self.known[key].outcome is Outcome.NO_RIGHT
                ):
                    self.known[key] = Known(verdict)

    def add(self, key: Key, answer: Answer, now: int) -> None:
        for subject, refusal in answer.denied:
            self.add(key.alone(subject), Answer(Outcome.ANSWERED, answer.basis, PodVerdict(refusal=refusal)), now)
        last = self.known.pop(key, Known(None))
        has_changed = last.basis not in (None, answer.basis)
        new = Known(_verdict_after(last, answer), answer.outcome, answer.why_untold, answer.basis, now)
        new.fresh_until = now + (_SETTLES_IN if has_changed else FRESH_FOR)
        if (
            answer.outcome is Outcome.LOST
            and last.is_accepted
            and last.basis == answer.basis
            and now < last.at + 2 * KEPT_FOR
        ):
            # One lost request must not rewrite the records of a whole backlog, and cost it its reservations.
            new.verdict, new.at = last.verdict, last.at
        if answer.outcome is Outcome.LOST or (answer.outcome is Outcome.ANSWERED and not new.is_accepted):
            new.failures = 1 if has_changed else last.failures + 1
            new.fresh_until = now + min(_FIRST_RETRY << min(new.failures - 1, 12), self._longest_pause)
            shape = self.known.get(key.shape)
            if key.job and shape and new.failures == 1:
                # What keeps one job's pods out may be new, and keep out those of the others too.
                shape.fresh_until = min(shape.fresh_until, shape.at + 1)
        self.known[key] = new

    def forget(self, clusters: Collection[str]) -> None:
        if clusters:
            self.known = {key: each for key, each in self.known.items() if key.cluster not in clusters}

    def keep_only(self, waiting: Collection[Key], now: int) -> None:
        """Forgets all but the shapes that wait, the latest few others that were accepted, and recent single jobs."""
        spare: Counter[tuple[str, str]] = Counter()
        for key, known in reversed(list(self.known.items())):
            if key.job:
                is_kept = now < known.at + KEPT_FOR
            elif key in waiting or (known.verdict and known.verdict.pilot and known.verdict.awaited):
                is_kept = True
            else:
                spare[key[:2]] += known.is_accepted
                is_kept = known.is_accepted and spare[key[:2]] <= _SPARE_SHAPES
            if not is_kept:
                del self.known[key]
        self._longest_pause = max(FRESH_FOR, sum(each.failures > 0 for each in self.known.values()))

    def doubt_denials(self, now: int) -> None:
        """Makes each denial by a webhook due again, since a commit may have fixed the env value that it was for."""
        for each in self.known.values():
            if each.verdict and each.verdict.refusal and not each.verdict.is_certain:
                each.fresh_until = min(each.fresh_until, now)

    def added_to(self, snapshot: Snapshot, held: Mapping[Key, str], now: int) -> Snapshot:
        """The snapshot with these answers. `held` are the keys whose jobs must wait whatever is known, and why."""
        verdicts = {key: each.verdict for key, each in self.known.items() if each.verdict}
        for key, why in held.items():
            verdicts[key] = PodVerdict(verdicts[key].mutations if key in verdicts else (), awaited=why)
        by_place: dict[str, dict[str, PodVerdict]] = {}
        refusals = {}
        for key, verdict in verdicts.items():
            if not key.job:
                by_place.setdefault(qualified(key.cluster, key.namespace), {})[key.pod_key] = verdict
            elif key in held:
                refusals[key.job] = Refusal(Reason.AWAITING_DRY_RUN, verdict.awaited, key.fingerprint, now + FRESH_FOR)
            elif not verdict.is_accepted and now < (until := self.known[key].fresh_until):
                reason = Reason.REFUSED if verdict.refusal else Reason.AWAITING_DRY_RUN
                message = f"its pods: {verdict.refusal}" if verdict.refusal else verdict.awaited
                refusals[key.job] = Refusal(reason, message, key.fingerprint, until, of_pods=True)
        # Where a LimitRange may refuse pods, it is news that some are accepted.
        told = {
            place: own
            for place, own in by_place.items()
            if place in snapshot.limit_ranges or any(verdict != _AS_PREDICTED for verdict in own.values())
        }
        return replace(snapshot, pod_verdicts=told, refusals=refusals | dict(snapshot.refusals))


def _verdict_after(last: Known, answer: Answer) -> PodVerdict | None:
    """The verdict that an answer leaves in force. One that tells nothing keeps as much of the last as is safe."""
    verdict = last.verdict
    if answer.outcome in (Outcome.ANSWERED, Outcome.LOST):
        if answer.verdict.is_accepted or verdict is None:
            return answer.verdict
        return replace(answer.verdict, mutations=verdict.mutations)
    if verdict is None:
        return None
    if answer.outcome is Outcome.NO_RIGHT:
        return verdict
    if last.basis not in (None, answer.basis):
        return None
    return verdict if verdict.pilot or (last.is_accepted and answer.outcome is not Outcome.UNTOLD) else None
