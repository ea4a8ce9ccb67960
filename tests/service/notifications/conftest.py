"""A World whose status branch is in memory and has an outbox, and a real receiver on loopback."""

import json
from types import SimpleNamespace

import pytest

from reconciler.model.errors import Unreachable
from reconciler.model.specs import Origin
from reconciler.service.notifications.notifier import Notifier
from reconciler.service.notifications.outbox import OutboxFile
from reconciler.service.notifications.receipts import Receipts
from reconciler.service.records.store import RecordStore
from tests.faults.injection import Faults
from tests.faults.memory_host import MemoryHost
from tests.support.stand_in import serving
from tests.support.world import World


class NotifyingWorld(World):
    """Nothing is sent until `told` is asked. The receivers in `down` take nothing."""

    def __init__(self):
        super().__init__()
        self.host, self.down, self.messages = MemoryHost(), set(), {}
        self.host.commit({"README": ""})
        self.restart()

    def restart(self):
        self.reconciler.fleet.close()
        source = self.host.source("", Faults({}), wiped=True)
        source.fetch()
        branch = source.status_branch(simulated=False)
        branch.fetch()
        self.store = RecordStore(branch)
        self.store.outbox = OutboxFile(Receipts(lambda: self.api, "world"))
        self._connect()
        history = self.reconciler.source.repository.history
        history.origins = lambda commit, paths: dict.fromkeys(paths, Origin(commit, "first"))
        self.notifier = Notifier(self.reconciler, self.store.outbox, self._send)
        return self

    def told(self, receiver="chat"):
        """Send all that a receiver takes, and return the titles. `messages` then has the whole of each, by title."""
        self._titles = []
        self.notifier.refresh()
        while self.notifier.send_next(receiver):
            self.notifier.save_receipts()
        return self._titles

    def _send(self, receiver, message):
        if self.down & {receiver, message.subject}:
            raise Unreachable("it is down")
        self._titles.append(message.title)
        self.messages[message.title] = message


@pytest.fixture
def world(monkeypatch):
    monkeypatch.setattr("reconciler.service.records.store.dashboard_files", lambda *_: {})
    return NotifyingWorld()


@pytest.fixture
def secret(tmp_path, monkeypatch):
    """The folder in which the reconciler's Secret is mounted."""
    folder = tmp_path / "secret"
    folder.mkdir()
    monkeypatch.setenv("RECONCILER_SECRET_DIR", str(folder))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return folder


@pytest.fixture
def chat(secret):
    """The receiver `chat`, whose URL holds a password. It answers with `status`, and keeps what it takes."""
    receiver = SimpleNamespace(status=200, taken=[])

    def act(exchange):
        if receiver.status == 200:
            receiver.taken.append(json.loads(exchange.body))
        exchange.answer(receiver.status, {"path": exchange.path})

    with serving(act) as receiver.address:
        (secret / "notify-chat").write_text(f"json://someone:s3cret@{receiver.address}/s3cret\n")
        yield receiver
