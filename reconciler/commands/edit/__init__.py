"""`rerun`, `stop`, `hold`, `pause` and `release`: the commands that change a job's `run` or `state` in its spec."""
