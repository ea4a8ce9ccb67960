"""Git's own mechanisms: its processes, its URLs, a clone on disk with its objects, and that clone's remote."""
