"""Argo's Workflow. `workflow` is the adapter, `steps` reads and edits its pods, and `checks` finds its problems."""
