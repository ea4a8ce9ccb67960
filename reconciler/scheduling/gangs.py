"""The former home of three types that are now in `types`."""

from reconciler.scheduling.types import Gang, NodeAssignment, Wait

__all__ = ["Gang", "NodeAssignment", "Wait"]
