"""Finds the changes that would start a waiting job sooner, by trying each on the real scheduler.

subject.py      the job, and the flavors and queues that are open to it
trials.py       one change: edit, decide, refuse it if it does harm, and play the forecast
search.py       which changes are tried, in what order, and within how much work
"""
