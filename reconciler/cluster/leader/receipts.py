"""The ConfigMap that says which of the pending notifications each receiver has taken. Its name and key are stored.

It is only ever read to leave something out. So a write that is lost, late or damaged repeats a message, and loses none.
"""

from collections.abc import Iterable
from dataclasses import replace

from reconciler.cluster.api import Api, Rejected, read_object
from reconciler.cluster.namespaces import create_in_system_namespace
from reconciler.model.errors import Unreachable
from reconciler.model.objects import CONFIG_MAP, SYSTEM_NAMESPACE, Ref, dig, ref_of

Receipt = tuple[str, str]
"""A receiver's name, and the key of a notice."""


def read_receipts(api: Api, owner: str) -> set[Receipt]:
    """Returns the stored receipts. Raises Unreachable if it cannot tell."""
    text = dig(read_object(api, _ref(owner)), "data", "receipts") or ""
    rows = (line.split(" ") for line in text.splitlines())
    return {(receiver, key) for receiver, *keys in rows for key in keys}


def write_receipts(api: Api, owner: str, receipts: Iterable[Receipt]) -> None:
    """Stores these receipts in place of all others. Raises Unreachable."""
    keys: dict[str, list[str]] = {}
    for receiver, key in sorted(receipts):
        keys.setdefault(receiver, []).append(key)
    ref, body = _ref(owner), {"data": {"receipts": "\n".join(" ".join((name, *keys[name])) for name in keys)}}
    try:
        if found := api.get(ref):
            api.patch(replace(ref_of(CONFIG_MAP, found), version=""), body)
        else:
            create_in_system_namespace(api, ref, body)
    except Rejected as rejection:
        raise Unreachable(f"cannot write {ref}: {rejection}") from None


def _ref(owner: str) -> Ref:
    """Returns the ConfigMap. An installation's name has no dot, so this cannot be another's anchor."""
    return Ref(CONFIG_MAP, SYSTEM_NAMESPACE, f"reconciler-{owner}.notified")
