"""`validate`: every mistake that can be found with no cluster."""

import logging
from collections.abc import Sequence

from reconciler.model.diagnostics import Diagnostic
from reconciler.model.errors import Unreachable
from reconciler.model.records import Records
from reconciler.model.specs import Specs
from reconciler.planning.decide import diagnose
from reconciler.service.specs.source import Source
from reconciler.service.wiring import open_ledger

log = logging.getLogger(__name__)


def validate(source: Source) -> tuple[Specs, Sequence[Diagnostic]]:
    """The records sharpen the checks, as they tell new jobs from finished ones. Without them, every job is new."""
    try:
        records = open_ledger(source, tolerant=True, history=False).records()
    except Unreachable as error:
        if source.path is None:
            raise
        log.warning("Checking without the records: %s", error)
        records = Records()
    specs = source.specs(records)
    return specs, diagnose(specs, records)
