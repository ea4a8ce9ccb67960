"""The limits on what one file and one team may declare, so that neither can use up the memory and time of all.

A file is measured before each step that multiplies its cost, and is refused in place of that step:

    its text            before it is parsed                        footprint.of_text
    its documents       before aliases and matrices are expanded   footprint.of_documents
    its rendered jobs   before queues add their defaults           additions.py

`teams.py` adds up the files of each team. A refused file counts as a bad one, so its jobs are frozen and not removed.
"""
