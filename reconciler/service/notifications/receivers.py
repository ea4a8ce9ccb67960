"""Finds the receiver that a name stands for, and gives it a message: through Apprise, or on the Git host.

An address holds secrets. So it is read only from the Secret's own key, and nothing that Apprise says is repeated.
"""

import logging
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from reconciler.model.errors import ReconcilerError, Unreachable
from reconciler.model.notifications import PULL_REQUEST, Message
from reconciler.reports.notifications import as_plain_text
from reconciler.service.specs.source import Source
from reconciler.specs.names import is_dns_label

if TYPE_CHECKING:
    from apprise import Apprise

    from reconciler.service.notifications.pull_requests import PullRequests

SECRET_VARIABLE, _MOUNTED_AT = "RECONCILER_SECRET_DIR", "/var/run/secrets/git"
_TYPES = {"pending": "info", "success": "success", "failure": "failure", "error": "warning"}
_HTTP_STATUS = re.compile(r"error=([1-5][0-9][0-9])\b")


class Receivers:
    """Each receiver may be sent to by one thread at a time."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._services: dict[str, tuple[str, Apprise]] = {}
        """Each receiver's address and its client, which is kept because it paces the messages."""
        self._pull_requests: PullRequests | None = None

    def send(self, name: str, message: Message) -> None:
        """Raises ReconcilerError if the message was not taken. The key is read each time, so it can be replaced."""
        if name == PULL_REQUEST:
            from reconciler.service.notifications.pull_requests import PullRequests

            self._pull_requests = self._pull_requests or PullRequests(
                self._source, self._source.installation.known_name
            )
            self._pull_requests.send(message, _key_of(name))
            return
        address = _key_of(name)
        if not address:
            raise ReconcilerError(
                f"the Secret has no key notify-{name}. Add it, with an Apprise URL. Outside the pod, name a folder "
                f"with such a file in {SECRET_VARIABLE}"
            )
        if name not in self._services or self._services[name][0] != address:
            self._services[name] = address, _service(name, address)
        title, body = as_plain_text(message)
        with self._services[name][1].notify(body, title, _TYPES[message.state], body_format="text") as result:
            if not result:
                statuses = (_HTTP_STATUS.search(entry.message) for entry in result.logs())
                answer = next((f"it answered {found[1]}" for found in statuses if found), "it is down, or has refused")
                raise Unreachable(f"{answer}. If that lasts, check the URL in the Secret's key notify-{name}")


def _key_of(name: str) -> str:
    """The text of a receiver's key, which is empty if there is none. The name is from a branch, and so is checked."""
    if not is_dns_label(name):
        raise ReconcilerError("that is not the name of a receiver")
    path = Path(os.environ.get(SECRET_VARIABLE) or _MOUNTED_AT) / f"notify-{name}"
    try:
        return path.read_text("utf-8-sig").strip()
    except FileNotFoundError:
        return ""
    except OSError as error:
        raise ReconcilerError(f"cannot read the key notify-{name}: {error.strerror}") from None
    except ValueError:
        raise ReconcilerError(f"the key notify-{name} is not UTF-8 text. Save it again") from None


def _service(name: str, address: str) -> "Apprise":
    """A client for one address. With several, a retry for one would repeat the message to all the others."""
    from apprise import Apprise, AppriseAsset

    # Apprise logs addresses and answers, and urllib3 the address of an answer that is malformed.
    for library in ("apprise", "urllib3.connection", "urllib3.connectionpool"):
        logging.getLogger(library).handlers = [logging.NullHandler()]
        logging.getLogger(library).propagate = False
    # With a time limit of its own, Apprise would send from a pool of threads that all receivers share.
    service = Apprise(asset=AppriseAsset(async_mode=False, service_timeout=0))
    if not service.add(address) or len(service) != 1:
        raise ReconcilerError(f"the key notify-{name} must hold one URL that Apprise knows, such as slack://TOKEN")
    return service
