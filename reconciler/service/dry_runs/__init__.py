"""Learns from dry runs what the clusters make of pods, so that no job is admitted on a guess.

`decide` does no I/O, so a pass decides, tries the pods of the jobs that this would start, and decides again if it has
learnt something. `rounds` does that, `subjects` finds the jobs to ask about, `answers` remembers what the clusters
said, `pilots` stands in where a dry run tells nothing, and `stored` reads what earlier commands have learnt.
"""
