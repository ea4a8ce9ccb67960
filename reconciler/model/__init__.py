"""The frozen values that two or more packages share. Nothing here does I/O or reads a clock.

A pass takes `specs` (what Git declares), a `snapshot` (what the clusters hold) and `records` (what the status branch
remembers), and returns a `plan`. The other modules are parts of those four, and `views` holds what reports read.

A class whose docstring says that it is stored is written to the status branch or to a cluster, by `stored`. The names
and defaults of its fields are then a storage format, and cannot change without a migration.
"""
