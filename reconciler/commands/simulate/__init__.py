"""`simulate`: runs every job to its end in virtual time.

`repository` does so for specs, with the clock in `virtual_time`, and `trace` for a log that `swf` reads.
"""
