"""The path of each record on the status branch. docs/status-branch.md describes this format."""

import hashlib

from reconciler.model.phases import FINAL
from reconciler.model.records import Record

FORMAT = 1
DASHBOARD_STATE_FILE = "dashboard/memory.json"


def record_path(record: Record) -> str:
    """The path of a job's record, which moves when the job reaches a final phase."""
    return finished_path(record.id) if record.phase in FINAL else live_path(record.id)


def live_path(job_id: str) -> str:
    return f"jobs/{job_id}.yaml"


def finished_path(job_id: str) -> str:
    namespace, _, name = job_id.partition("/")
    return f"{shard(name)}/{namespace}.{name}.yaml"


def shard(name: str) -> str:
    """The folder of the finished jobs of a name, in any namespace. There are 4,096, so that a look-up reads little."""
    digest = hashlib.sha256(name.encode()).hexdigest()
    return f"finished/{digest[:2]}/{digest[2]}"


def queue_path(name: str) -> str:
    return f"queues/{name}.yaml"
