"""An attempt's result: the numbers of all its pods together."""

from dataclasses import replace
from itertools import islice

from reconciler.model.records import Attempt
from reconciler.model.results import MAX_NUMBERS
from reconciler.model.snapshot import Pod, Workload

_LEADING_ROLES = ("master", "chief", "launcher", "driver", "head")


def with_result(attempt: Attempt, workload: Workload, known: Attempt | None) -> Attempt:
    """The attempt with what its pods have reported. `known` is the attempt as recorded, with what pods now gone did."""
    pods = [pod for pod in (*workload.pods, *workload.past_pods) if pod.result or pod.result_note]
    if not (pods or (known and (known.result or known.result_note))):
        return attempt
    numbers: dict[str, int | float] = {}
    for pod in sorted(pods, key=_authority):
        numbers |= {name: number for name, number in pod.result if name not in numbers}
    numbers |= {name: number for name, number in (known.result.items() if known else ()) if name not in numbers}
    notes = [pod.result_note for pod in pods] + [known.result_note if known else ""]
    if len(numbers) > MAX_NUMBERS:
        notes.append(f"its pods have more than {MAX_NUMBERS} numbers together")
    result = dict(sorted(islice(numbers.items(), MAX_NUMBERS)))
    return replace(attempt, result=result, result_note=next(filter(None, notes), ""))


def _authority(pod: Pod) -> tuple[bool, bool, str]:
    """Whose number counts where pods disagree: one that succeeded, then a leading role's, then the first by name."""
    return pod.phase != "Succeeded", pod.role.lower() not in _LEADING_ROLES, pod.name
