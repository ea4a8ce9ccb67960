"""Objects that outlive jobs, kept as Git says: back-end queues, the storage of Volumes, and QueueUnits."""
