"""Reads a cluster into a snapshot.

An `informer` keeps each kind current, `views`, `pod_views` and `submissions` reduce each manifest to what decisions
need, and `cache` joins the results, with `assembly` for jobs of several roles.
"""
