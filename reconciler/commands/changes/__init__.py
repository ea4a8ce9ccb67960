"""The path that every command that edits shares: from a change of some files to a commit on the default branch."""
