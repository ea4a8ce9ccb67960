"""The order in which pending jobs are tried: within a queue, across queues, by fair share and by age."""
