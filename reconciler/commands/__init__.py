"""The work of each command: one file or folder for each verb, and `shared` for the helpers that several use.

A command returns values, which `reports` formats and `cli` prints.
"""
