"""The Reservations in a pass: `windows` looks up their nodes and queues, and `evictions` clears the way for them.

`roaming` marks the jobs that could not be kept off a drained node.
"""
