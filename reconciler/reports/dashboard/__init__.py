"""The dashboard: Markdown pages that are committed to the status branch with the records."""
