"""Measures how much a file stands for, in a time that goes by the length of its text alone."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from reconciler.model.diagnostics import Diagnostic, error
from reconciler.model.objects import QUEUE_LABEL, dig
from reconciler.specs.documents.job import MAX_QUEUES
from reconciler.specs.documents.matrix import BY_TRIAL, MAX_TRIALS, filled_length, trial_count
from reconciler.specs.documents.native import AFTER_ANNOTATION
from reconciler.specs.fields import API_VERSION, MAX_REPLICAS
from reconciler.specs.yaml.reading import MAX_DOCUMENTS, Document, Reading
from reconciler.workloads.kinds.argo.steps import INHERITED, pod_templates
from reconciler.workloads.live import mapping

MIB = 2**20
_PUNCTUATION = 3
"""The bytes that JSON takes for a value beside its characters."""
_HOST = 48
"""The bytes of a host in TF_CONFIG, beside the job's name, which it holds twice."""


class Footprint(NamedTuple):
    """How much some files stand for, with each alias and each trial written out. Limits have this form too."""

    files: int = 0
    documents: int = 0
    jobs: int = 0
    dependencies: int = 0
    """The entries of every job's `after`."""
    values: int = 0
    """The keys, scalars, lists and maps. The time to compile goes by these."""
    size: int = 0
    """The bytes. Memory goes by these."""

    def plus(self, other: "Footprint") -> "Footprint":
        return total((self, other))

    def over(self, limits: "Footprint") -> str | None:
        """The name of the first measure that is above its limit, or None."""
        for measure, amount, most in zip(self._fields, self, limits, strict=True):
            if amount > most:
                return measure
        return None

    def amount(self, measure: str) -> str:
        """One measure for a sentence: `12,000 jobs`, `300 MiB`."""
        return f"{-(-self.size // MIB):,} MiB" if measure == "size" else f"{getattr(self, measure):,} {measure}"


FILE_LIMITS = Footprint(
    files=1, documents=MAX_DOCUMENTS, jobs=50_000, dependencies=250_000, values=5_000_000, size=128 * MIB
)


def total(footprints: Iterable[Footprint]) -> Footprint:
    return Footprint(*map(sum, zip(*footprints, strict=True)))


def of_text(text: str) -> Footprint:
    """What a file's text shows before it is parsed. The specs in a list are counted by what marks them as ours."""
    documents = max(1 + text.count("\n---"), text.count(API_VERSION) + text.count(QUEUE_LABEL))
    return Footprint(files=1, documents=documents, size=len(text))


class Measured(NamedTuple):
    """The footprint of a parsed file."""

    footprint: Footprint
    line: int
    """The line to name if its team is over a limit: that of the document which multiplies most."""
    multiplies: bool
    """Whether compiling it would cost far more than its text shows."""
    error: Diagnostic | None
    """The error if it is over a file's limits."""


def of_documents(file: str, reading: Reading, length: int) -> Measured:
    """The footprint of a file of `length` bytes, whose aliases need not have been copied."""
    size = max(length, reading.characters + _PUNCTUATION * reading.values)
    files, documents, jobs, dependencies, values = 1, len(reading.documents), 0, 0, reading.values
    largest, most, passed = None, 0, None
    for document in reading.documents:
        more = _beyond_its_text(document)
        jobs, dependencies = jobs + more.jobs, dependencies + more.dependencies
        values, size = values + more.values, size + more.size
        if more.size > most:
            largest, most = document, more.size
        if not passed and (measure := Footprint(files, documents, jobs, dependencies, values, size).over(FILE_LIMITS)):
            passed = document, measure
    footprint = Footprint(files, documents, jobs, dependencies, values, size)
    line = _line_of(largest) if largest else 1
    refusal = error(file, _line_of(passed[0]), too_much(footprint, passed[1])) if passed else None
    return Measured(footprint, line, jobs > documents or is_out_of_proportion(values, size, length), refusal)


def is_out_of_proportion(values: int, size: int, length: int) -> bool:
    """Whether a text of `length` bytes stands for more than it could if it were written out."""
    return values > length or size > 8 * length


def too_much(footprint: Footprint, measure: str, counting: str = "each trial and alias written out") -> str:
    """The message for a file that is over a limit."""
    advice = "Use fewer trials, or move what they share into an image or a volume"
    if measure == "dependencies":
        advice = "Let one small job wait for the others, and name that in after"
    return (
        f"with {counting}, this file comes to {footprint.amount(measure)}, "
        f"and the limit is {FILE_LIMITS.amount(measure).removesuffix(f' {measure}')}. "
        f"{'Split it' if measure == 'jobs' else advice}"
    )


def _line_of(document: Document) -> int:
    return document.line(("spec", "matrix") if dig(document.value, "spec", "matrix") else ())


def _beyond_its_text(document: Document) -> Footprint:
    """The jobs of a document, and the values and bytes that their copies add. It may have any mistake."""
    value = document.value
    spec = value.get("spec")
    if not (isinstance(spec, dict) and ("tasks" in spec or "matrix" in spec)):
        after = dig(value, "metadata", "annotations", AFTER_ANNOTATION)
        is_job = dig(value, "metadata", "labels", QUEUE_LABEL) is not None
        values, size = _inherited_by_steps(document) if is_job and value.get("kind") == "Workflow" else (0, 0)
        dependencies = 1 + after.count(",") if isinstance(after, str) else 0
        return Footprint(jobs=int(is_job), dependencies=dependencies, values=values, size=size)
    # A matrix of too many trials has an error of its own, and is not expanded.
    trials = count if 0 < (count := trial_count(spec.get("matrix"))) <= MAX_TRIALS else 1
    queues = min(max(_length(spec.get("queue")), 1), MAX_QUEUES)
    dependencies = trials * _length(spec.get("after"))
    hosts = _host_bytes(value) if spec.get("framework") == "tensorflow" else 0
    if spec.get("matrix") is None and queues == 1 and not hosts:
        return Footprint(jobs=1, dependencies=dependencies)
    values, size = _one_trial(document)
    more_size = (trials * queues - 1) * size + trials * queues * hosts + (size if spec.get("matrix") else 0)
    return Footprint(jobs=trials, dependencies=dependencies, values=(trials - 1) * values, size=more_size)


def _one_trial(document: Document) -> tuple[int, int]:
    """The values and the bytes of a document's average trial, or of the job if it has no matrix."""
    matrix = document.value["spec"].get("matrix")
    lengths, in_maps = {}, 0
    for key, choices in matrix.items() if isinstance(matrix, dict) else ():
        lengths[key] = document.extent(("spec", "matrix", key))[1] // max(_length(choices), 1)
        in_maps += len(choices[0]) if _length(choices) and isinstance(choices[0], dict) else 0
    values, characters = document.extent((), lambda text: filled_length(text, lengths))
    for shared in ("matrix", *BY_TRIAL):
        its_values, its_characters = document.extent(("spec", shared), lambda text: filled_length(text, lengths))
        values, characters = values - its_values, characters - its_characters
    # Each trial is named by a hash of its keys and values, also of those that no placeholder uses.
    values, characters = values + len(lengths) + in_maps, characters + sum(map(len, lengths)) + sum(lengths.values())
    return values, characters + _PUNCTUATION * values


def _inherited_by_steps(document: Document) -> tuple[int, int]:
    """The values and the bytes that the pods of a Workflow's templates inherit, each for itself."""
    templates = [template for _, template in pod_templates(mapping(document.value.get("spec")))]
    steps = len(templates)
    extents = [document.extent(("spec", field)) for field in INHERITED]
    # A patch is text, which is parsed for each pod.
    in_patches = (document.extent(("spec", *path, "podSpecPatch"))[1] // 8 for path in ((), ("templateDefaults",)))
    values = sum(each[0] for each in extents) + sum(in_patches)
    # Each pod is also checked with every template's own patch.
    values += sum("podSpecPatch" in template for template in templates)
    return steps * values, steps * sum(each[1] for each in extents)


def _host_bytes(job: Mapping[str, Any]) -> int:
    """The bytes of a TensorFlow job's lists of hosts: each task is told of every replica."""
    spec, name = job["spec"], dig(job, "metadata", "name")
    if spec.get("engine") == "operator" or not isinstance(spec.get("tasks"), list) or not isinstance(name, str):
        return 0
    replicas = sum(_most_replicas(dig(task, "replicas"), spec.get("matrix")) for task in spec["tasks"])
    return len(spec["tasks"]) * replicas * (_HOST + 2 * len(name))


def _most_replicas(stated: object, matrix: object) -> int:
    """A task's replicas. For a placeholder, the highest that it may be filled with."""
    choices = [stated]
    if isinstance(stated, str) and isinstance(matrix, dict):
        choices = [each for key, listed in matrix.items() if key in stated and _length(listed) for each in listed]
        choices = [value for each in choices for value in (each.values() if isinstance(each, dict) else (each,))]
    texts = (str(each) for each in choices if isinstance(each, int | str))
    numbers = (int(text) for text in texts if text.isdecimal() and len(text) < 10)
    return min(max(numbers, default=1), MAX_REPLICAS)


def _length(value: object) -> int:
    return len(value) if isinstance(value, list) else 0
