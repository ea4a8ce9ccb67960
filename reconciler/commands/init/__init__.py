"""`init`: `starter` writes the files of a new repository, and `importers` makes its queues from a cluster's quotas."""
