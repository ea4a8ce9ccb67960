"""Runs kubectl, which carries the terminal and the ports."""

import os
import re
import shutil
import signal
import socket
import subprocess
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from reconciler.model.errors import UsageError
from reconciler.model.objects import Ref

LOOPBACK = "127.0.0.1"
_PORTS = re.compile("(?:([0-9]{1,5}):)?([0-9]{1,5})")
_FORWARDING_WITHIN = 30
_COMMAND_FAILED = b"command terminated with exit code 1\n"
"""What kubectl prints last if its status of 1 is the command's. It has the same status when it loses the connection."""


class Port(NamedTuple):
    """A port of this machine, and the pod's port that it leads to."""

    local: int
    remote: int

    @classmethod
    def parse(cls, text: str) -> "Port":
        """The ports in `PORT` or `LOCAL:REMOTE`. Raises UsageError."""
        found = _PORTS.fullmatch(text)
        port = cls(int(found[1] or found[2]), int(found[2])) if found else cls(0, 0)
        if not all(0 < number < 2**16 for number in port):
            raise UsageError(f'--port: "{text}" is no port. Give 1 to 65535, like 8888, or LOCAL:REMOTE.')
        return port


@contextmanager
def reserved(ports: Sequence[Port]) -> Iterator[None]:
    """Hold the local ports, so that none is taken during a wait. Raises UsageError if one cannot be had."""
    with ExitStack() as stack:
        for port in ports:
            try:
                stack.enter_context(socket.create_server((LOOPBACK, port.local)))
            except OSError as error:
                raise UsageError(
                    f"Port {port.local} of this machine cannot be used: {os.strerror(error.errno or 0)}. "
                    f"Choose another local port, with --port LOCAL:{port.remote}."
                ) from None
        yield


def require_free(ports: Sequence[Port]) -> None:
    """Raise UsageError if one of the local ports cannot be had."""
    with reserved(ports):
        pass


@dataclass(frozen=True)
class Kubectl:
    """The user's kubectl, for one kubeconfig and context. Making one raises UsageError if it is not installed."""

    kubeconfig: Path | None
    context: str | None = None

    def __post_init__(self) -> None:
        if shutil.which("kubectl") is None:
            raise UsageError("kubectl is not on PATH, and it carries the terminal and the ports. Install it.")

    def contexts(self) -> list[str]:
        return self._ask("config", "get-contexts", "--output=name").splitlines()

    def current_context(self) -> str | None:
        return self._ask("config", "current-context") or None

    def execute(self, pod: Ref, container: str, command: Sequence[str]) -> int | None:
        """Run a command in a container, on this process's streams. Returns its status, or None if kubectl failed."""
        terminal = ["--tty"] if os.isatty(0) and os.isatty(1) else []
        where = (f"--namespace={pod.namespace}", pod.name, f"--container={container}")
        line, last = self._line("exec", "--stdin", *terminal, *where, "--", *command), b""
        with subprocess.Popen(line, stderr=subprocess.PIPE) as process:
            assert process.stderr is not None
            try:
                while chunk := os.read(process.stderr.fileno(), 2**16):
                    last = (last + chunk)[-len(_COMMAND_FAILED) :]
                    with suppress(OSError), open(2, "wb", closefd=False) as errors:
                        errors.write(chunk)
                status = process.wait()
            finally:
                process.terminate()
        if status == -signal.SIGPIPE:
            # The reader of its output has left, as `head` does. A shell reports that in the same way.
            return 128 + signal.SIGPIPE
        return None if status < 0 or (status == 1 and last != _COMMAND_FAILED) else status

    @contextmanager
    def forwarding(self, pod: Ref, ports: Sequence[Port]) -> Iterator[bool]:
        """Forward the ports for the length of the block. Yields whether they have begun to listen."""
        pairs = (f"{port.local}:{port.remote}" for port in ports)
        line = self._line("port-forward", f"--address={LOOPBACK}", f"--namespace={pod.namespace}", pod.name, *pairs)
        forwarder = _Forwarder(line, len(ports))
        try:
            yield forwarder.listening.wait(_FORWARDING_WITHIN)
        finally:
            forwarder.stop()

    def _line(self, *arguments: str) -> list[str]:
        flags = {"kubeconfig": self.kubeconfig, "context": self.context}
        return ["kubectl", *(f"--{name}={value}" for name, value in flags.items() if value), *arguments]

    def _ask(self, *arguments: str) -> str:
        line = self._line(*arguments)
        done = subprocess.run(line, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
        return done.stdout.strip()


class _Forwarder:
    """Keeps `kubectl port-forward` running. It exits when the pod refuses a connection, as before a server is up."""

    def __init__(self, line: list[str], count: int) -> None:
        self._line, self._count = line, count
        self._process: subprocess.Popen[bytes] | None = None
        self._stopped, self._lock = threading.Event(), threading.Lock()
        self.listening = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def _run(self) -> None:
        while process := self._started():
            with process:
                # It prints a line for each port, and then one for each connection.
                for number, _ in enumerate(process.stdout or (), 1):
                    if number == self._count:
                        self.listening.set()
            self._stopped.wait(1)

    def stop(self) -> None:
        with self._lock:
            self._stopped.set()
            if self._process:
                self._process.kill()
        self._thread.join(_FORWARDING_WITHIN)

    def _started(self) -> subprocess.Popen[bytes] | None:
        with self._lock:
            if self._stopped.is_set():
                return None
            nothing = subprocess.DEVNULL
            self._process = subprocess.Popen(self._line, stdin=nothing, stdout=subprocess.PIPE, stderr=nothing)
            return self._process
