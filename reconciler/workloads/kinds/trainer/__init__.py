"""Kubeflow Trainer's TrainJob, whose pods are in a runtime and can be changed only through patches."""
