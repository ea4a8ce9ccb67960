"""How the tasks of a Job document become objects. From there on they are treated like native manifests."""

from abc import ABC, abstractmethod

from reconciler.model.objects import Manifest
from reconciler.specs.documents.job import JobDocument
from reconciler.specs.problems import Path, Problem


class Framework(ABC):
    @abstractmethod
    def problems(self, job: JobDocument) -> list[Problem]:
        """What the framework cannot run. The other methods take only jobs with no problems."""

    @abstractmethod
    def render(self, job: JobDocument) -> list[Manifest]:
        """The objects, with names and no namespace. The first is the workload whose success is the job's.

        A failure of any other workload fails the job. No two of their pod templates may have the same role.
        """

    @abstractmethod
    def source(self, job: JobDocument, manifest: Manifest, path: Path) -> Path:
        """The place in the document that a place in one of the workloads came from."""
