"""Running git: with a deadline, with nothing of the repository's executed, and with no secret in what it says.

GitPython starts the processes. Their ends are handled here, because its timeout does not reach a process group.
"""

import os
import re
import signal
import subprocess
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from reconciler.git.plumbing.location import redact
from reconciler.git.plumbing.transfers import communicate_until_silent, packet_trace
from reconciler.model.errors import Stopping, Unreachable

_LOCAL_TIMEOUT = 600.0
_UNKNOWN_OPTION = 129
_REPORT_EVERY = 0.5

_SETTINGS = (
    f"core.hooksPath={os.devnull}",
    # A hook can be declared in the configuration too. These are the two that our commands would fire.
    "hook.reference-transaction.enabled=false",
    "hook.pre-auto-gc.enabled=false",
    "core.fsmonitor=false",
    "protocol.ext.allow=never",
    "gc.auto=0",
    "maintenance.auto=false",
)
# Git sets these for a hook, and they would point every command at the hook's repository.
_MISLEADING = re.compile(
    "GIT_(DIR|WORK_TREE|IMPLICIT_WORK_TREE|INDEX_FILE|COMMON_DIR|PREFIX|NAMESPACE|OBJECT_DIRECTORY|GRAFT_FILE"
    "|ALTERNATE_OBJECT_DIRECTORIES|QUARANTINE_PATH|SHALLOW_FILE|CONFIG|(GLOB|NOGLOB|ICASE)_PATHSPECS)"
)


class GitFailed(Unreachable):
    """A command failed, perhaps because the clone is damaged."""


class NoAnswer(Unreachable):
    """The remote is at fault, not the clone."""


class Git:
    def __init__(self, name: str, options: tuple[str, ...], environment: Mapping[str, str] = {}) -> None:
        self._name = name
        self._options = (*(word for setting in _SETTINGS for word in ("-c", setting)), *options)
        self._environment = {"GIT_NO_REPLACE_OBJECTS": "1", "GIT_LITERAL_PATHSPECS": "1", **environment}
        self._running: dict[subprocess.Popen[bytes], bool] = {}
        self._closed = False
        self._fetches = True
        self.on_progress: list[Callable[[], None]] = []
        """Called again and again while a transfer that has lasted for over half its `silence` keeps moving."""

    def start(self, *args: str, prompt: bool = False, environment: Mapping[str, str] = {}) -> Any:
        """GitPython's handle, which ends the process when it is dropped. The Popen is its `proc`."""
        self._check_open()
        from git.cmd import Git as Launcher

        # GitPython can add to the environment, but not take from it.
        unset = [word for key in os.environ if _MISLEADING.fullmatch(key) for word in ("-u", key)]
        command = [*(["env", *unset] if unset else []), "git", *self._options, *args]
        quiet = {} if prompt else {"GIT_TERMINAL_PROMPT": "0", "GCM_INTERACTIVE": "never"}
        launcher: Any = Launcher()
        return launcher.execute(
            command,
            as_process=True,
            istream=subprocess.PIPE,
            env={**self._environment, **quiet, **environment},
            start_new_session=not prompt,
        )

    def run(self, *args: str, stdin: bytes = b"") -> bytes:
        status, output, errors = self._finish(args, stdin)
        if status:
            raise self._failure(args, status, errors)
        return output

    def transfer(self, *args: str, stdin: bytes = b"", silence: float) -> bytes:
        """Run a command that talks to a remote. It is given up only after `silence` seconds in which nothing moved."""
        report_at = time.monotonic() + silence / 2

        def on_look(moved: bool) -> None:
            nonlocal report_at
            if not self._fetches and _verb(args) != "push":
                raise Stopping(f"{self._name}: the fetch was given up, because the process is ending")
            if moved and time.monotonic() >= report_at:
                report_at = time.monotonic() + _REPORT_EVERY
                for listener in self.on_progress:
                    listener()

        prompt = os.isatty(0) and os.isatty(2)
        with packet_trace() as trace:
            handle = self.start(*args, prompt=prompt, environment=trace.environment)
            status, output, errors = self._wait(
                handle.proc, args, prompt, lambda: communicate_until_silent(handle.proc, stdin, trace, silence, on_look)
            )
        if status:
            raise self._failure(args, status, errors)
        return output

    def stop_fetching(self) -> None:
        """Give up the fetch that is under way and every later one, so that a last push need not wait for them."""
        self._fetches = False

    def text(self, *args: str) -> str:
        return os.fsdecode(self.run(*args)).removesuffix("\n")

    def lines(self, *args: str) -> list[str]:
        return lines(self.run(*args))

    def ask(self, *args: str) -> str | None:
        """The output of a command whose exit status 1 means "no"."""
        status, output, errors = self._finish(args, b"")
        if status not in (0, 1):
            raise self._failure(args, status, errors)
        return None if status else os.fsdecode(output).removesuffix("\n")

    def close(self) -> None:
        self._closed = True
        for process, prompt in self._running.copy().items():
            _end(process, prompt)

    def _check_open(self) -> None:
        if self._closed:
            raise NoAnswer(f"{self._name}: the repository was closed")

    def _finish(self, args: tuple[str, ...], stdin: bytes) -> tuple[int, bytes, bytes]:
        handle = self.start(*args)
        return self._wait(handle.proc, args, False, lambda: handle.proc.communicate(stdin, _LOCAL_TIMEOUT))

    def _wait(
        self,
        process: subprocess.Popen[bytes],
        args: tuple[str, ...],
        prompt: bool,
        communicate: Callable[[], tuple[bytes, bytes]],
    ) -> tuple[int, bytes, bytes]:
        self._running[process] = prompt
        with process:
            try:
                # `close` may have come between the start and the line above.
                self._check_open()
                output, errors = communicate()
            except subprocess.TimeoutExpired as expired:
                _end(process, prompt)
                raise NoAnswer(f"{self._name}: git {_verb(args)} gave no answer for {expired.timeout:g} s") from None
            except BaseException:
                _end(process, prompt)
                raise
            finally:
                del self._running[process]
        if process.returncode:
            # A command that `close` ended says nothing about the clone, which must not be taken for damaged.
            self._check_open()
        return process.returncode, output, errors

    def _failure(self, args: tuple[str, ...], status: int, errors: bytes) -> GitFailed:
        said = [line.strip() for line in redact(errors.decode(errors="replace")).splitlines()]
        reason = " ".join(line for line in said if line and not line.startswith("hint:"))
        if status == _UNKNOWN_OPTION:
            reason = f"{''.join(said[:1])}. reconciler needs Git 2.31 or later"
        return GitFailed(f"{self._name}: git {_verb(args)} failed: {reason[:600]}")


def at(folder: Path) -> Git:
    """For commands that find the repository from a folder."""
    return Git(str(folder), ("-C", str(folder)))


def lines(output: bytes) -> list[str]:
    """Split as bytes, because a ref's name may hold what Unicode calls a line break."""
    return [os.fsdecode(line) for line in output.splitlines()]


def _verb(args: tuple[str, ...]) -> str:
    return _verb(args[2:]) if args[0] == "-c" else args[0]


def _end(process: subprocess.Popen[bytes], shares_terminal: bool) -> None:
    """End a process with its children. SIGTERM comes first, since it lets git remove its lock files."""
    targets = _family(process.pid) if shares_terminal else [-process.pid]
    for number in (signal.SIGTERM, signal.SIGKILL):
        for target in targets:
            with suppress(ProcessLookupError, PermissionError):
                os.kill(target, number)
        with suppress(subprocess.TimeoutExpired):
            process.wait(1)


def _family(pid: int) -> list[int]:
    """A process that may prompt has to stay in our own process group, so its children are found one by one."""
    family = [pid]
    with suppress(OSError):
        table = subprocess.run(["ps", "-A", "-o", "pid=", "-o", "ppid="], capture_output=True, check=False).stdout
        pairs = [tuple(map(int, line.split())) for line in table.splitlines()]
        for member in family:
            family.extend(child for child, parent in pairs if parent == member)
    return family
