"""Shows all of a repository's clusters as one. Start at `fleet`, which has a `connection` to each."""
