"""Placement: which nodes a gang's pods go to, and why they do not fit. It knows nothing of queues or of time."""
