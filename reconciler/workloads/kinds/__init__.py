"""The built-in adapters, one for each kind of workload. `roles` has the helpers that several of them use."""
