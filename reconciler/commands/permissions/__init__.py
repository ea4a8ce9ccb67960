"""Holds a change to the queues' `permissions.users`. It is no verb: `plan` and the commands that edit use it.

`alterations`, `frozen_jobs` and `evictions` find the jobs that a change alters. `user_lists` says who may alter each.
"""
