"""Commits to the specs' default branch from a user's own clone, without using its index or its checked-out files."""
