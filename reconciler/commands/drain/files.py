"""The files of the Reservations that `drain` writes: where they go, and how nodes are added and taken out."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from posixpath import dirname

from reconciler.commands.changes.types import Base
from reconciler.commands.submit.folders import is_read
from reconciler.model.clusters import cluster_key, unqualified
from reconciler.model.errors import ReconcilerError
from reconciler.model.objects import dig
from reconciler.model.reservations import DRAIN_ANNOTATION, Reservation
from reconciler.model.specs import SETTINGS_FILE, Settings, Specs
from reconciler.model.times import Instant, format_instant
from reconciler.specs.documents.settings import parse_settings
from reconciler.specs.globs import matches
from reconciler.specs.names import shortened
from reconciler.specs.yaml.editing import EditError, with_field
from reconciler.specs.yaml.reading import scan

_WILDCARD = re.compile(r"[*?\[\\]")
_LONGEST_STEM = 56
"""This leaves room for a number in a name of 63 characters."""


def is_for_cluster_of(reservation: Reservation, node: str) -> bool:
    """Whether a Reservation applies in the cluster of the node of this qualified name."""
    return not reservation.cluster or cluster_key(node) in ("", reservation.cluster)


class Drains:
    """The Reservations of one commit, as a command changes those that `drain` wrote. It touches no other."""

    def __init__(self, base: Base) -> None:
        self._base = base
        self._reservations = dict(base.specs.shared.reservations)
        self.files: dict[str, bytes | None] = {}
        """The new content of each file that has changed. None deletes it."""

    def specs(self) -> Specs:
        """The commit's specs, with the changes so far."""
        specs = self._base.specs
        return replace(specs, shared=replace(specs.shared, reservations=dict(self._reservations)))

    def of(self, node: str) -> list[Reservation]:
        """The drains that have the node of this qualified name."""
        drains = (each for each in self._reservations.values() if each and each.is_drain)
        return [each for each in drains if is_for_cluster_of(each, node) and unqualified(node) in each.nodes]

    def remove(self, nodes: Collection[str]) -> None:
        """Take the nodes out of their drains. A drain that has no other node goes with its file."""
        leaving: dict[str, set[str]] = {}
        for node in nodes:
            for each in self.of(node):
                leaving.setdefault(each.name, set()).add(unqualified(node))
        for name, gone in leaving.items():
            drain = self._reservations.pop(name)
            assert drain is not None
            left = tuple(node for node in drain.nodes if node not in gone)
            self.files[drain.file] = self._with_nodes(drain, left)
            if left:
                self._reservations[name] = replace(drain, nodes=left)

    def add(self, nodes: Sequence[str], start: Instant, *, evict: bool) -> list[Reservation]:
        """Drain the nodes from this time on. Returns the new Reservations, one for each cluster."""
        added = []
        for cluster in sorted(set(map(cluster_key, nodes))):
            own = tuple(sorted(unqualified(node) for node in nodes if cluster_key(node) == cluster))
            name, file = self._new_place("-".join(filter(None, ("drain", cluster, own[0].replace(".", "-")))))
            drain = Reservation(name, start, file=file, nodes=own, evict=evict, cluster=cluster, is_drain=True)
            self._reservations[name], self.files[file] = drain, _text_of(drain).encode()
            added.append(drain)
        return added

    def _content(self, file: str) -> bytes | None:
        return self.files[file] if file in self.files else self._base.read(file)

    def _with_nodes(self, drain: Reservation, nodes: Sequence[str]) -> bytes | None:
        """The drain's file with only these nodes in it, or None if the file is to go."""
        if drain.name in self._base.specs.shared.reservations_in_doubt:
            raise ReconcilerError(f"{drain.file} has an error. Fix it or remove it by hand: see `reconciler validate`.")
        content = self._content(drain.file) or b""
        documents = scan(drain.file, content).documents
        if not nodes and len(documents) == 1:
            return None
        if not nodes:
            raise ReconcilerError(
                f"{drain.file}:{drain.line}: this file holds more than Reservation {drain.name}. Remove that by hand."
            )
        names = [(each.value.get("kind"), dig(each.value, "metadata", "name")) for each in documents]
        try:
            index = names.index(("Reservation", drain.name))
            return with_field(drain.file, content, index, ("spec", "nodes"), list(nodes))
        except EditError as error:
            raise ReconcilerError(f"{error}.") from None

    def _new_place(self, stem: str) -> tuple[str, str]:
        """A name that no Reservation has, and a new file for it in which a Reservation counts."""
        stem = shortened(stem, _LONGEST_STEM)
        folder, name, number = _folder_for(self._base, f"{stem}.yaml"), stem, 1
        while name in self._reservations or self._content(f"{folder}{name}.yaml") is not None:
            number += 1
            name = f"{stem}-{number}"
        return name, f"{folder}{name}.yaml"


def _text_of(drain: Reservation) -> str:
    """The drain as a document. Names are quoted, since YAML would read a node called `10` or `no` as something else."""
    lines = [
        "# Written by `reconciler drain`. To give the nodes back, run `reconciler undrain` or remove this file.",
        "apiVersion: reconciler.gitops/v1",
        "kind: Reservation",
        "metadata:",
        f"  name: {drain.name}",
        f'  annotations: {{{DRAIN_ANNOTATION}: "true"}}',
        "spec:",
        f"  from: {format_instant(drain.start)}",
        f"  evict: {json.dumps(drain.evict)}",
        *([f"  cluster: {json.dumps(drain.cluster)}"] if drain.cluster else []),
        "  nodes:",
        *(f"    - {json.dumps(node)}" for node in drain.nodes),
    ]
    return "\n".join(lines) + "\n"


def _folder_for(base: Base, file_name: str) -> str:
    """The platform's folder for a drain's file, with a slash at its end unless it is the root."""
    paths = (parse_settings(base.read(SETTINGS_FILE) or b"")[0] or Settings()).platform_paths
    teams = [queue.permissions.paths for queue in base.specs.queues.values() if queue.permissions.paths]
    teams = [each for each in teams if not matches(each, SETTINGS_FILE)]
    for folder in _folders(base, paths or ()):
        file = f"{folder}/{file_name}".removeprefix("/")
        is_permitted = not any(matches(each, file) for each in teams) if paths is None else matches(paths, file)
        if is_permitted and is_read(base, file):
            return file.removesuffix(file_name)
    raise ReconcilerError(
        f"{SETTINGS_FILE} has no folder for a Reservation: its platformPaths are {', '.join(paths or ()) or 'none'}. "
        'Add a folder to them, like "platform/**", that `ignore` does not have.'
    )


def _folders(base: Base, platform_paths: Sequence[str]) -> Iterator[str]:
    """The folders that may be the platform's, the likeliest first."""
    yield from sorted({dirname(each.file) for each in base.specs.shared.reservations.values() if each})
    yield "platform"
    for glob in platform_paths:
        fixed = _WILDCARD.split(glob.strip())[0].lstrip("/")
        is_folder = not _WILDCARD.search(glob) and not fixed.endswith((".yaml", ".yml", ".json"))
        if not fixed.startswith("!"):
            yield fixed.rstrip("/") if is_folder else dirname(fixed)
    yield from sorted({dirname(queue.file) for queue in base.specs.queues.values()})
    yield ""
