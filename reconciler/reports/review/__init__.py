"""What `plan`, `apply` and `validate` print.

`effects` and `queue_changes` find the words, and each other module is a format.
"""
