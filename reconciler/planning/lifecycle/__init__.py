"""The rules for one job, from its first commit to its outcome.

`decide_job.py` is the entry point. The rules see only that job's `JobState`, the `Policy` that all jobs share and the
time, and they return a `JobDecision`.
"""
