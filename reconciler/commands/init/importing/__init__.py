"""Queues for a new repository, from the quotas of the system that a cluster has now."""
