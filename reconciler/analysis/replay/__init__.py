"""Plays jobs whose arrivals and true run times are known through some queues, on some nodes.

`engine` is the way in. `terms` says what each job may ask of the scheduler, `work` what it has to get done, and
`playback` runs the timeline.
"""
