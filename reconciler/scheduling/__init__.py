"""The scheduler: which pending jobs start, on which nodes, who is preempted for them, and why the others wait.

It does no I/O and reads no clock, so a plan, the controller and the forecast all get the same answer from it. Start
with `scheduler`, which has the cycle, and `types`, which has its input and its result.
"""
