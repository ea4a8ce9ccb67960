"""The pages of `run --ui`. A second process reads and renders them, so that no page can hold up a pass.

In `run`, `front` answers requests from a cache, and `supervisor` keeps a worker alive. In the worker, `process` renders
what `follower` has read. The two sides exchange `messages`.
"""
