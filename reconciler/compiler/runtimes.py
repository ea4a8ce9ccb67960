"""Reads the Trainer runtimes that files hold, and finds the one that a TrainJob means.

A runtime has no error of its own: it may be meant for another tool, and only a job that uses it is held up by it.
"""

from collections.abc import Iterable
from dataclasses import replace

from reconciler.compiler.confinement import Confinement
from reconciler.compiler.declarations import Files
from reconciler.model.objects import Manifest, dig
from reconciler.model.queues import Queue
from reconciler.model.runtimes import RUNTIME_KINDS, TRAIN_JOB, TRAINING_RUNTIME, DeclaredRuntime, RuntimeRef
from reconciler.specs.folders import takes_from
from reconciler.specs.yaml.reading import Document
from reconciler.workloads.kinds.trainer.outlines import outline_of
from reconciler.workloads.live import text


def is_runtime(value: Manifest) -> bool:
    return value.get("apiVersion") == TRAIN_JOB.api_version and text(value.get("kind")) in RUNTIME_KINDS


def runtime_of(document: Document) -> DeclaredRuntime:
    value = document.value
    is_namespaced = value["kind"] == TRAINING_RUNTIME.kind
    return DeclaredRuntime(
        ref=RuntimeRef(value["kind"], text(dig(value, "metadata", "name"))),
        namespace=text(dig(value, "metadata", "namespace")) if is_namespaced else "",
        file=document.file,
        line=document.line(("metadata", "name")),
        outline=outline_of(value),
    )


def compile_runtimes(files: Files, confinement: Confinement) -> dict[RuntimeRef, tuple[DeclaredRuntime, ...]]:
    """The runtimes of all files that are not templates, by kind and name."""
    found: dict[RuntimeRef, list[DeclaredRuntime]] = {}
    for file, declared in files.items():
        if declared.runtimes and not declared.is_template:
            is_the_platforms = confinement.refusal("Cluster", file) is None
            for each in declared.runtimes:
                found.setdefault(each.ref, []).append(replace(each, is_the_platforms=is_the_platforms))
    return {ref: tuple(namesakes) for ref, namesakes in found.items()}


def nearest_runtimes(namesakes: Iterable[DeclaredRuntime], file: str, queue: Queue) -> tuple[DeclaredRuntime, ...]:
    """The runtime that a TrainJob of this file and queue means, or several that differ if that cannot be told.

    A team's runtime counts only for the queues that take jobs from its file, and gives way to the platform's.
    """

    def rank(runtime: DeclaredRuntime) -> tuple[bool, bool, int]:
        pairs = enumerate(zip([*runtime.file.split("/"), ""], [*file.split("/"), "/"], strict=False))
        return runtime.is_the_platforms, bool(runtime.namespace), next(index for index, (a, b) in pairs if a != b)

    usable = [
        each
        for each in namesakes
        if each.namespace in ("", queue.namespace) and (each.is_the_platforms or takes_from(queue, each.file))
    ]
    best = max(map(rank, usable), default=None)
    return tuple({each.outline: each for each in usable if rank(each) == best}.values())
