"""`simulate`: a repository or a trace, played to its end in virtual time."""
