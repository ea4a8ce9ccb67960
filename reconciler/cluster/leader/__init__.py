"""What an installation keeps in a cluster so that no job starts twice. Each module guards against one failure.

- `lease` and `election`: two processes act at the same time.
- `fence`: a process that has lost the lease still sends a write.
- `status_anchor`: the status branch is deleted or rewound, so that finished jobs look new.
- `journal`: a process dies after a start, and the cluster that got it then stops answering.
- `installations`: a repository has lost its records, and with them the name that its workloads carry.
"""
