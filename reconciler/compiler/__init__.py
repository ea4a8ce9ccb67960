"""Compiles all the files of a repository to `Specs`. Start reading at `tree.py`.

An error must never read as a removal, since removing a job may stop it. So a job that an error may concern is *frozen*:
it goes on if it is running, and does not start if it is waiting. A queue with an error falls back on its recorded spec.

Nothing here does I/O or reads a clock. The caller reads the files, and passes in functions that read their history.
"""
