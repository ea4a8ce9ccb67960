"""Everything that runs Git: reading the specs, and keeping the records on the status branch.

Each part builds only on those before it: `plumbing` runs Git, `specs` reads the specs' branch, `repository` is the
entry point to those two, and `status` reads and writes the status branch.
"""
