"""`run`: the process, its threads, and what it tells of itself."""
