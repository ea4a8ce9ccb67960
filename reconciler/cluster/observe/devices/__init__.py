"""Observes Dynamic Resource Allocation: the devices that are published, and who holds them. Start at `observer.py`."""
