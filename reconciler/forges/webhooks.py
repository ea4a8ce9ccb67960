"""Checks that a webhook's delivery comes from the Git host.

GitHub, Gitea and Forgejo send an HMAC of the body, and GitLab sends its secret token as it is. The payload is never
parsed, so all that a delivery can do is cause a fetch.
"""

import hashlib
import hmac
from collections.abc import AsyncIterable, Mapping

MAX_BYTES = 25 * 2**20
"""The largest body that is read. GitHub sends no larger payload."""


async def is_authentic(secret: bytes, headers: Mapping[str, str], body: AsyncIterable[bytes]) -> bool:
    """True if the delivery proves that its sender knows the secret. With an empty secret, none does."""
    signer = hmac.new(secret, digestmod="sha256")
    async for chunk in body:
        signer.update(chunk)
    digest = signer.hexdigest().encode()
    proofs = {
        "X-Hub-Signature-256": b"sha256=" + digest,
        "X-Gitea-Signature": digest,
        "X-Forgejo-Signature": digest,
        "X-Gitlab-Token": secret,
    }
    return bool(secret) and any(_same(headers.get(name, ""), proof) for name, proof in proofs.items())


def _same(header: str, expected: bytes) -> bool:
    """True if the header has the expected value. It compares digests, so its timing does not tell even the length."""
    given = header.encode(errors="surrogateescape")
    return hmac.compare_digest(hashlib.sha256(given).digest(), hashlib.sha256(expected).digest())
