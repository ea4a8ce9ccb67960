"""`submit`: the changes that add or update jobs, from spec files or from a command line."""
