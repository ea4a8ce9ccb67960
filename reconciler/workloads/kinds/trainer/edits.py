"""Turns changes to the pod templates of a TrainJob's JobSet into fields of the TrainJob that have the same effect."""

from collections.abc import Iterator, Mapping

from reconciler.model.objects import PREFIX, Manifest, dig
from reconciler.specs.documents.pods import CONTAINER_LISTS
from reconciler.specs.problems import Invalid, Problem, quoted
from reconciler.specs.validation import shown_key
from reconciler.workloads.kinds.trainer.job_sets import INITIALIZERS, NODE, job_set_of, jobs_of, pod_of, trains
from reconciler.workloads.kinds.trainer.outlines import attached_to
from reconciler.workloads.kinds.trainer.patches import Form, add_patch, form_of
from reconciler.workloads.live import mapping, maps
from reconciler.workloads.merging import within

_LISTS_BY_NAME = ("volumes", "imagePullSecrets", "schedulingGates")
_IF_POSSIBLE = ("affinity", "terminationGracePeriodSeconds")
"""The fields that a start sets, and that a job goes without under a release whose patches lack them."""
_EMPTY: tuple[object, ...] = (None, [], {})


def write_back(train_job: Manifest, edited: Mapping[str, Manifest]) -> None:
    """Change a TrainJob so that its roles get these pod templates. Raises Invalid for a change that it cannot make.

    Variables and resources are left out where they cannot be set.
    """
    spec, (runtime, release) = train_job["spec"], attached_to(train_job)
    form = form_of(spec, release)
    jobs = [job for job in jobs_of(job_set_of(train_job)) if job.get("name") in edited]
    pairs = {job["name"]: (pod_of(job), edited[job["name"]]) for job in jobs}
    for role, (before, after) in pairs.items():
        patch = dict(_metadata_patch(before, after, form))
        if changed := dict(_spec_patch(before["spec"], after["spec"], form)):
            patch["spec"] = changed
        if patch:
            add_patch(spec, form, role, patch)
    trainers = [_containers(NODE, *pairs[job["name"]]) for job in jobs if trains(job, runtime)]
    _write_trainer(spec, [pair for pair in trainers if all(pair)])
    for name, field in INITIALIZERS.items():
        initializer = dig(spec, "initializer", field)
        if isinstance(initializer, dict) and name in pairs:
            _put_first(initializer, _new_items(*_containers(name, *pairs[name]), "env"))


def _write_trainer(spec: Manifest, containers: list[tuple[Manifest, Manifest]]) -> None:
    """Put in `trainer` the changes that all its containers share, as it cannot tell an MPI launcher from a node."""
    if not containers:
        return
    variables = [_new_items(before, after, "env") for before, after in containers]
    if shared := [each for each in variables[0] if all(each in others for others in variables)]:
        _put_first(within(spec, "trainer"), shared)
    resources = containers[0][1].get("resources")
    is_changed = any(_differ(before.get("resources"), resources) for before, _ in containers)
    if is_changed and all(after.get("resources") == resources for _, after in containers):
        within(spec, "trainer")["resourcesPerNode"] = resources


def _put_first(holder: Manifest, variables: list[Manifest]) -> None:
    """Put variables before a step's own, because $(NAME) expands only earlier ones."""
    if variables:
        names = [each.get("name") for each in variables]
        holder["env"] = [*variables, *(each for each in maps(holder.get("env")) if each.get("name") not in names)]


def _containers(name: str, before: Manifest, after: Manifest) -> tuple[Manifest, Manifest]:
    return _named(dig(before, "spec", "containers"), name), _named(dig(after, "spec", "containers"), name)


def _named(items: object, name: object) -> Manifest:
    return next((each for each in maps(items) if each.get("name") == name), {})


def _metadata_patch(before: Manifest, after: Manifest, form: Form) -> Iterator[tuple[str, Manifest]]:
    metadata = {}
    for part in ("labels", "annotations"):
        old = mapping(dig(before, "metadata", part))
        new = {key: value for key, value in mapping(dig(after, "metadata", part)).items() if old.get(key) != value}
        if new and form.has_metadata:
            metadata[part] = new
        elif not all(key.startswith(PREFIX) for key in new):
            raise _cannot(f"set a pod's {part}", form)
    if metadata:
        yield "metadata", metadata


def _spec_patch(before: Manifest, after: Manifest, form: Form) -> Iterator[tuple[str, object]]:
    for field in _changed_fields(before, after):
        if field in CONTAINER_LISTS:
            patches = (_container_patch(before.get(field), each, form) for each in maps(after.get(field)))
            if changed := [each for each in patches if len(each) > 1]:
                yield field, changed
        elif field in form.pod_fields:
            yield field, _new_items(before, after, field) if field in _LISTS_BY_NAME else after.get(field)
        elif field not in _IF_POSSIBLE:
            raise _cannot(f"set a pod's {shown_key(field)}", form)


def _container_patch(containers: object, after: Manifest, form: Form) -> Manifest:
    name = after.get("name")
    before, patch = _named(containers, name), {"name": name}
    if not before:
        raise _cannot(f"add the container {quoted(name)}", form)
    for field in _changed_fields(before, after):
        # Trainer refuses a patch with variables for a container that has a field of its own for them.
        if field == "resources" or (field == "env" and name in (NODE, *INITIALIZERS)):
            continue
        if field not in form.container_fields:
            raise _cannot(f"set a container's {shown_key(field)}", form)
        value = after.get(field) if field == "securityContext" else _new_items(before, after, field)
        if value:
            patch[field] = value
    return patch


def _changed_fields(before: Manifest, after: Manifest) -> list[str]:
    return [field for field in {**before, **after} if _differ(before.get(field), after.get(field))]


def _differ(first: object, second: object) -> bool:
    return first != second and not (first in _EMPTY and second in _EMPTY)


def _new_items(before: Manifest, after: Manifest, field: str) -> list[Manifest]:
    return [each for each in maps(after.get(field)) if each not in maps(before.get(field))]


def _cannot(what: str, form: Form) -> Invalid:
    message = f"a TrainJob's {form.field} cannot {what}. Put that in its runtime, or use another queue"
    return Invalid([Problem(("spec",), message)])
