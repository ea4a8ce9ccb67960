"""Sends a sample of a job's pods in a dry run, and tells what a refusal of it says about the real ones."""

import re
from collections.abc import Callable
from enum import Enum, auto

from reconciler.cluster.api import Api, Rejected
from reconciler.cluster.messages import NO_DRY_RUNS
from reconciler.model.errors import Unreachable
from reconciler.model.objects import POD, Manifest
from reconciler.workloads.samples import Sample

_BY_A_WEBHOOK = ("admission webhook", "ValidatingAdmissionPolicy", "Forbidden;")
_BY_KUBERNETES = re.compile(
    r"error looking up service account|no PriorityClass|pod rejected|failed quota|violates PodSecurity"
    r"|(maximum|minimum) \S+ usage|\S+ max limit to request ratio|\S+\.resources\.\S+: Invalid value"
)
_FOR_NOW = re.compile(
    r'exceeded quota|status unknown for quota|.*serviceaccount "default" not found|.*is being terminated'
)


class Meaning(Enum):
    """What the refusal of a sample says."""

    REFUSED = auto()
    """Every pod of this shape is refused."""
    DENIED = auto()
    """A webhook or a policy refuses this pod, for a reason that other jobs of its shape may not share."""
    NOT_NOW = auto()
    """Nothing, because the namespace takes no pod at the moment."""
    UNTOLD = auto()
    """Nothing, because a webhook takes no dry runs, or the sample lacks what its operator would add."""
    NO_RIGHT = auto()
    """Nothing, because these credentials may not create pods."""


def send_sample(api: Api, sample: Sample) -> Manifest:
    """Returns the pod as the API server would store it. Raises Rejected or Unreachable.

    It has an owner, as real pods do. That owner does not exist yet, which some webhooks cannot bear, Kueue's among
    them. So a sample that a webhook denies or fails on is sent once more without it.
    """
    if sample.owner is None:
        return api.create(POD, sample.pod, dry_run=True)
    metadata = sample.pod["metadata"] | {"ownerReferences": [sample.owner]}
    try:
        return api.create(POD, sample.pod | {"metadata": metadata}, dry_run=True)
    except Rejected as rejection:
        if meaning_of(rejection) is not Meaning.DENIED:
            raise
    except Unreachable as error:
        if not is_a_webhooks(error):
            raise
    return api.create(POD, sample.pod, dry_run=True)


def twice_if_lost(dry_run: Callable[[], Manifest]) -> Manifest:
    """Sends a dry run, and once more if it gets no answer. It changes nothing, so a repeat is safe."""
    try:
        return dry_run()
    except Unreachable as error:
        if error.retry_after or is_a_webhooks(error):
            raise
        return dry_run()


def is_a_webhooks(error: Unreachable) -> bool:
    """True if the API server has answered that one of its webhooks did not."""
    return "failed calling webhook" in str(error)


def meaning_of(rejection: Rejected) -> Meaning:
    """Returns what the refusal of a sample says about the job's real pods."""
    message = str(rejection)
    if rejection.status == 403 and message.startswith('User "'):
        return Meaning.NO_RIGHT
    if message.endswith(NO_DRY_RUNS):
        return Meaning.UNTOLD
    if message.startswith(_BY_A_WEBHOOK):
        return Meaning.DENIED
    if rejection.status == 404 or _FOR_NOW.match(message):
        return Meaning.NOT_NOW
    return Meaning.REFUSED if _BY_KUBERNETES.match(message) else Meaning.UNTOLD
