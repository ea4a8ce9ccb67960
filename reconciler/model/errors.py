"""Failures that end a command with a message and an exit status, not a traceback."""


class ReconcilerError(Exception):
    """A failure that the user is told about. Its message must hold no secret."""

    exit_status = 1


class UsageError(ReconcilerError):
    """A wrong flag, folder, ref, kubeconfig or state file."""

    exit_status = 2


class NoContext(UsageError):
    """The kubeconfig has contexts to choose from, and nothing says which."""


class Unreachable(ReconcilerError):
    """Git or a cluster gave no answer. That says nothing about what it holds, and a later try may succeed."""

    exit_status = 3
    retry_after = 0.0
    """How many seconds the other side asked to be left alone."""


class Stopping(Unreachable):
    """An answer was not waited for, because the process was told to end. Nothing has gone wrong."""


class BadRecords(ReconcilerError):
    """The status branch is damaged, incomplete or from a newer release. Acting on it could run a job again."""
