"""What a pass did, as log lines. A failure or a diagnostic that lasts is said once."""

import logging

from reconciler.cluster.execute.executor import Outdated
from reconciler.model.phases import FINAL
from reconciler.model.plan import SyncStep
from reconciler.service.reconciler import Pass

log = logging.getLogger(__name__)


class PassLog:
    def __init__(self) -> None:
        self._failures: dict[str, str] = {}
        self._diagnostics: set[str] = set()
        self._states: dict[str, tuple[str, str, int]] = {}
        """As last logged, of the jobs that have yet to end. A record also changes with each of its pods."""

    def write(self, done: Pass) -> None:
        for step in done.applied.done:
            if isinstance(step, SyncStep):
                log.info("%s %s: %s", step.verb, step.subject, step.why, extra={"action": step.verb})
        for row in done.plan.jobs.values():
            if done.acted_on(row):
                fields = {"job": row.id, "queue": row.queue, "action": row.action, "reason": row.reason}
                log.info("%s %s: %s", row.action, row.id, row.message, extra=fields)
        for job_id, record in done.plan.changes.jobs.items():
            before = self._states.pop(job_id, None)
            if not (record and record.attempts):
                continue
            state = record.phase, record.reason, len(record.attempts)
            if record.phase not in FINAL:
                self._states[job_id] = state
            if state != before:
                fields = {"job": job_id, "queue": record.queue, "phase": record.phase, "reason": record.reason}
                log.info("%s is %s %s", job_id, record.phase, record.reason, extra=fields)
        failures = {key: str(error) for key, error in done.applied.failures.items() if not isinstance(error, Outdated)}
        for key, message in failures.items():
            if self._failures.get(key) != message:
                log.error("%s: %s", key, message, extra={"job": key if key in done.plan.jobs else ""})
        self._failures = failures
        diagnostics = {str(diagnostic): diagnostic for diagnostic in done.plan.diagnostics}
        for text in sorted(diagnostics.keys() - self._diagnostics):
            log.warning("%s", text, extra={"file": diagnostics[text].file})
        self._diagnostics = set(diagnostics)
