"""Reservations: the windows of time in which nodes or resources are kept for some queues, or from all.

`access` says where a job may start, `pools` counts what is left beside reserved resources, `insiders` finds the jobs
that run in a reservation, and `displacement` those that are in the way of one. The place that is kept for a blocked
job is another thing, and is in `backfill.py`.
"""
