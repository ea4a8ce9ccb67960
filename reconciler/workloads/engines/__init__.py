"""Turns the tasks of a Job document into objects.

The builtin engine makes batch Jobs and a Service, and the operator engine makes one object of a Kubeflow kind.
"""
