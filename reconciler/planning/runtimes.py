"""The first stage of a pass: each TrainJob is rendered with its runtime, which the compiler cannot know.

The operator reads only the cluster's runtime, so that one always counts. One in Git stands in for it only where the
cluster is known not to have it, or where no cluster is looked at.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from reconciler.model.clusters import called, qualified
from reconciler.model.containment import Causes, Culprits, contain
from reconciler.model.jobs import Job, RenderedJob, RuntimeUse
from reconciler.model.runtimes import RUNTIME_KINDS, TRAIN_JOB
from reconciler.model.snapshot import Snapshot
from reconciler.model.specs import Specs
from reconciler.specs.problems import closest

MAX_BYTES_IN_A_QUEUE = 32 * 2**20
"""How large the runtimes of a queue's TrainJobs may be together, counted once for each job, which gets a copy."""


class Resolved(NamedTuple):
    """The jobs of a pass before and after their runtimes were applied, which the next pass need not do again."""

    declared: Mapping[str, Job]
    facts: object
    """All else that the result depends on."""
    jobs: Mapping[str, Job]


class _Basis(NamedTuple):
    """What one cluster has to say of one runtime."""

    cluster: str
    outline: str | None
    release: str
    is_seen: bool
    """The cluster was looked at, and serves TrainJobs."""
    unlisted: str
    """The plural of a kind that is needed and may not be listed, if there is one."""
    near_miss: str | None
    """The name of another runtime there, if there is none of this name and that one is nearly it."""
    is_too_large: bool
    """It is above the job's share of `MAX_BYTES_IN_A_QUEUE`."""


def resolve(specs: Specs, snapshot: Snapshot, last: Resolved | None, set_aside: Causes) -> Resolved:
    """The jobs with their runtimes applied. One that nothing has changed for stays the same object."""
    clusters = {name: queue.cluster for name, queue in specs.queues.items()}
    of_clusters = snapshot.runtimes, snapshot.trainer_releases, snapshot.identities, snapshot.unserved
    facts = *of_clusters, snapshot.unlisted, clusters, set(set_aside)
    if last and last.declared is specs.jobs and last.facts == facts:
        return last
    train_jobs = [job for job in specs.jobs.values() if job.renderings[0].runtime]
    counts = Counter(rendered.queue for job in train_jobs for rendered in job.renderings)
    changed, failed = {}, {}
    for job in train_jobs:
        if job.id not in set_aside:
            known = last.jobs[job.id] if last and last.declared.get(job.id) is job else job
            try:
                changed[job.id] = _resolved(known, clusters, counts, snapshot)
            except Exception as error:
                failed[job.id] = contain(error, job.id)
    if failed:
        raise Culprits(failed)
    return Resolved(specs.jobs, facts, {**specs.jobs, **changed} if changed else specs.jobs)


def with_runtimes(specs: Specs, resolved: Resolved) -> Specs:
    return specs if resolved.jobs is specs.jobs else replace(specs, jobs=resolved.jobs)


def _resolved(job: Job, clusters: Mapping[str, str], counts: Mapping[str, int], snapshot: Snapshot) -> Job:
    """The job under its runtime. `clusters` and `counts` give each queue's cluster and its number of TrainJobs."""
    renderings = []
    for rendered in job.renderings:
        assert rendered.runtime is not None
        share = MAX_BYTES_IN_A_QUEUE // counts[rendered.queue]
        basis = _basis_of(rendered.runtime, clusters.get(rendered.queue, ""), job.namespace, share, snapshot)
        renderings.append(rendered if rendered.runtime.basis == basis else _rendered(rendered.runtime, basis))
    is_the_same = all(new is old for new, old in zip(renderings, job.renderings, strict=True))
    return job if is_the_same else replace(job, renderings=tuple(renderings))


def _basis_of(use: RuntimeUse, cluster: str, namespace: str, share: int, snapshot: Snapshot) -> _Basis:
    needed = TRAIN_JOB, RUNTIME_KINDS[use.ref.kind]
    outline = snapshot.runtimes.get(qualified(cluster, use.ref.key(namespace)))
    return _Basis(
        is_too_large=max(map(len, (outline or "", *(each.outline for each in use.declared)))) > share,
        cluster=cluster,
        outline=outline,
        near_miss=None if outline or use.declared else _near_miss(use, cluster, namespace, snapshot),
        release=snapshot.trainer_releases.get(cluster, ""),
        is_seen=cluster in snapshot.identities and qualified(cluster, str(TRAIN_JOB)) not in snapshot.unserved,
        unlisted=next((kind.plural for kind in needed if qualified(cluster, str(kind)) in snapshot.unlisted), ""),
    )


def _near_miss(use: RuntimeUse, cluster: str, namespace: str, snapshot: Snapshot) -> str | None:
    prefix = qualified(cluster, use.ref._replace(name="").key(namespace))
    return closest(use.ref.name, (key.removeprefix(prefix) for key in snapshot.runtimes if key.startswith(prefix)))


def _rendered(use: RuntimeUse, basis: _Basis) -> RenderedJob:
    """The job under the runtime that counts, or with the reason why it cannot start."""
    use = replace(use, basis=basis, is_applied=False, errors=(), wait="", warning="", note="")
    where, places = called(basis.cluster), [f"{each.file}:{each.line}" for each in use.declared]
    if basis.unlisted:
        wait = f"the cost of {use.ref} is not known, since the reconciler may not list {basis.unlisted} in {where}"
        return _unapplied(replace(use, wait=wait))
    if basis.is_too_large:
        message = (
            f"{use.ref}, once for each TrainJob of its queue, comes to more than {MAX_BYTES_IN_A_QUEUE // 2**20} MiB. "
            "Make it smaller, or move finished jobs to a folder under ignore"
        )
        return _unapplied(replace(use, errors=(message,)))
    if basis.outline is not None:
        return _with_difference(_applied(use, basis.outline, basis.release, f"in {where}"), basis, places)
    if not places:
        advice = (
            f'Did you mean "{basis.near_miss}"?' if basis.near_miss else "Apply it to the cluster, or fix runtimeRef"
        )
        wait = f"{use.ref} is neither in {where} nor in Git. {advice}"
        return _unapplied(replace(use, wait=wait, warning=wait if basis.is_seen else ""))
    if len(places) > 1:
        return _unapplied(replace(use, errors=(f"{use.ref} could be that of {' or '.join(places[:3])}. Keep one",)))
    note = f"{use.ref} is not in {where}, and the operator needs it there: apply {use.declared[0].file}"
    return _applied(replace(use, note=note), use.declared[0].outline, basis.release, f"at {places[0]}")


def _applied(use: RuntimeUse, outline: str, release: str, where: str) -> RenderedJob:
    result = use.render(outline, release)
    if isinstance(result, RenderedJob):
        return replace(result, runtime=replace(use, is_applied=True))
    return _unapplied(replace(use, errors=tuple(f"with {use.ref} {where}, {message}" for message in result)))


def _unapplied(use: RuntimeUse) -> RenderedJob:
    presumed = use.render(None, "")
    assert isinstance(presumed, RenderedJob)
    return replace(presumed, runtime=use)


def _with_difference(rendered: RenderedJob, basis: _Basis, places: list[str]) -> RenderedJob:
    """The job under the cluster's runtime, with a warning if the one in Git would give it other pods."""
    use = rendered.runtime
    assert use is not None
    if not use.is_applied or len(places) != 1 or use.declared[0].outline == basis.outline:
        return rendered
    from_git = use.render(use.declared[0].outline, basis.release)
    if isinstance(from_git, RenderedJob) and from_git.pod_sets == rendered.pod_sets:
        return rendered
    warning = (
        f"{use.ref} in {called(basis.cluster)} gives it other pods than that at {places[0]}, and the cluster's counts. "
        "Apply the file, or bring it up to date"
    )
    return replace(rendered, runtime=replace(use, warning=warning))
