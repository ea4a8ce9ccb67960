"""Checks names, labels and annotations by Kubernetes' rules, and the keys that are this product's own."""

import hashlib
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, WithJsonSchema

from reconciler.model import objects
from reconciler.model.adoption import ADOPT_ANNOTATION
from reconciler.specs.problems import Problem, hint, quoted, refuse
from reconciler.specs.validation import must_be_text

MAX_NAME = 63
MAX_ANNOTATION_BYTES = 200 * 2**10
"""Kubernetes takes 256 KiB. The rest is left for the stamp."""

_PART = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_DNS_LABEL = re.compile(_PART)
_SUBDOMAIN = re.compile(rf"{_PART}(\.{_PART})*")
_LABEL_VALUE = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")
_ENDS = "and start and end with a letter or digit"
_RESERVED = (
    objects.OWNER_LABEL,
    objects.JOB_LABEL,
    objects.ATTEMPT_LABEL,
    objects.ROLE_LABEL,
    objects.STAMP_ANNOTATION,
    objects.MARK_ANNOTATION,
    objects.HOLDER_ANNOTATION,
    objects.INCOMPLETE_ANNOTATION,
    objects.BARE_POD_LABEL,
)

Rules = Mapping[str, Callable[[Any], object]]
"""The keys of this product that a map may hold, each with a function that raises ValueError for a bad value."""


def as_text(value: object) -> str:
    """A value as the text of a label or annotation. The values of this product's own keys need no quotes."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def is_dns_label(name: object) -> bool:
    return isinstance(name, str) and len(name) <= MAX_NAME and bool(_DNS_LABEL.fullmatch(name))


def is_job_name(name: object) -> bool:
    """Whether a name is a DNS subdomain that is short enough to be a label's value."""
    return isinstance(name, str) and len(name) <= MAX_NAME and bool(_SUBDOMAIN.fullmatch(name))


def is_node_name(name: str) -> bool:
    return len(name) <= 253 and bool(_SUBDOMAIN.fullmatch(name))


def is_key(key: str) -> bool:
    """Whether a text is valid as the key of a label or an annotation."""
    prefix, slash, name = key.rpartition("/")
    return bool(_LABEL_VALUE.fullmatch(name) and (not slash or (len(prefix) <= 253 and _SUBDOMAIN.fullmatch(prefix))))


def is_label_value(value: str) -> bool:
    return bool(_LABEL_VALUE.fullmatch(value))


def dns_label(name: object) -> str:
    """The name, if it is a DNS label. Raises ValueError."""
    if not is_dns_label(name):
        raise ValueError(f'{quoted(name)} is not valid. Use up to {MAX_NAME} of a-z, 0-9 and "-" as text, {_ENDS}')
    return str(name)


def job_name(name: str) -> str:
    """The name, if a job may have it. Raises ValueError."""
    if not is_job_name(name):
        raise ValueError(f'{quoted(name)} is not valid. Use up to {MAX_NAME} of a-z, 0-9, "-" and ".", {_ENDS}')
    return name


def shortened(name: str, most: int) -> str:
    """The name in at most that many characters.

    One that is too long ends in a hash of the whole, since those of a matrix differ only at the end.
    """
    if len(name) <= most:
        return name
    return f"{name[: most - 9].rstrip('-.')}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def _own_key_fault(key: str, value: object, rules: Rules) -> str | None:
    """What is wrong with an entry whose key has this product's prefix, or None."""
    if key in rules:
        try:
            rules[key](value)
        except ValueError as cause:
            return f"{key} {cause}"
        return None
    if key in _RESERVED:
        return f"{key} is set by the reconciler alone. Remove it"
    if key == ADOPT_ANNOTATION:
        return f"{key} is an annotation for the top of a native manifest, such as a batch/v1 Job. Move or remove it"
    suffix = key.partition("/")[2]
    advice = hint(suffix, [name.removeprefix(objects.PREFIX) for name in rules])
    return f"{quoted(key)} has no meaning here. " + advice.replace('mean "', f'mean "{objects.PREFIX}')


def _fault(key: str, value: object, label: bool) -> str | None:
    """What Kubernetes would refuse in a label or an annotation, or None."""
    if not is_key(key):
        return f'this key is not valid. Use up to 63 of A-Z, a-z, 0-9 and "-_." after an optional "domain/", {_ENDS}'
    if not isinstance(value, str):
        return f"the value of {key} {must_be_text(value, () if label else ('annotations',))}"
    if label and value and not _LABEL_VALUE.fullmatch(value):
        return f'the value of {key} is not valid. Use up to 63 of A-Z, a-z, 0-9 and "-_.", {_ENDS}'
    return None


def _problems(entries: dict[str, Any], rules: Rules | None, label: bool) -> Iterator[Problem]:
    for key, value in entries.items():
        if rules is not None and key.lower().startswith(objects.PREFIX):
            fault = _own_key_fault(key, value, rules)
        else:
            fault = _fault(key, value, label)
        if fault:
            yield Problem((key,), fault)
    if sum(len(f"{key}{value}".encode(errors="replace")) for key, value in entries.items()) > MAX_ANNOTATION_BYTES:
        yield Problem((), f"these take more than {MAX_ANNOTATION_BYTES // 2**10} KiB. Keep large values elsewhere")


def _checked_map(rules: Rules | None, label: bool) -> BeforeValidator:
    def check(entries: Any) -> Any:
        if not isinstance(entries, dict):
            return entries
        given = {str(key): value for key, value in entries.items() if value is not None or key in (rules or ())}
        refuse(_problems(given, rules, label))
        return {key: as_text(value) for key, value in given.items()}

    return BeforeValidator(check)


def checked_labels(rules: Rules | None) -> BeforeValidator:
    """A validator for a map of labels. With no rules, this product's keys are like any others."""
    return _checked_map(rules, label=True)


def checked_annotations(rules: Rules) -> BeforeValidator:
    """A validator for a map of annotations, which may hold only those of this product's keys that have a rule."""
    return _checked_map(rules, label=False)


def _name_schema(pattern: re.Pattern[str]) -> WithJsonSchema:
    return WithJsonSchema({"type": "string", "maxLength": MAX_NAME, "pattern": f"^{pattern.pattern}$"})


DnsLabel = Annotated[str, AfterValidator(dns_label), _name_schema(_DNS_LABEL)]
JobName = Annotated[str, AfterValidator(job_name), _name_schema(_SUBDOMAIN)]
Labels = Annotated[dict[str, str], checked_labels({})]
Annotations = Annotated[dict[str, str], checked_annotations({})]
Selector = Annotated[dict[str, str], checked_labels(None)]
