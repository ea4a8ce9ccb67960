"""`extend`: more time for a job. `declared` makes the commit for one in Git, and `submitted` edits any other."""
