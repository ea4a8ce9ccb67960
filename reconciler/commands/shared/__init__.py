"""Helpers that several commands use. Nothing in this folder is a command of its own."""

from pathlib import Path

ClusterFlags = tuple[Path | None, Path | None, str | None]
"""The values of `--state`, `--kubeconfig` and `--context`, which together choose a real or a simulated cluster."""
