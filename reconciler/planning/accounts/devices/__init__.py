"""Counts DRA devices as resources: `names` says as which, `nodes` adds them to nodes, and `claims` to pods."""
