"""Gives a team a queue and a folder, in the layout that the repository's other queues have."""

import json
import posixpath
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from reconciler.commands.init.teams.draft import Draft, with_lines
from reconciler.commands.init.teams.flags import Team
from reconciler.commands.submit.folders import parent_folders
from reconciler.git.specs.trees import is_spec_path
from reconciler.model.errors import UsageError
from reconciler.model.quantities import is_card
from reconciler.model.queues import Queue
from reconciler.model.specs import SETTINGS_FILE, Settings, Specs
from reconciler.reports.manifests import manifests_yaml
from reconciler.specs.fields import API_VERSION
from reconciler.specs.folders import takes_from
from reconciler.specs.globs import matches
from reconciler.specs.problems import hint, quoted

_FIRST_GPUS = 4


class Placement(NamedTuple):
    """What the flags say of where new queues go. What they leave out is taken from the other queues."""

    parent: str | None = None
    cluster: str | None = None


def leaves(specs: Specs) -> list[Queue]:
    """The queues that take jobs."""
    parents = {queue.parent for queue in specs.queues.values()}
    return [queue for name, queue in sorted(specs.queues.items()) if name not in parents]


def lineage(specs: Specs, name: str | None) -> list[Queue]:
    """A queue, and those above it."""
    return [specs.queues[name], *lineage(specs, specs.queues[name].parent)] if name else []


def folder_of_existing(team: Team, specs: Specs, settings: Settings) -> str:
    """The folder of a team whose queue is there. Raises UsageError unless that queue agrees with the flag."""
    queue = specs.queues[team.name]
    exists = f'{queue.file}:{queue.line}: queue "{team.name}" exists, and'
    if queue not in leaves(specs):
        raise UsageError(f"{exists} has queues below it, so it takes no jobs. Give the team another name.")
    listed = queue.permissions.users
    if team.groups and listed is not None:
        raise UsageError(f"{exists} has permissions.users. Give --team those users, or remove the list there.")
    if team.users and set(map(str.casefold, listed or ())) != set(map(str.casefold, team.users)):
        has = "has no permissions.users" if listed is None else "has other permissions.users"
        raise UsageError(
            f"{exists} {has}. It is not rewritten: set that to {json.dumps(team.users)} there and run this again, or "
            "give the team another name."
        )
    if queue.permissions.paths is None:
        return _new_folder(team.name, specs, settings)
    is_inherited = any(each.permissions.paths == queue.permissions.paths for each in lineage(specs, queue.parent))
    for folder in parent_folders(queue):
        # Paths that several queues share, or inherit, are no team's own.
        is_shared = is_inherited or any(each.permissions.paths for each in sharers(specs, queue, folder))
        own = f"{folder}/{team.name}" if is_shared and team.name not in folder.split("/") else folder
        if takes_from(queue, any_job_in(own)):
            return own
    raise UsageError(f'{exists} its permissions.paths take in no folder. Add one, like "teams/{team.name}/**".')


def any_job_in(folder: str) -> str:
    """A path that stands for the jobs that a folder will hold."""
    return f"{folder}/job/job.yaml"


def sharers(specs: Specs, queue: Queue, folder: str) -> list[Queue]:
    """The other queues that take jobs from a folder."""
    return [each for each in leaves(specs) if each.name != queue.name and takes_from(each, any_job_in(folder))]


def add_queue(draft: Draft, team: Team, specs: Specs, settings: Settings, placement: Placement) -> str:
    """Add a new team's queue to the draft, and return the team's folder. Raises UsageError."""
    if team.name == "default":
        raise UsageError('--team: the namespace "default" is everyone\'s. Choose another name.')
    folder = _new_folder(team.name, specs, settings)
    spec = _spec(team, folder, specs, placement)
    document = {"apiVersion": API_VERSION, "kind": "Queue", "metadata": {"name": team.name}, "spec": spec}
    file = _queue_file(draft, team.name, folder, specs, settings)
    path, lines = draft.full_path(file), manifests_yaml([document]).split("\n")
    schema = ".reconciler/schemas/queue.json"
    if draft.exists(path):
        lines.insert(0, "---")
    elif draft.exists(draft.full_path(schema)):
        lines.insert(0, f"# yaml-language-server: $schema={'../' * file.count('/')}{schema}")
    draft.put(path, with_lines(draft.read(path), None, lines))
    return folder


def _spec(team: Team, folder: str, specs: Specs, placement: Placement) -> dict[str, Any]:
    """A small quota with no guarantee, which takes nothing from the others. The rest is inherited where it can be."""
    chain = lineage(specs, _parent(specs, placement.parent))
    parent = chain[0] if chain else Queue("", "")
    siblings = [queue for queue in leaves(specs) if (queue.parent or "") == parent.name]
    permissions: dict[str, Any] = {"paths": [f"{folder}/**"]}
    if team.users or parent.permissions.users is not None:
        permissions["users"] = list(team.users) or None
    if parent.permissions.allow:
        # Pod Security would refuse most of what the grants allow.
        permissions["allow"] = []
    spec = {
        "parent": parent.name,
        "cluster": _cluster(specs, parent, siblings, placement.cluster),
        "max": {"cpu": 32, "memory": "128Gi", **dict.fromkeys(_gpus(specs), _FIRST_GPUS)},
        "flavors": [] if any(queue.flavors for queue in chain) else _flavors(specs, siblings),
        "defaultTimeLimit": None if parent.default_time_limit or parent.max_time_limit else "24h",
        "permissions": permissions,
    }
    return {key: value for key, value in spec.items() if value}


def _parent(specs: Specs, named: str | None) -> str | None:
    """The parent that was named, or else the lowest queue that lies above all which take jobs."""
    if named is None:
        above = [[each.name for each in lineage(specs, queue.parent)] for queue in leaves(specs)]
        return next((name for name in (above[0] if above else ()) if all(name in each for each in above)), None)
    if named not in specs.queues:
        raise UsageError(f"--parent: there is no queue {quoted(named)}. {hint(named, sorted(specs.queues))}")
    return named


def _cluster(specs: Specs, parent: Queue, siblings: Sequence[Queue], named: str | None) -> str:
    """The cluster that the queue has to state, if any."""
    clusters = sorted(specs.shared.clusters)
    if named is not None:
        if named not in clusters:
            advice = hint(named, clusters) if clusters else "Leave the flag out."
            raise UsageError(f"--cluster: there is no Cluster {quoted(named)}. {advice}")
        return named
    if len(clusters) < 2 or parent.cluster:
        return ""
    in_use = {queue.cluster for queue in siblings}
    if len(in_use) != 1:
        raise UsageError(f"There are several clusters. Add --cluster, with one of: {', '.join(clusters)}.")
    return in_use.pop()


def _gpus(specs: Specs) -> list[str]:
    """The kinds of GPU that the queues have quota of, or else NVIDIA's."""
    names = {name for queue in specs.queues.values() for name in (*queue.min, *queue.max)}
    names |= {name for queue in specs.queues.values() for each in queue.flavors for name in (*each.min, *each.max)}
    return sorted(filter(is_card, names)) or ["nvidia.com/gpu"]


def _flavors(specs: Specs, siblings: Sequence[Queue]) -> list[str]:
    """The flavors that every sibling with flavors has. If they share none, all that they have."""
    lists = [[quota.name for quota in queue.flavors] for queue in siblings if queue.flavors]
    names = [name for name in dict.fromkeys(name for each in lists for name in each) if specs.shared.flavors.get(name)]
    return [name for name in names if all(name in each for each in lists)] or names


def _new_folder(name: str, specs: Specs, settings: Settings) -> str:
    """A folder like those of the other teams, in which jobs are read and quota does not count."""
    like_others = Counter(
        renamed
        for queue in leaves(specs)
        if queue.permissions.paths and (renamed := _renamed(next(parent_folders(queue)), queue.name, name))
    )
    candidates = [*(folder for folder, _ in like_others.most_common()), f"teams/{name}", f"jobs/{name}"]
    read = [folder for folder in candidates if _is_read(settings, any_job_in(folder))]
    if not read:
        raise UsageError(
            f"`ignore` in {SETTINGS_FILE} takes in teams/{name}/, so no job there would be read. Narrow it."
        )
    return next((each for each in read if not matches(settings.platform_paths or (), any_job_in(each))), read[0])


def _queue_file(draft: Draft, name: str, folder: str, specs: Specs, settings: Settings) -> str:
    """A new file in which a Queue counts. Where the `platformPaths` allow none, a file of other queues."""
    for file in _new_files(name, leaves(specs), settings):
        if settings.platform_paths is None:
            is_taken = any(each.permissions.paths and takes_from(each, file) for each in specs.queues.values())
            counts = not (is_taken or file.startswith(f"{folder}/"))
        else:
            counts = matches(settings.platform_paths, file)
        if counts and _is_read(settings, file) and not draft.exists(draft.full_path(file)):
            return file
    for queue in (*leaves(specs), *specs.queues.values()):
        if not queue.file.lower().endswith(".json") and b"\0" not in draft.read(draft.full_path(queue.file)):
            return queue.file
    raise UsageError(f'The platformPaths in {SETTINGS_FILE} have no room for a new Queue. Add one like "platform/**".')


def _new_files(name: str, queues: Sequence[Queue], settings: Settings) -> Iterator[str]:
    """The paths that a queue's file might have, the likeliest first."""
    beside = Counter(
        _renamed(queue.file, queue.name, name) or posixpath.join(posixpath.dirname(queue.file), f"{name}.yaml")
        for queue in queues
    )
    yield from (file for file, _ in beside.most_common() if not file.lower().endswith(".json"))
    yield f"platform/queues/{name}.yaml"
    for glob in settings.platform_paths or ():
        filled = "/".join(part.replace("*", name) for part in glob.split("/") if part not in ("", "**"))
        if not set(filled) & set("!?[\\"):
            yield filled if is_spec_path(filled) else posixpath.join(filled, f"{name}.yaml")


def _renamed(path: str, old: str, new: str) -> str | None:
    """The path with the last file or folder that is named after one queue named after another, if it has one."""
    parts = path.split("/")
    for index in reversed(range(len(parts))):
        stem, dot, ending = parts[index].partition(".")
        if stem == old:
            return "/".join([*parts[:index], new + dot + ending, *parts[index + 1 :]])
    return None


def _is_read(settings: Settings, path: str) -> bool:
    return is_spec_path(path) and not matches(settings.ignore, path)
