"""The cluster's memory of the last status commit: what shows that the records in hand are not behind."""

from typing import NamedTuple

from reconciler.cluster.api import Api, Rejected
from reconciler.cluster.namespaces import create_own, own_ref
from reconciler.model.errors import Unreachable
from reconciler.model.objects import CONFIG_MAP, Ref, dig, ref_of


class Checkpoint(NamedTuple):
    commit: str | None
    ref: Ref


def read_checkpoint(api: Api, owner: str) -> Checkpoint:
    ref = own_ref(CONFIG_MAP, owner)
    try:
        found = api.get(ref)
    except Rejected as rejection:
        raise Unreachable(f"cannot read {ref}: {rejection}") from None
    return Checkpoint(dig(found, "data", "statusCommit"), ref_of(CONFIG_MAP, found) if found else ref)


def write_checkpoint(api: Api, owner: str, before: Checkpoint, commit: str | None) -> None:
    """Rejected if it has changed since `before` was read."""
    if before.ref.uid:
        api.patch(before.ref, {"data": {"statusCommit": commit}})
    elif commit:
        create_own(api, CONFIG_MAP, owner, {"data": {"statusCommit": commit}})
