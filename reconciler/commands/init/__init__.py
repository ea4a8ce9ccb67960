"""`init`: `starter` writes a new repository, `importers` makes its queues, and `teams` and `publishing` add to one."""
