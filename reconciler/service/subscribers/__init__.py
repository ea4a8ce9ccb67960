"""What `run` tells the outside world after each pass: metrics, Kubernetes Events and the log.

Anything else that reacts to what happens to jobs, such as a notification, belongs here too. Write a class with the
`on_pass` method of `report.Subscriber`, and add it to the list in `registry.py`.
"""
