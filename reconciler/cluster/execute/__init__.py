"""Applies a plan's steps to one cluster. Start at `executor`; `creates` has what makes each start happen once."""
