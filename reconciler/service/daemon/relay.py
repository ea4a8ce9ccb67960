"""Passes a webhook's delivery from a standby on to the leader.

A Service sends each delivery to one replica, whichever leads. The replicas do not know each other's addresses, so the
news goes through the cluster.
"""

import logging
from collections.abc import Callable

from reconciler.cluster.api import Api, Rejected
from reconciler.cluster.leader.announcements import RULE, announce_push, last_announcement

log = logging.getLogger(__name__)

_PAUSE, _PAUSE_IF_REFUSED = 1.0, 60.0
"""The seconds between rounds. However many deliveries arrive, a round writes at most once."""


class Relay:
    """One replica's side: it announces deliveries while it stands by, and looks for announcements while it leads."""

    def __init__(self, api: Api, owner: str, leads: Callable[[], bool], on_announcement: Callable[[], None]) -> None:
        self._api, self._owner, self._leads, self._on_announcement = api, owner, leads, on_announcement
        self._deliveries = self._announced = 0
        """How many deliveries this replica got as a standby, and how many of them it has announced."""
        self._last_seen, self._has_warned = "", False

    def on_delivery(self) -> None:
        """Note a delivery to this replica. It sends no request, so the HTTP server may call it."""
        if not self._leads():
            self._deliveries += 1

    def exchange(self) -> float:
        """Do one round, and return the pause until the next. A refusal costs only the speed of the webhook."""
        try:
            self._announce()
            self._listen()
        except Rejected as rejection:
            if rejection.status != 403:
                raise
            if not self._has_warned:
                log.warning("A webhook that reaches a standby does not wake the leader: %s. Grant %s", rejection, RULE)
            self._has_warned = True
            return _PAUSE_IF_REFUSED
        return _PAUSE

    def _announce(self) -> None:
        deliveries = self._deliveries
        if deliveries != self._announced:
            announce_push(self._api, self._owner)
            self._announced = deliveries

    def _listen(self) -> None:
        if not self._leads():
            return
        announcement = last_announcement(self._api, self._owner)
        if announcement != self._last_seen:
            self._last_seen = announcement
            self._on_announcement()
