"""Runs Git with a time limit, with no hooks unless they are asked for, and with no secret in its errors.

GitPython starts the processes. They are ended here, because its timeout does not reach a process group. A command that
talks to a remote may take any time, as long as it does not fall silent.
"""

import os
import re
import select
import selectors
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from reconciler.git.plumbing.location import redact
from reconciler.model.errors import Stopping, Unreachable

_LOCAL_TIMEOUT = 600.0
_UNKNOWN_OPTION = 129
"""Git's exit status for an option that it does not know, which here means that it is too old."""
_REPORT_EVERY = 0.5
_POLL_EVERY = 0.2
_CHUNK = 1 << 16
_PROGRESS = re.compile(
    rb"^(?:remote: )?(?:[A-Z][a-z ]+: +\d+(?:%|, done| *$)|Total \d+ \(delta|Delta compression using).*$", re.MULTILINE
)
"""The lines of Git's progress meter, which would bury the reason for a failure."""

_NO_HOOKS = (
    f"core.hooksPath={os.devnull}",
    # A hook can be declared in the configuration too. These are the two that our commands would fire.
    "hook.reference-transaction.enabled=false",
    "hook.pre-auto-gc.enabled=false",
)
_SETTINGS = (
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
    """A Git command failed, perhaps because the clone is damaged."""


class NoAnswer(Unreachable):
    """Git gave no usable answer, for a reason that casts no suspicion on the clone, such as a silent remote."""


class Git:
    """Runs Git commands with fixed options. `name` is the repository's name in errors."""

    def __init__(
        self, name: str, options: tuple[str, ...], environment: Mapping[str, str] = {}, *, hooks: bool = False
    ) -> None:
        self._name, self._given = name, options
        settings = _SETTINGS if hooks else (*_NO_HOOKS, *_SETTINGS)
        self._options = (*(word for setting in settings for word in ("-c", setting)), *options)
        self._environment = {"GIT_NO_REPLACE_OBJECTS": "1", "GIT_LITERAL_PATHSPECS": "1", **environment}
        self._running: dict[subprocess.Popen[bytes], bool] = {}
        """The processes that are being waited for, each with whether it may prompt on our terminal."""
        self._closed = False
        self._fetches = True
        self.on_progress: list[Callable[[], None]] = []
        """Called again and again while a transfer that has lasted for over half its `silence` keeps moving."""

    def with_hooks(self) -> "Git":
        """The same repository with its hooks, for what is done in its user's name. They may use globs as usual."""
        return Git(self._name, self._given, self._environment | {"GIT_LITERAL_PATHSPECS": "0"}, hooks=True)

    def start(self, *args: str, prompt: bool = False, environment: Mapping[str, str] = {}) -> Any:
        """Start a command, and return GitPython's handle for it.

        The handle's `proc` is the Popen, and dropping the handle ends the process.
        """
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
        """The output of a local command. Raises GitFailed if it fails."""
        handle = self.start(*args)
        return self._wait(handle.proc, args, lambda: handle.proc.communicate(stdin, _LOCAL_TIMEOUT))

    def transfer(self, *args: str, stdin: bytes = b"", silence: float, environment: Mapping[str, str] = {}) -> bytes:
        """Run a command that talks to a remote. It is given up only after `silence` seconds in which nothing moved."""
        report_at = time.monotonic() + silence / 2

        def on_poll(moved: bool) -> None:
            nonlocal report_at
            if not self._fetches and _verb(args) != "push":
                raise Stopping(f"{self._name}: the fetch was given up, because the process is ending")
            if moved and time.monotonic() >= report_at:
                report_at = time.monotonic() + _REPORT_EVERY
                for listener in self.on_progress:
                    listener()

        prompt = os.isatty(0) and os.isatty(2)
        with _packet_trace() as (trace, tracing):
            handle = self.start(*args, prompt=prompt, environment={**environment, **tracing})
            communicate = partial(_communicate_until_silent, handle.proc, stdin, trace, silence, on_poll)
            return self._wait(handle.proc, args, communicate, prompt=prompt)

    def stop_fetching(self) -> None:
        """Give up the fetch that is under way and every later one, so that a last push need not wait for them."""
        self._fetches = False

    def text(self, *args: str) -> str:
        return os.fsdecode(self.run(*args)).removesuffix("\n")

    def lines(self, *args: str) -> list[str]:
        return lines(self.run(*args))

    def ask(self, *args: str) -> str | None:
        """The output of a command whose exit status 1 means "no", or None for that answer."""
        handle = self.start(*args)
        output = self._wait(handle.proc, args, lambda: handle.proc.communicate(b"", _LOCAL_TIMEOUT), accepted=(0, 1))
        return None if handle.proc.returncode else os.fsdecode(output).removesuffix("\n")

    def close(self) -> None:
        """End the commands that are running, and refuse new ones."""
        self._closed = True
        for process, prompt in self._running.copy().items():
            _end(process, prompt)

    def _check_open(self) -> None:
        if self._closed:
            raise NoAnswer(f"{self._name}: the repository was closed")

    def _wait(
        self,
        process: subprocess.Popen[bytes],
        args: tuple[str, ...],
        communicate: Callable[[], tuple[bytes, bytes]],
        *,
        prompt: bool = False,
        accepted: tuple[int, ...] = (0,),
    ) -> bytes:
        """The output of a started command. The process is ended if the wait is cut short."""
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
        if process.returncode not in accepted:
            raise self._failure(args, process.returncode, errors)
        return output

    def _failure(self, args: tuple[str, ...], status: int, errors: bytes) -> GitFailed:
        said = [line.strip() for line in redact(errors.decode(errors="replace")).splitlines()]
        reason = " ".join(line for line in said if line and not line.startswith("hint:"))
        if status == _UNKNOWN_OPTION:
            reason = f"{''.join(said[:1])}. reconciler needs Git 2.31 or later"
        return GitFailed(f"{self._name}: git {_verb(args)} failed: {reason[:600]}")


def at(folder: Path) -> Git:
    """A Git that finds its repository from a folder, as a user's commands do."""
    return Git(str(folder), ("-C", str(folder)))


def lines(output: bytes) -> list[str]:
    """The lines of a command's output. They are split as bytes, because a ref's name may hold a Unicode line break."""
    return [os.fsdecode(line) for line in output.splitlines()]


def _verb(args: tuple[str, ...]) -> str:
    """The name of the Git command in these arguments, such as `fetch`."""
    return _verb(args[2:]) if args[0] == "-c" else args[0]


def _end(process: subprocess.Popen[bytes], shares_terminal: bool) -> None:
    """End a process with its children. SIGTERM comes first, since it lets git remove its lock files."""
    targets = _process_tree(process.pid) if shares_terminal else [-process.pid]
    for number in (signal.SIGTERM, signal.SIGKILL):
        for target in targets:
            with suppress(ProcessLookupError, PermissionError):
                os.kill(target, number)
        with suppress(subprocess.TimeoutExpired):
            process.wait(1)


def _process_tree(pid: int) -> list[int]:
    """The ids of a process and its descendants.

    A process that may prompt has to stay in our own process group, so its children cannot be signalled as a group.
    """
    pids = [pid]
    with suppress(OSError):
        table = subprocess.run(["ps", "-A", "-o", "pid=", "-o", "ppid="], capture_output=True, check=False).stdout
        pairs = [tuple(map(int, line.split())) for line in table.splitlines()]
        for ancestor in pids:
            pids.extend(child for child, parent in pairs if parent == ancestor)
    return pids


@contextmanager
def _packet_trace() -> Iterator[tuple[int, dict[str, str]]]:
    """A pipe to read Git's packet traces from, and the environment variables that send them there.

    Git's progress meter shows packing, sending and indexing, but not a listing of refs or the arrival of a few large
    objects. The traces show those, so their bytes count as signs of life and are thrown away. The pipe has a name,
    because a wrapper around ssh may close the descriptors that it inherits.
    """
    with tempfile.TemporaryDirectory(prefix="reconciler-") as folder:
        path = str(Path(folder).absolute() / "packets")
        os.mkfifo(path)
        # It is opened for writing too, so that it does not read as ended between two of Git's processes.
        descriptor = os.open(path, os.O_RDWR)
        try:
            yield descriptor, {"GIT_TRACE_PACKET": path, "GIT_TRACE_PACKFILE": path}
        finally:
            os.close(descriptor)


def _communicate_until_silent(
    process: subprocess.Popen[bytes], stdin: bytes, trace: int, silence: float, on_poll: Callable[[bool], None]
) -> tuple[bytes, bytes]:
    """The process's output and its errors. Raises TimeoutExpired after `silence` seconds with no sign of life.

    `on_poll` is told again and again whether there has been such a sign, and may raise to end the wait.
    """
    assert process.stdin and process.stdout and process.stderr
    output, errors = bytearray(), bytearray()
    unfinished = {process.stdout.fileno(): output, process.stderr.fileno(): errors}
    unsent, heard_at = memoryview(stdin), time.monotonic()
    with selectors.DefaultSelector() as selector:
        selector.register(process.stdin, selectors.EVENT_WRITE)
        for descriptor in (*unfinished, trace):
            selector.register(descriptor, selectors.EVENT_READ)
        while unfinished:
            ready = selector.select(min(_POLL_EVERY, silence))
            on_poll(bool(ready))
            if ready:
                heard_at = time.monotonic()
            elif time.monotonic() - heard_at > silence:
                raise subprocess.TimeoutExpired(process.args, silence)
            for key, _ in ready:
                if key.fileobj is process.stdin:
                    unsent = _send(key.fd, unsent)
                    if not unsent:
                        selector.unregister(process.stdin)
                        process.stdin.close()
                elif data := os.read(key.fd, _CHUNK):
                    if key.fd in unfinished:
                        unfinished[key.fd] += data
                else:
                    selector.unregister(key.fd)
                    del unfinished[key.fd]
    process.wait(silence)
    return bytes(output), _PROGRESS.sub(b"", bytes(errors).replace(b"\r", b"\n"))


def _send(descriptor: int, data: memoryview) -> memoryview:
    """Write as much as a pipe takes without blocking, and return the rest."""
    try:
        return data[os.write(descriptor, data[: select.PIPE_BUF]) :]
    except BrokenPipeError:
        return data[:0]
