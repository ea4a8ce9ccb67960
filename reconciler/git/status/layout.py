"""Where each record lies on the status branch. docs/status-branch.md describes this format."""

import hashlib
import re

from reconciler.git.plumbing.objects import Objects
from reconciler.model.phases import FINAL
from reconciler.model.records import Record

FORMAT = 1
SUMMARY_FILE = "reconciler.yaml"
DASHBOARD_MEMORY = "dashboard/memory.json"


def record_path(record: Record) -> str:
    return finished_path(record.id) if record.phase in FINAL else live_path(record.id)


def live_path(job_id: str) -> str:
    return f"jobs/{job_id}.yaml"


def finished_path(job_id: str) -> str:
    namespace, _, name = job_id.partition("/")
    return f"{shard(name)}/{namespace}.{name}.yaml"


def shard(name: str) -> str:
    digest = hashlib.sha256(name.encode()).hexdigest()
    return f"finished/{digest[:2]}/{digest[2]}"


def queue_path(name: str) -> str:
    return f"queues/{name}.yaml"


def is_status_commit(objects: Objects, commit: str) -> bool:
    return bool(re.search(rb"^format: \d", objects.file(commit, SUMMARY_FILE) or b"", re.MULTILINE))
