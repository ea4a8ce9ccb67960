"""`simulate`: runs every job to its end in virtual time.

`repository` does so for specs, and `trace` for a log that `swf` reads.
"""
