"""A world that the commands which edit can steer."""

from tests.support.edited_world import world

__all__ = ["world"]
