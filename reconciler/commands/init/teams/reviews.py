"""Decides who reviews what: the platform's owners its files, a group its folder, and nobody that of a list of users."""

import functools
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from reconciler.commands.init.pipelines import CODE_OWNERS_PLACES, GITEAS, code_owners_path, is_owner, pipeline
from reconciler.commands.init.teams.code_owners import CodeOwners
from reconciler.commands.init.teams.draft import Draft
from reconciler.commands.init.teams.flags import Team
from reconciler.commands.init.teams.queues import any_job_in
from reconciler.git.plumbing.process import at
from reconciler.git.specs.trees import is_spec_path
from reconciler.model.errors import ReconcilerError, UsageError
from reconciler.model.specs import SETTINGS_FILE
from reconciler.specs.globs import matches


class Platform(NamedTuple):
    """Where quota is granted. Paths are from the root of the specs."""

    globs: Sequence[str]
    files: Sequence[str]
    """The files that grant some now."""


class Reviews:
    """Adds the lines that a draft's CODEOWNERS lacks. What it cannot settle goes into `warnings`."""

    def __init__(self, draft: Draft, host: str) -> None:
        self._draft, self._host = draft, host
        self.path = code_owners_path(draft.top, host)
        self._file = CodeOwners(host, draft.read(self.path))
        if b"\0" in self._file.content:
            raise UsageError(f"{self.path} is not UTF-8, so the Git host cannot read it. Save it as UTF-8.")
        self._as_found = self._file
        self._teams_patterns: set[str] = set()
        self._guarded_globs: list[str] = []
        self.warnings: list[str] = []

    def assign(self, team: Team, folder: str) -> None:
        """Make a team's groups the owners of its folder. Raises UsageError if a line gives that folder to others."""
        glob, job = self._glob_of(folder), self._draft.full_path(any_job_in(folder))

        def is_theirs(file: CodeOwners) -> bool:
            return set(map(str.casefold, team.groups)) <= set(map(str.casefold, file.owners_of(job)))

        self._teams_patterns.add(self._file.pattern(glob))
        if not is_theirs(self._file):
            self._refuse_if_owned(team, folder)
            within = [path for path in self._files_in(glob) if self._has_own_line(path, folder)]
            self._add(glob, team.groups, within, is_theirs)

    def exempt(self, team: Team, folder: str, *, is_checked: bool) -> None:
        """Take the folder of a list of users out of the lines that cover it, if CI holds requests to the list."""
        self._refuse_if_owned(team, folder)
        rules = self._file.rules_for(self._draft.full_path(any_job_in(folder)))
        if not rules:
            return
        waits = f"{self.path}:{rules[0].line}: this line covers {folder}/, so the jobs of {team.name} wait for a review"
        if not is_checked:
            self.warnings.append(f"{waits}. Run this again once CI checks the list.")
        elif self._host in GITEAS:
            self.warnings.append(f"{waits}. No other line can undo that on this host, so narrow its expression.")
        else:
            self._file = self._file.with_exception(self._glob_of(folder), rules)

    def guard(self, platform: Platform, owner: str | None, teams: Sequence[Team], folders: Collection[str]) -> None:
        """Give owners to each path through which quota, a list or the check could be changed, if it has none."""
        samples = self._guarded(platform, folders)
        self._guarded_globs = list(samples)
        owners = functools.cache(lambda: self._platform_owners(samples, owner, teams))
        jobs = [self._draft.full_path(any_job_in(folder)) for folder in folders]
        for glob, paths in samples.items():
            self._guard(glob, paths, jobs, owners)
        settings = self._draft.full_path(SETTINGS_FILE)
        if owner and owner.casefold() not in map(str.casefold, self._file.owners_of(settings)):
            self.warnings.append(f"{self.path} has other owners for {settings}, who were kept. Name {owner} there.")

    def branch_rules(self) -> str:
        """What the default branch has to require, for the owners and the check to bind anyone."""
        if self._host == "github":
            return "On GitHub, have the default branch require a pull request, code owners and the check `plan`."
        if self._host == "gitlab":
            return "On GitLab, have the default branch require code owner approval and a pipeline that succeeds."
        # An author can withdraw a request for a review there, so only protected files hold.
        globs = (f"{glob}**" if glob.endswith("/") else glob for glob in self._guarded_globs)
        patterns = ";".join(dict.fromkeys(each for glob in globs for each in (glob.replace("**/", ""), glob)))
        return (
            f"On {self._host.capitalize()}, have the default branch require the check `plan / plan (pull_request)`, "
            f"block on requested and rejected reviews, and protect the file patterns `{patterns}`."
        )

    def save(self) -> None:
        if self._file is self._as_found:
            self._draft.kept.add(self.path)
        else:
            self._draft.put(self.path, self._file.content)

    def _guard(self, glob: str, paths: Sequence[str], jobs: Sequence[str], owners: Callable[[], Sequence[str]]) -> None:
        def is_guarded(file: CodeOwners) -> bool:
            return all(self._guards_of(file, path) for path in paths)

        if not is_guarded(self._file):
            guarded = [path for path in paths if self._guards_of(self._file, path)]
            self._add(glob, owners(), [*guarded, *jobs], is_guarded)

    def _guards_of(self, file: CodeOwners, path: str) -> list[str]:
        """The owners of a path, but for a team that has it only as a part of its folder."""
        rules = [rule for rule in file.rules_for(path) if rule.pattern not in self._teams_patterns]
        return list(dict.fromkeys(owner for rule in rules for owner in rule.owners))

    def _add(
        self, glob: str, owners: Sequence[str], spared: Sequence[str], has_effect: Callable[[CodeOwners], bool]
    ) -> None:
        """Add a line where it has its effect, and if possible takes none of the `spared` paths from its owners."""
        before = {path: set(self._file.owners_of(path)) for path in spared}

        def is_right(file: CodeOwners) -> bool:
            return has_effect(file) and all(had <= set(file.owners_of(path)) for path, had in before.items())

        self._file = self._file.with_owners(glob, owners, is_right)

    def _refuse_if_owned(self, team: Team, folder: str) -> None:
        """Raise UsageError if a line is about the team's folder, since the team then exists with other people."""
        for rule in self._file.rules_for(self._draft.full_path(any_job_in(folder))):
            if _names(rule.pattern, folder):
                raise UsageError(
                    f"{self.path}:{rule.line}: {folder}/ belongs to {' '.join(rule.owners)}. That is not rewritten: "
                    f'edit or remove the line and run this again, or give the team another name than "{team.name}".'
                )

    def _has_own_line(self, path: str, folder: str) -> bool:
        return any(_names(rule.pattern, folder) for rule in self._file.rules_for(path))

    def _guarded(self, platform: Platform, folders: Collection[str]) -> dict[str, list[str]]:
        """Each glob that needs owners, from the top of the repository, with paths that show whether it has some."""
        draft, places = self._draft, CODE_OWNERS_PLACES[self._host]
        root = self._glob_of("")
        # A new file in a place that the host prefers would replace the one that it reads now.
        hosts_own = [*pipeline(draft.top, self._host, None).guarded, *places[: places.index(self.path) + 1]]
        globs = [root + each for each in (*map(_anchored, platform.globs), SETTINGS_FILE, ".reconciler/")] + hosts_own
        known = [draft.full_path(file) for file in (*platform.files, *_within(folders, platform.globs))]
        return {
            glob: [_sample(glob), *self._files_in(glob), *(path for path in known if matches((f"/{glob}",), path))]
            for glob in globs
        }

    def _files_in(self, glob: str) -> list[str]:
        """The files in the folder that a glob stands for, if it does."""
        top, folder = self._draft.top, _sample(glob).rpartition("/")[0]
        found = (top / folder).rglob("*") if glob.endswith("/") else ()
        return [path.relative_to(top).as_posix() for path in found if path.is_file()]

    def _glob_of(self, folder: str) -> str:
        """A folder of the specs as a glob from the top of the repository."""
        return literal(self._draft.full_path(f"{folder}/" if folder else ""))

    def _platform_owners(
        self, samples: Mapping[str, Sequence[str]], owner: str | None, teams: Sequence[Team]
    ) -> Sequence[str]:
        """The owner that was named, those who own such a path already, the Git user, or else the first team."""
        if owner:
            return [owner]
        known = (self._guards_of(self._as_found, path) for paths in samples.values() for path in paths)
        if owners := next(filter(None, known), None):
            return owners
        advice = f"To change that, edit {self.path}."
        if address := self._git_address():
            self.warnings.append(
                f"With no --owner, your Git address {address} reviews quota, lists and CI. It counts only if it is "
                f"that of an account with write access. {advice}"
            )
            return [address]
        self.warnings.append(
            f"With no --owner, the team {teams[0].name} reviews quota, lists and CI, its own among them. {advice}"
        )
        return teams[0].mentions

    def _git_address(self) -> str | None:
        """The user's `user.email`, if it is set and the host takes addresses."""
        folder = next(each for each in (self._draft.top, *self._draft.top.resolve().parents) if each.is_dir())
        try:
            address = at(folder).ask("config", "--get", "user.email")
        except (ReconcilerError, OSError):
            return None
        return address if address and is_owner(address) and self._host not in GITEAS else None


def literal(path: str) -> str:
    """The glob that matches a path as it is spelt."""
    return re.sub(r"[*?\[\]\\]", r"\\\g<0>", path)


def _names(pattern: str, folder: str) -> bool:
    """Whether a pattern has the last name of a folder in it, unlike one that only takes it in among others."""
    return not pattern.startswith("!") and folder.rpartition("/")[2] in pattern.split("/")


def _anchored(glob: str) -> str:
    """A glob of `platformPaths` from the root of the specs, with a slash at its end if it stands for a folder."""
    glob = glob.strip()
    path = glob.lstrip("/") if "/" in glob.rstrip("/") else f"**/{glob}"
    path = re.sub(r"/\*{1,2}$", "/", path)
    if path == "**/":
        return "**/*"
    return path if path.endswith(("/", "*")) or is_spec_path(path) else f"{path}/"


def _within(folders: Collection[str], globs: Sequence[str]) -> Iterator[str]:
    """Paths in the teams' folders that the globs may reach, as `queue.yaml` and `teams/*/quota/` do."""
    for glob in globs:
        parts = _sample(_anchored(glob)).split("/")
        # A glob that takes in a team's jobs cannot be kept from that team.
        for folder in (each for each in folders if not matches((glob,), any_job_in(each))):
            yield from ("/".join([folder, *parts[start:]]) for start in range(len(parts)))


def _sample(glob: str) -> str:
    """A path that a glob matches."""
    path = re.sub(r"\\(.)|\*+|\?|\[[^\]]+\]", lambda found: found[1] or "x", glob.replace("**/", ""))
    return f"{path}x.yaml" if path.endswith("/") else path
