"""Cuts the cluster's messages down to field and reason, so that no secret reaches a log or a record.

The API server echoes what it was sent, env values and arguments included, and webhooks and policies may say anything.
Striking values out could miss one. So only those parts of known forms that cannot hold a value are kept.
"""

import re

from reconciler.model.objects import Manifest, dig

NO_DRY_RUNS = "does not support dry runs"
"""How the message ends when a webhook refuses a request only because it is a dry run."""

_NAME = r"[\w.:/@-]+"
_FIELD = r"[A-Za-z]\w*(?:\.\w+|\[[\w./-]*\])*"
_AMOUNTS = r"[\w./-]+=[\w.]+(?:,[\w./-]+=[\w.]+)*"
_VOLCANO_QUEUE = (
    rf"unable to find (?:job )?queue|can only submit job to leaf queue, queue `{_NAME}` has \d+ child queues"
    rf"|can only submit \w+ to queue with state `Open`, queue `{_NAME}` status is `\w*`"
)
_LONGEST = 600
_WITHHELD = "the rest is withheld, as it may quote values; `kubectl create --dry-run=server` shows it"

_PREAMBLE = re.compile(
    r"(?:\(combined from similar events\): )?(?:Error creating: )?(?:Internal error occurred: )?"
    rf'(?:{_NAME} (?:"{_NAME}" )?is forbidden: )?'
)
# Each is matched at the start of a message, so that a value which imitates one is not let through.
_FORMS = [
    (re.compile(pattern), template)
    for pattern, template in (
        # A Volcano Queue holds only names and amounts.
        (r'admission webhook "validatequeue\.volcano\.sh" denied the request: .*', r"\g<0>"),
        (
            r'admission webhook "validator\.trainjob\.trainer\.kubeflow\.org" denied the request: '
            r"spec\.[rR]untimeRef: .*Runtime must be created before the TrainJob is created",
            "Trainer's webhook refuses it while its runtime is not in the cluster. Apply the runtime",
        ),
        (rf'(admission webhook "\w+\.volcano\.sh" denied the request:) +({_VOLCANO_QUEUE})', r"\1 \2"),
        (
            rf'(admission webhook "{_NAME}") (?:does not support|denied the request).*(?<!-)(?i:dry[ -]?run)',
            rf"\1 {NO_DRY_RUNS}",
        ),
        (rf'admission webhook "{_NAME}" denied the request', rf"\g<0>; {_WITHHELD}"),
        (rf"ValidatingAdmissionPolicy '{_NAME}'(?: with binding '{_NAME}')? denied request", rf"\g<0>; {_WITHHELD}"),
        (rf'failed calling webhook "{_NAME}"', r"\g<0>"),
        (rf'{_NAME} "{_NAME}" (?:not found|already exists)', r"\g<0>"),
        (rf'object is being deleted: {_NAME} "{_NAME}" already exists', r"\g<0>"),
        (rf'Operation cannot be fulfilled on ({_NAME} "{_NAME}")', r"\1 has changed or been replaced"),
        (rf'error looking up service account {_NAME}: serviceaccount "{_NAME}" not found', r"\g<0>"),
        (rf"no PriorityClass with name {_NAME} was found", r"\g<0>"),
        (rf'pod rejected: RuntimeClass "{_NAME}" not found', r"\g<0>"),
        (rf"exceeded quota: {_NAME}, requested: {_AMOUNTS}, used: {_AMOUNTS}, limited: {_AMOUNTS}", r"\g<0>"),
        (rf"failed quota: {_NAME}: must specify [\w./,;: -]+", r"\g<0>"),
        (rf"status unknown for quota: {_NAME}", r"\g<0>"),
        (rf"\[?((?:maximum|minimum) {_NAME} usage per \w+ is [\w.]+(?:, but \w+ is [\w.]+)?)", r"\1"),
        (rf"\[?({_NAME} max limit to request ratio per \w+ is [\w.]+)", r"\1"),
        (rf"unable to create new content in namespace {_NAME} because it is being terminated", r"\g<0>"),
        (
            rf'User "[^"]+" cannot \w+ resource "{_NAME}" in API group "[\w.-]*"'
            rf'(?: in the namespace "{_NAME}"| at the cluster scope)?',
            r"\g<0>",
        ),
        (r"the server could not find the requested resource|too old resource version", r"\g<0>"),
    )
]
_POD_SECURITY = re.compile(r'(violates PodSecurity "[\w:.]+"): (.*)', re.DOTALL)
_UNDECODED = re.compile(r'\w+ in version "\w+" cannot be handled as a \w+: (.*)', re.DOTALL)
_INVALID = re.compile(rf'({_NAME} "{_NAME}" is invalid): \[?(.*)', re.DOTALL)
_QUOTED = re.compile(r'"(?:[^"\\]|\\.)*"')
_CAUSES = "Required value|Invalid value|Unsupported value|Duplicate value|Forbidden|Not found|Too long|Too many"
_CAUSE = re.compile(rf"({_FIELD}): ({_CAUSES})")
_HINT = re.compile(
    r"field is immutable|must be (?:greater|less) than or equal to \d+|must be no more than \d+ \w+|must be an integer"
    r"|must be (?:less than or )?equal to [\w./-]+ limit|Limit must be set for non overcommitable resources"
    r"|a lowercase RFC 1123 (?:label|subdomain)|may not be specified when `value` is not empty"
)


def safe_message(status_body: Manifest) -> str:
    """Returns what is safe to show of the `Status` object of a failed request, which may be nothing."""
    text = str(status_body.get("message") or "")
    if known := _known(text):
        return known
    if status_body.get("reason") == "Invalid":
        causes = (
            f"{cause.get('field')}: {cause.get('message')}" for cause in dig(status_body, "details", "causes") or []
        )
        if faults := list(filter(None, map(_fault, causes))):
            return "; ".join(dict.fromkeys(faults))[:_LONGEST]
    reason = str(status_body.get("reason") or "")
    if not reason.isalpha():
        return ""
    return f"{reason}; {_WITHHELD}" if reason in ("Invalid", "BadRequest", "Forbidden") else reason


def safe_event_message(text: str) -> str:
    """Returns what is safe to show of a `FailedCreate` Event's message.

    Only the first invalid field is named, because a value could imitate the later ones.
    """
    if known := _known(text):
        return known
    invalid = _INVALID.match(_PREAMBLE.sub("", text, count=1))
    fault = _fault(invalid[2]) if invalid else ""
    return fault or "a pod was refused; `kubectl get events` shows why"


def _known(text: str) -> str:
    """Returns the safe part of a message of a known form, or an empty string for any other."""
    text = _PREAMBLE.sub("", text, count=1)
    for pattern, template in _FORMS:
        if found := pattern.match(text):
            return found.expand(template)[:_LONGEST]
    if found := _POD_SECURITY.match(text):
        checks = re.sub(r" \([^()]*\)", "", _QUOTED.sub("", found[2]))
        return f"{found[1]}: {checks}"[:_LONGEST]
    if found := _UNDECODED.match(text):
        return _undecoded(found[1])[:_LONGEST]
    return ""


def _undecoded(text: str) -> str:
    """Returns the safe part of the API server's reason for not decoding an object."""
    if text.startswith("strict decoding error: "):
        return ", ".join(re.findall(rf'(?:unknown|duplicate) field "{_FIELD}"', text)) or "a field is unknown"
    if found := re.match(r"json: cannot unmarshal (\w+).* into Go struct field \w*\.(\S+) of type (\S+)$", text):
        return f"{found[2]}: expected {found[3]}, not {found[1]}"
    if text.startswith(("quantities must match", "unable to parse quantity")):
        return "a quantity is not valid"
    return ""


def _fault(cause: str) -> str:
    """Returns the field and the kind of fault in one cause of a validation error, without the value."""
    found = _CAUSE.match(cause)
    if not found:
        return ""
    # In a list of causes, a hint further on belongs to another field.
    detail = _CAUSE.split(_QUOTED.sub("", cause[found.end() :]))[0]
    hint = _HINT.search(detail)
    return found[0] + (f" ({hint[0]})" if hint else "")
