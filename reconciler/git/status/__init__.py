"""The status branch, which stores the records and a snapshot of the cluster. `branch` is the entry point."""
