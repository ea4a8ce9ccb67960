"""Finds what new teams would cost the jobs that are there, and the ways round a team's quota that stay open."""

import posixpath
from collections.abc import Iterator, Mapping, Sequence

from reconciler.commands.init.teams.draft import Draft
from reconciler.commands.init.teams.flags import Team
from reconciler.commands.init.teams.queues import any_job_in, leaves, sharers
from reconciler.model.diagnostics import first_few
from reconciler.model.errors import UsageError
from reconciler.model.records import Records
from reconciler.model.specs import SETTINGS_FILE, Settings, Specs
from reconciler.planning.decide import diagnose
from reconciler.specs.globs import matches

_NOTHING = "Nothing was written."


def refuse_harm(draft: Draft, before: Specs, after: Specs, teams: Sequence[Team]) -> None:
    """Raise UsageError if the draft breaks or changes a job, or would give a team the pods of another."""
    broken = {each.file for each in diagnose(before, Records()) if each.severity == "error"}
    for each in diagnose(after, Records()):
        if each.severity == "error" and (each.file not in broken or draft.full_path(each.file) in draft.pending):
            raise UsageError(f"The new teams would cause this: {str(each).rstrip('.')}. {_NOTHING}")
    for job in before.jobs.values():
        if job.id not in after.jobs or after.jobs[job.id].digest != job.digest:
            raise UsageError(f"{job.file}:{job.line}: the new teams would change {job.id}. {_NOTHING}")
    for listed in draft.on_disk.listings.asked if draft.on_disk else ():
        folder = posixpath.normpath(draft.full_path(listed))
        if path := next((path for path in draft.pending if f"{path}/".startswith(f"{folder}/")), None):
            raise UsageError(f"A job lists {listed} under `files`, so writing {path} would edit that job. {_NOTHING}")
    for team in teams:
        queue = after.queues.get(team.name)
        if queue is None:
            raise UsageError(f'Queue "{team.name}" would not be in force. See `reconciler validate`. {_NOTHING}')
        for other in leaves(after):
            if other is not queue and (other.cluster, other.namespace) == (queue.cluster, queue.namespace):
                raise UsageError(
                    f'{other.file}:{other.line}: queue "{other.name}" runs in the namespace "{queue.namespace}" too, '
                    f"so the Role of {team.name} would reach its jobs. Give the team another name. {_NOTHING}"
                )


def loopholes(specs: Specs, settings: Settings, teams: Sequence[Team], folders: Mapping[str, str]) -> Iterator[str]:
    """A warning for each way in which a team could use more than its own queue.

    Raises UsageError if a team with no reviewer could grant itself quota.
    """
    for team in teams:
        queue, folder = specs.queues[team.name], folders[team.name]
        if matches(settings.platform_paths or (), any_job_in(folder)):
            cause = f"The platformPaths in {SETTINGS_FILE} take in {folder}/, so a job's file there could grant quota"
            if team.users:
                raise UsageError(f"{cause}, and needs a reviewer. Narrow them. {_NOTHING}")
            yield f"{cause}. Narrow them."
        if names := [each.name for each in sharers(specs, queue, folder) if each.permissions.users is None]:
            yield (
                f"Whoever merges to {folder}/ can also use these queues: {first_few(names, 5)}. Give each "
                "permissions.paths that leave this folder out."
            )
        if queue.permissions.paths is None:
            yield f'{queue.file}:{queue.line}: queue "{queue.name}" takes jobs from any file. Set permissions.paths.'
