"""`shell` and `exec`: a terminal in a pod, with the user's own kubeconfig and rights.

    opening.py    `shell`: checks, creates the session, waits, enters it and ends it
    entering.py   `exec`: finds a pod of a running job, and enters it

Those rights may be for one namespace alone. So whatever concerns queues and nodes is read from Git (`outlook.py`).
"""
