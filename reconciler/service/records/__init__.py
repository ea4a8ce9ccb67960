"""The records that the controller works from, and the checks that they belong to this repository and its jobs."""
