"""`simulate`: runs every job to its end in virtual time.

`repository` does so for specs, with the clock in `virtual_time`, and `trace_flags` for a log. `trace` plays one
that `swf` reads, and `sacct` has all that concerns Slurm's.
"""
