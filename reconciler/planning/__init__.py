"""Specs, a snapshot and records to a plan. Nothing here does I/O or reads a clock.

Start at `decide.py`, which lists the stages of a pass. `lifecycle/` holds the rules for one job.
"""
