"""What the rules for managed objects yield."""

from typing import NamedTuple

from reconciler.model.diagnostics import Diagnostic
from reconciler.model.plan import SyncStep
from reconciler.model.times import Instant


class LookAgain(NamedTuple):
    """A time at which the plan has to be made again, although no event may say so."""

    at: Instant


Finding = SyncStep | Diagnostic | LookAgain
