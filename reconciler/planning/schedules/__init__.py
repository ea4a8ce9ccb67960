"""Turns each schedule into the jobs of its times, before any other stage of a pass sees the specs.

    the times that have jobs already                 known_times.py
      -> which time has come, and which are skipped  due.py
      -> the jobs of the open times                  jobs_of_times.py, pairing.py
      -> Specs, with those in place of templates     expansion.py
    and once the jobs have been decided on, the records of the schedules: recording.py

A time cannot run twice, for two reasons that hold apart from each other. Its job has a fixed id and is always run 1, so
its record or its workload stops it as it stops any job. And a schedule's record says up to when its times are settled.
"""
