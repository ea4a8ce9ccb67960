"""`validate`: every mistake that can be found with no cluster."""

import logging
from collections.abc import Sequence
from contextlib import closing

from reconciler.model.diagnostics import Diagnostic
from reconciler.model.errors import Unreachable
from reconciler.model.records import Records
from reconciler.model.specs import Specs
from reconciler.planning.decide import diagnose
from reconciler.service.specs.source import Source
from reconciler.service.wiring import open_record_store

log = logging.getLogger(__name__)


def check_specs(repo: str, ref: str | None) -> tuple[Specs, Sequence[Diagnostic], str]:
    """A repository's specs, their errors and warnings, and the path from the repository's root to their folder.

    The records sharpen the checks, as they tell new jobs from finished ones. Without them, every job is new.
    """
    with closing(Source(repo, ref)) as source:
        try:
            records = open_record_store(source, tolerant=True, history=False).records()
        except Unreachable as error:
            if source.path is None:
                raise
            log.warning("Checking without the records: %s", error)
            records = Records()
        specs = source.specs(records)
        return specs, diagnose(specs, records), source.folder
