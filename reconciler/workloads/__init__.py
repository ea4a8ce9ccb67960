"""The Kubernetes objects that a job becomes: how they are made, what they cost, and how their status reads.

A job's document is rendered in three stages: `job_template` without its queue, `rendering` for one queue, and `launch`
for one attempt. `engines` makes the objects of a Job document, `kinds` has an `Adapter` for each kind of workload, and
`permissions` finds what a queue must allow. Nothing here does I/O.
"""
