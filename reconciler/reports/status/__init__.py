"""What `status`, `explain`, `usage` and `nodes` print, one module for each."""
