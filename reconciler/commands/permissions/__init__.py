"""Holds a change to the queues' `permissions.users`. It is no verb: `plan` and the commands that edit use it.

`alterations` and `frozen_jobs` find the jobs that a change alters, and `user_lists` says who may alter each.
"""
