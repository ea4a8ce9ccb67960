"""What the API servers will make of each job's pods: as a dry run has shown it, or else as far as can be told."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from reconciler.model.clusters import qualified
from reconciler.model.jobs import RenderedJob
from reconciler.model.limit_ranges import LimitRange
from reconciler.model.mutations import PodMutation, PodVerdict, in_common
from reconciler.model.pods import PodSet

_AS_PREDICTED = PodVerdict()


@dataclass(slots=True)
class PodVerdicts:
    """Looks up the verdict on a job's pods.

    Two of these are equal whatever dry runs have shown, so that a new shape does not undo every job's last decision.
    `Reuse.changed_jobs` finds the jobs whose verdict has changed.
    """

    limit_ranges: Mapping[str, LimitRange]
    known: Mapping[str, Mapping[str, PodVerdict]] = field(compare=False)
    """These two are as in `Snapshot`."""
    _presumed: dict[tuple[str, str], PodVerdict] = field(compare=False, default_factory=dict)
    _common: dict[str, PodMutation | None] = field(compare=False, default_factory=dict)

    def of(self, cluster: str, namespace: str, rendered: RenderedJob) -> PodVerdict:
        """The verdict on a job's pods. It has mutations, known or presumed, also where the job has to wait."""
        place = qualified(cluster, namespace)
        if place not in self.known and place not in self.limit_ranges:
            return _AS_PREDICTED
        verdict = self.known.get(place, {}).get(rendered.pod_key)
        if verdict and (verdict.mutations or not verdict.awaited):
            return verdict
        if not rendered.pod_key or (place, rendered.pod_key) not in self._presumed:
            presumed = self._presume(place, rendered.pod_sets)
            self._presumed[place, rendered.pod_key] = (
                replace(verdict, mutations=presumed.mutations) if verdict else presumed
            )
        return self._presumed[place, rendered.pod_key]

    def _presume(self, place: str, pod_sets: tuple[PodSet, ...]) -> PodVerdict:
        """For a shape with no dry run: what the namespace's LimitRanges say, and what all its other shapes get."""
        if place not in self._common:
            verdicts = self.known.get(place, {}).values()
            self._common[place] = in_common([each for each in verdicts if each.is_accepted])
        common, limit_range = self._common[place], self.limit_ranges.get(place)
        placed = [each for each in pod_sets if not each.pooled]
        refusal = limit_range.refusal(each.shape for each in placed) if limit_range else ""
        mutations = tuple(replace(common, role=each.role) for each in placed) if common else ()
        return PodVerdict(mutations, refusal, is_certain=bool(refusal))
