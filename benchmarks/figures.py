"""The figures that benchmarks yield, and the queues and jobs that they all use."""

from typing import NamedTuple

QUEUES = 30


class Figure(NamedTuple):
    """One measurement, with its reference and its target."""

    what: str
    value: float
    unit: str
    reference: float | None = None
    """What it is compared with, from the same run."""
    against: str = ""
    target: float | None = None
    """The most that the ratio may be; with no reference, the most that the value may be."""

    def row(self) -> str:
        """The figure as a row of the Markdown table that HEADER begins."""
        measure = self.value / self.reference if self.reference else self.value
        compared = f"{self.against}: {_number(self.reference)} {self.unit} | {measure:.2f}" if self.reference else " | "
        verdict = "" if self.target is None else f"{self.target:g}: {'met' if measure <= self.target else 'MISSED'}"
        return f"| {self.what} | {_number(self.value)} {self.unit} | {compared} | {verdict} |"


HEADER = "| what | measured | reference | ratio | target |\n|---|---|---|---|---|"


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 or value == int(value) else f"{value:.3g}"


def queue_files(cpus: int) -> dict[str, str]:
    """The settings file and the files of QUEUES queues, each with a max of `cpus`."""
    head = "apiVersion: reconciler.gitops/v1\nkind: Queue\n"
    queues = {
        f"platform/q{number}.yaml": f"{head}metadata: {{name: q{number}}}\nspec:\n  max: {{cpu: {cpus}}}\n"
        for number in range(QUEUES)
    }
    return {".reconciler.yaml": "platformPaths: [platform/**]\n", **queues}


def job_files(count: int, image: str = "registry.example/train:1") -> dict[str, str]:
    """The files of one-pod jobs of one CPU, spread over the queues."""
    return {
        f"teams/q{number % QUEUES}/job-{number}.yaml": (
            f"apiVersion: reconciler.gitops/v1\nkind: Job\nmetadata:\n  name: job-{number}\n"
            f"spec:\n  queue: q{number % QUEUES}\n  timeLimit: 24h\n  tasks:\n    - image: {image}\n"
            f"      command: [python, train.py, --seed, {number}]\n      resources: {{cpu: 1, memory: 1Gi}}\n"
        )
        for number in range(count)
    }
