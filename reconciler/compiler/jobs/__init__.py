"""Compiles the jobs: each gets an id and its companions, and is rendered for its queues. Start at `in_force.py`.

A way for one document to stand for several jobs has a module of its own here, as `matrix.py` is.
"""
