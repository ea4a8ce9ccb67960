"""The limits on a job's name that come from the names of its pods and Services."""

from collections.abc import Iterable

from reconciler.specs.names import MAX_NAME, is_dns_label, is_job_name
from reconciler.specs.problems import Problem


def last_pod(role: str, count: int) -> str:
    """The longest suffix among pods that are called NAME-ROLE-INDEX."""
    return f"-{role}-{count - 1}"


def name_problems(name: object, suffixes: Iterable[str], *, has_service: bool) -> list[Problem]:
    """A problem if a job's name cannot start the host names of its pods.

    With each suffix the name must be a DNS label, and a Service's name must start with a letter too. A name that no job
    could have is reported with the rest of the metadata, and not here.
    """
    suffix = max(suffixes, key=len, default="")
    if not is_job_name(name) or (is_dns_label(f"{name}{suffix}") and (str(name)[0].isalpha() or not has_service)):
        return []
    rule = "starts with a letter and has no dots" if has_service else "has no dots"
    advice = f"Use a name of at most {MAX_NAME - len(suffix)} characters that {rule}"
    return [Problem(("metadata", "name"), f"its pods get host names up to NAME{suffix}. {advice}")]
