"""The branch or folder that holds the specs: which commit to read, its files, and their history."""
