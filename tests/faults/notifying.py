"""Schedules whose jobs have receivers, which fail as everything else does, and the oracle for what those are told."""

import random

from reconciler.service.notifications.notifier import Notifier
from tests.faults.injection import WRITE_FAULTS
from tests.faults.schedule import FIRST_FLEET_SEED, ROUNDS, SCHEDULES_OF_A_WORLD, Schedule
from tests.faults.violation import require

FIRST_NOTIFYING_SEED = 3_000_000
CHAT, MAIL = "chat", "mail"
EVENTS = ("failed", "succeeded", "started", "evicted")
_ENDS = {"Succeeded": "succeeded", "Failed": "failed", "Lost": "was lost", "Skipped": "was skipped"}
_LOSS = "Notifications may be missing"


class NotifyingSchedule(Schedule):
    """The queues list both receivers for all events. Every other job keeps that default, and the rest name `mail`."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.told = {CHAT: [], MAIL: []}
        self._receivers_down, self._notifier = set(), None

    @classmethod
    def seeded(cls, seed, host):
        """One of the schedules with no receivers, with outages of those, and more faults for their writes."""
        number, dice = seed - FIRST_NOTIFYING_SEED, random.Random(f"receivers {seed}")
        has_a_fleet = number // SCHEDULES_OF_A_WORLD % 4 == 3
        schedule = super().seeded(number + (FIRST_FLEET_SEED if has_a_fleet else 0), host)
        schedule.faults.planned |= {dice.randrange(80): dice.choice(WRITE_FAULTS) for _ in range(dice.randint(0, 4))}
        for _ in range(dice.randint(0, 2)):
            receiver, first = dice.choice((CHAT, MAIL)), dice.randrange(ROUNDS)
            for each in range(first, first + dice.randint(1, ROUNDS)):
                schedule._mishaps.setdefault(each, set()).add(f"{receiver} down")
        return schedule

    def run(self):
        super().run()
        self._judge()
        return self

    def _receivers_of(self, job):
        return (MAIL,) if self.scenario.jobs.index(job) % 2 else (CHAT, MAIL)

    def _commit(self):
        for name, document in self._files.documents().items():
            if document["kind"] == "Queue":
                document["spec"]["notify"] = {"events": list(EVENTS), "to": [CHAT, MAIL]}
            elif document["kind"] == "Job" and CHAT not in self._receivers_of(self.scenario.job(name)):
                if document["apiVersion"] == "batch/v1":
                    document["metadata"]["annotations"]["reconciler.gitops/notify-to"] = MAIL
                else:
                    document["spec"]["notify"] = {"to": [MAIL]}
        super()._commit()

    def _round(self, mishaps):
        self._receivers_down = {name for name in self.told if f"{name} down" in mishaps}
        super()._round(mishaps)
        self._receivers_down = set()

    def _start(self, accept_loss=False):
        is_new = self._reconciler is None
        reconciler = super()._start(accept_loss)
        if is_new:
            self._notifier, publish = Notifier(reconciler, reconciler.store.outbox, self._send), reconciler.publish

            def publish_and_notify():
                calls_for_a_pass = publish()
                self._notify()
                return calls_for_a_pass

            reconciler.publish = publish_and_notify
        return reconciler

    def _notify(self):
        """What the threads of `run` do after a push, one receiver after the other."""
        self._notifier.refresh()
        for receiver in self.told:
            while self._notifier.send_next(receiver):
                self._notifier.save_receipts()
        self._notifier.save_receipts()

    def _send(self, receiver, message):
        self.faults.down |= self._receivers_down
        self._judge_message(receiver, message)
        self.faults.write(receiver, lambda: self.told[receiver].append(message))

    def _judge_message(self, receiver, message):
        """A message goes only to its job's receivers, and only once the Git host has had a record of its event."""
        if not message.subject:
            require(self.oracle.loss_accepted, f"false notification: {message.title}")
            return
        job = self.scenario.job(message.subject.partition("/")[2])
        require(receiver in self._receivers_of(job), f"wrong receiver: {receiver} got {message.title}")
        pushed = (self._expected(job, records) for records in self._host.served_records())
        require(any(_gist(message) in some for some in pushed), f"not pushed: {message.title}")

    def _expected(self, job, records):
        """The gist of each message that these records call for."""
        own = [record for record in records.values() if self.scenario.job(record.id.partition("/")[2]) is job]
        subject, attempts = f"ml/{job.name}", [attempt for record in own for attempt in record.attempts]
        if job.trials:
            is_over = len(own) == job.trials and all(record.phase in _ENDS for record in own)
            return {(subject, word, 0) for word, due in (("started", attempts), ("ended", is_over)) if due}
        evicted = (each for each in attempts if each.reason in ("Evicted", "Disrupted") and each.end is not None)
        return {
            *((subject, "started", each.number) for each in attempts if not each.adopted),
            *((subject, "was evicted", each.number) for each in evicted),
            *((subject, _ENDS[record.phase], 0) for record in own if record.phase in _ENDS),
        }

    def _judge(self):
        """Each receiver has heard of all that the records hold in the end, or else that those were lost."""
        for receiver, messages in self.told.items():
            heard = {_gist(each) for each in messages}
            self.faults.struck["notification repeated"] += len(messages) - len(heard)
            self.faults.struck["notification taken"] += len(heard)
            if ("", _LOSS, 0) in heard:
                continue
            for job in self.scenario.jobs:
                if receiver in self._receivers_of(job):
                    missing = self._expected(job, self._host.records()) - heard
                    require(not missing, f"notification lost: {receiver} did not get {sorted(missing)}")


def _gist(message):
    return message.subject, message.headline.partition(":")[0], message.attempt
