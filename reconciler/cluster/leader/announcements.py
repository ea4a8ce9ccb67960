"""The ConfigMap through which a standby tells the leader that the Git host has announced a push.

It is not an annotation of the Lease, because a write there could make a renewal fail, and would read as one to a
standby. It carries no command: the leader only looks whether it has changed.
"""

import secrets
from dataclasses import replace

from reconciler.cluster.api import Api, ignoring
from reconciler.cluster.namespaces import create_in_system_namespace, own_ref
from reconciler.model.objects import CONFIG_MAP, LEASE, SYSTEM_NAMESPACE, Ref, dig, object_reference, ref_of

RULE = f'{{apiGroups: [""], resources: [configmaps], verbs: [get, create, patch]}} in the namespace {SYSTEM_NAMESPACE}'
"""The rights that announcements need, as a warning names them."""


def announce_push(api: Api, owner: str) -> None:
    """Changes the ConfigMap, or creates it. The Lease owns it, so it goes when the installation does."""
    ref, body = _ref(owner), {"data": {"delivery": secrets.token_hex(8)}}
    if found := api.get(ref):
        api.patch(replace(ref_of(CONFIG_MAP, found), version=""), body)
    # With no Lease there is no leader, and the next one fetches when it is elected.
    elif lease := api.get(own_ref(LEASE, owner)):
        parent = object_reference(ref_of(LEASE, lease))
        # If another standby was quicker, its announcement came after our delivery too.
        with ignoring(409):
            create_in_system_namespace(api, ref, body | {"metadata": {"ownerReferences": [parent]}})


def last_announcement(api: Api, owner: str) -> str:
    """Returns a value that differs for each announcement, and is empty before the first."""
    return dig(api.get(_ref(owner)), "data", "delivery") or ""


def _ref(owner: str) -> Ref:
    """Returns the ConfigMap. An installation's name has no dot, so this cannot be another's anchor."""
    return Ref(CONFIG_MAP, SYSTEM_NAMESPACE, f"reconciler-{owner}.webhook")
