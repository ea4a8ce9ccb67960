"""Everything that reads or changes a cluster, real or simulated.

Each part builds only on those above it in this list:

- `api` is the part of the Kubernetes API that the rest uses.
- `observe` lists and watches a cluster, and makes a snapshot of it.
- `leader` holds what keeps two processes, or one with old records, from starting a job twice.
- `execute` applies a plan's steps to one cluster.
- `multicluster` shows all of a repository's clusters as one.
- `kubernetes` and `simulated` are the two implementations of `api`.
"""
