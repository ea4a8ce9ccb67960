"""The process of `reconciler run`: its life cycle, its threads, and its HTTP server."""
