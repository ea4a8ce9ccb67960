"""Where CI installs this product from. It is on no registry, so a bare name could fetch a stranger's package."""

import json
import re
from importlib.metadata import distribution

from reconciler.model.errors import UsageError

# Nothing that a shell, YAML or either host's CI would expand, and no user but that of an SSH address.
_SOURCE = re.compile(
    r"(?:(?:git\+)?https?://|git\+ssh://(?:[\w.-]+@)?)[\w.-]+(?::\d+)?/[\w.~%+/@#=-]+|git\+file:///[\w.~%+/@#=-]+",
    re.ASCII,
)


def install_source(given: str | None) -> str | None:
    if given is None:
        return recorded_source(distribution("gitops-reconciler").read_text("direct_url.json"))
    if not _SOURCE.fullmatch(given):
        raise UsageError(
            "--install-from is committed, so it must be a URL with no credentials or query, "
            "like git+https://HOST/PATH@COMMIT. For any other, leave it out and set RECONCILER_INSTALL in CI."
        )
    return given


def recorded_source(direct_url: str | None) -> str | None:
    """The commit that the installer recorded, if it came from a Git host."""
    try:
        record = json.loads(direct_url or "")
        url, origin = record["url"], record["vcs_info"]
        if origin["vcs"] != "git" or url.startswith("file:"):
            return None
        user = "git@" if url.startswith("ssh://git@") else ""
        source = f"git+{re.sub(r'://[^/]*@', f'://{user}', url)}@{origin['commit_id']}"
    except (ValueError, KeyError, TypeError, AttributeError):
        return None
    source += f"#subdirectory={record['subdirectory']}" if "subdirectory" in record else ""
    return source if _SOURCE.fullmatch(source) else None
