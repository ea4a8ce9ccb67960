"""`simulate --trace` for the output of Slurm's `sacct`.

`table` cuts the lines into named cells, `fields` reads one row's values, and `jobs` joins the rows of each job.
`queues` finds each job's queue, `machine` the nodes, and `playing` hands it all to the replay engine.
"""
