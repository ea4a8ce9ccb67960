"""`init`: `starter` writes the files of a new repository, and `importing` makes its queues from a cluster's quotas."""
