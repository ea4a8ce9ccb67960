"""What a job may bring only if its queue's `permissions.allow` grants it, and where in a pod such things are found."""
