"""Finds the files in which quota counts, and states them as `platformPaths` where a repository has no settings."""

import json

from reconciler.commands.init.teams.draft import Draft
from reconciler.commands.init.teams.reviews import Platform, literal
from reconciler.compiler.file import declarations_of
from reconciler.model.errors import UsageError
from reconciler.model.specs import SETTINGS_FILE, Settings
from reconciler.specs.documents.settings import parse_settings
from reconciler.specs.folders import takes_from
from reconciler.specs.globs import matches

_KINDS = (b"Queue", b"Cluster", b"Flavor", b"Reservation", b"Size", b"Volume")


def settings_of(draft: Draft) -> Settings:
    """The draft's settings. Raises UsageError if they have an error, since they say where files belong."""
    settings, errors = parse_settings(draft.read(draft.full_path(SETTINGS_FILE)))
    if settings is None:
        raise UsageError(f"{errors[0]}. Fix that first.")
    return settings


def platform_of(draft: Draft) -> tuple[Platform, list[str]]:
    """Where quota counts, and a warning if that is anywhere."""
    settings, specs = settings_of(draft), draft.specs()
    files = sorted({*_platform_files(draft, settings), *(queue.file for queue in specs.queues.values())})
    if settings.platform_paths is not None:
        return Platform([glob for glob in settings.platform_paths if not glob.startswith("!")], files), []
    confined = [queue for queue in specs.queues.values() if queue.permissions.paths]
    of_teams = [file for file in files if any(takes_from(queue, file) for queue in confined)]
    own = [file for file in files if file not in of_teams or any(q.file == file for q in specs.queues.values())]
    named = (f"/{literal(file)}" for file in own if not file.startswith("platform/"))
    platform = Platform(["platform/**", *named], own)
    setting = f"platformPaths: {json.dumps(platform.globs, ensure_ascii=False)}"
    # A team's own Sizes would stop counting, so whether to give those up is for the user to say.
    if of_teams or draft.exists(draft.full_path(SETTINGS_FILE)):
        return platform, [f"A new file outside the teams' folders can grant quota. Put `{setting}` in {SETTINGS_FILE}."]
    draft.add(draft.full_path(SETTINGS_FILE), f"{setting}  # quota counts only here\n")
    return platform, []


def _platform_files(draft: Draft, settings: Settings) -> list[str]:
    """The files on disk that declare a Queue or another of the platform's documents."""
    tree, found = draft.on_disk, []
    if tree is None:
        return []
    for file, data in tree.read(file for file in tree.files if not matches(settings.ignore, file)):
        # Parsing is slow, and most files hold jobs. The bytes of UTF-16 hide every word.
        if isinstance(data, bytes) and (b"\0" in data or any(kind in data for kind in _KINDS)):
            declared = declarations_of(file, tree.files[file], data, False)
            if declared.queues or declared.shared:
                found.append(file)
    return found
