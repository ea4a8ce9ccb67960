"""The order in which pending jobs are tried: within a queue, across queues and by fair share."""
