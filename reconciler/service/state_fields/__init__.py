"""Models of the fields that the simulation reads in a state file, under Kubernetes' own names."""
