"""Everything that runs Git: reading the specs, and keeping the records on the status branch.

`repository` is the entry point. `specs` reads the specs' branch, `status` reads and writes the status branch, and both
stand on `plumbing`.
"""
