"""A world whose records go to a real status branch."""

from tests.support.stored_world import world

__all__ = ["world"]
