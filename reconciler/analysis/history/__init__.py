"""The records as jobs to replay.

`runs` splits each record into its runs, with `presumed` for what an earlier release did not store. `scenario` makes
those of a period into the input of a replay, `playing` plays it, and `fidelity` compares the result with what happened.
"""
