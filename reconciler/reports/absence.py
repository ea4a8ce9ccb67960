"""How every report says that nothing is reconciling."""

from reconciler.model.absence import Absence
from reconciler.reports.parts import time_json
from reconciler.reports.text import plain


def absence_json(absence: Absence | None) -> dict[str, object]:
    """The key `notReconciling`, which is null if there is no sign of that."""
    if absence is None:
        return {"notReconciling": None}
    return {"notReconciling": {"state": absence.state, "since": time_json(absence.since), "message": absence.message}}


def absence_lines(absence: Absence | None) -> list[str]:
    """The paragraph that opens a report, or no lines."""
    return [plain(absence.message)] if absence else []
