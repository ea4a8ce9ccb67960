"""The files that a job lists, such as its script, which its pods find in /workspace."""

from dataclasses import dataclass, field
from typing import NamedTuple

MAX_BYTES = 2**20
"""How much a job's files may hold in all. It is the most that Kubernetes stores in a ConfigMap."""
MAX_FILES = 1000
"""How many files a job may have. Each is named in every pod."""


class ListedFile(NamedTuple):
    """A regular file of a commit or of a folder, without its content."""

    path: str
    """From the root of the specs."""
    id: str
    """Equal ids mean equal contents."""
    size: int
    is_executable: bool


class Refused(NamedTuple):
    """Why a path cannot be among a job's files."""

    path: str
    """The path at fault, which may lie above or below the one that was listed."""
    why: str
    """The rest of a sentence that starts with that path, and the advice."""


Listing = tuple[ListedFile, ...] | Refused
"""The file at a path, or all files in the folder there in the order of their paths. It is empty if there is none."""


class FileItem(NamedTuple):
    """Where one file lies in the pod and in the ConfigMap."""

    path: str
    """From the folder of the spec, and so from /workspace."""
    key: str
    is_executable: bool


@dataclass(frozen=True, slots=True)
class JobFiles:
    """The files of a job, ready for a ConfigMap. All trials that list the same files share one of these."""

    digest: str
    """A hash of their paths, modes and contents."""
    items: tuple[FileItem, ...] = field(compare=False)
    paths: tuple[str, ...] = field(compare=False)
    content: bytes = field(compare=False, repr=False)
    """The ConfigMap's `data` and `binaryData` as JSON. Only the cluster and `render` may see it."""


class FilesConfigMap(NamedTuple):
    """The ConfigMap in which one job's files travel."""

    name: str
    files: JobFiles
