"""Reads the logs of jobs' containers, and keeps their ends in the cluster for when the pods are gone.

`finding` and `lines` serve the `logs` command. `keeper` serves `run` and `apply`: it has a `capture` read each pod that
ends, and hands the result to the `store`. `kept` is the stored form, which both sides share.
"""
