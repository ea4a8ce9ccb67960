"""`drain` and `undrain`: `names` finds the nodes, `files` keeps their Reservations, and `edits` makes the change."""
