"""Gives jobs the files that they list under `files`.

    the listed files are taken out of the specs    listed.py
    each job's entries are looked up               finding.py
    their sizes are counted                        limits/additions.py
    their contents are read                        reading.py

A mistake here is an error in the job that lists the file, and freezes that job alone.
"""
